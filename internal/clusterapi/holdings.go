package clusterapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
)

var (
	// networkPart is a key beneath which a provider's cluster names what it has made.
	networkPart = regexp.MustCompile(`(?i)network|vpc|vnet|subnet|loadbalancer|elb|lb$|router|securitygroup|bastion|gateway`)
	// borrowedPart is one beneath which it names what is someone else's, or no resource at all.
	borrowedPart = regexp.MustCompile(`(?i)external|^ami$|image|rules?$|identity|tags|listeners|peerings|attributes|targets`)
	idKey        = regexp.MustCompile(`(?i)^(id|arn|resourceID|selfLink|natGatewaysIPs|(\w+Gateway|routeTable|network|vpc|loadBalancer)ID)$`)
	// namedPart is known by its name where it has no ID.
	namedPart = regexp.MustCompile(`(?i)^(network|vpc|vnet|\w*(loadbalancer|elb|lb))$`)
	// wholeKey names something that holds all the rest.
	wholeKey = regexp.MustCompile(`^((node)?[rR]esourceGroup(Name)?|(eks|rosa)ClusterName|eksNodegroupName|nodePoolName)$`)
	isNumber = regexp.MustCompile(`^\d+$`)
)

// holding is an identifier. Those of a lower rank hold the others, and so come first.
type holding struct {
	rank int
	id   string
}

// Holdings returns what a provider's cluster, control plane or pool stands for at the provider, other than machines: its
// network, load balancer, resource group or managed cluster. It goes by the names of fields, and has no table of providers.
func Holdings(group, kind string, object []byte) (ids []string) {
	isPool := strings.HasSuffix(kind, "ManagedMachinePool")
	if group == Group || !IsProviderCluster(kind) && !IsControlPlane(kind) && !isPool {
		return nil
	}
	var whole struct {
		Spec   Fields `json:"spec"`
		Status Fields `json:"status"`
	}
	_ = json.Unmarshal(object, &whole) // It goes on past a field of the wrong type.
	found := wholes(whole.Spec)
	collect := func(path []string, part Fields) { found = append(found, networkHoldings(path, part)...) }
	if !isPool { // A pool only uses its cluster's network.
		whole.Spec.walk(collect)
		whole.Status.walk(collect)
	}
	slices.SortFunc(found, func(a, b holding) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.id, b.id)) })
	for _, h := range found {
		if !slices.Contains(ids, h.id) {
			ids = append(ids, h.id)
		}
	}
	return ids
}

func wholes(spec Fields) (found []holding) {
	for key := range spec {
		if wholeKey.MatchString(key) && spec.Text(key) != "" {
			found = append(found, holding{0, strings.TrimSuffix(key, "Name") + "/" + spec.Text(key)})
		}
	}
	// GKE and AKS name the managed cluster by these keys.
	if name := cmp.Or(spec.Text("clusterName"), spec.Text("resourceName")); name != "" && spec.Text("location") != "" {
		found = append(found, holding{0, "cluster/" + name})
	}
	return found
}

func networkHoldings(path []string, part Fields) (found []holding) {
	if !slices.ContainsFunc(path, networkPart.MatchString) || slices.ContainsFunc(path, borrowedPart.MatchString) {
		return nil
	}
	parent := path[len(path)-1]
	for key := range part {
		isAlias := key == "id" && part.Text("resourceID") != "" // AWS keeps a subnet's name there.
		if !idKey.MatchString(key) || isAlias {
			continue
		}
		rank := 2
		if key == "id" && namedPart.MatchString(parent) {
			rank = 1
		}
		for _, id := range part.texts(key) {
			if isNumber.MatchString(id) {
				id = parent + "/" + id
			}
			if id != "" {
				found = append(found, holding{rank, id})
			}
		}
	}
	if found == nil && namedPart.MatchString(parent) && part.Text("name") != "" {
		return []holding{{1, parent + "/" + part.Text("name")}}
	}
	return found
}

package providers

import (
	"regexp"
	"slices"
)

func init() {
	login := secretAt("spec.credentialsRef")
	one := func(held Held) Kind { return Kind{Credentials: login, Place: "spec.region", Holds: []Held{held}} }
	add(&Provider{
		Name: "Linode", Label: "infrastructure-linode",
		Kinds: map[string]Kind{
			"LinodeCluster": {
				Credentials: slices.Concat(login, secretAt("spec.objectStore.credentialsRef")), StandsFor: "NodeBalancer", Place: "spec.region",
				Holds: []Held{{Type: "NodeBalancer", Path: "spec.network.nodeBalancerID", Prefix: "nodeBalancer/"}},
			},
			"LinodeMachine": {
				Credentials: login, StandsFor: "Linode", IsMachine: true, Place: "spec.region",
				MachineID: Held{Path: "spec.instanceID", Prefix: "linode://"},
			},
			"LinodeVPC":              one(Held{Type: "VPC", Path: "spec.vpcID", Prefix: "vpc/", Unless: []Sign{{".retain", "true"}}}),
			"LinodeFirewall":         one(Held{Type: "firewall", Path: "spec.firewallID", Prefix: "firewall/"}),
			"LinodePlacementGroup":   one(Held{Type: "placement group", Path: "spec.pgID", Prefix: "placementGroup/"}),
			"LinodeObjectStorageKey": one(Held{Type: "object storage key", Path: "status.accessKeyRef", Prefix: "accessKey/"}),
			// A bucket may hold data that is meant to outlive the cluster.
			"LinodeObjectStorageBucket": one(Held{Type: "bucket", Path: "metadata.name", Prefix: "bucket/", MayBeBrought: true}),
		},
		// There is one for each object that names the Secret.
		Keeps:    regexp.MustCompile(`^linode\w+\.infrastructure\.cluster\.x-k8s\.io/`),
		Refusal:  regexp.MustCompile(`\[401\] Invalid (OAuth )?Token`),
		Listings: []string{"linode-cli linodes list --tags={cluster}", "linode-cli nodebalancers list"},
	})
}

package providers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Unknown stands for every provider that has no file. Its facts are guesses, which may lead and never decide.
var Unknown = &Provider{
	Keeps: regexp.MustCompile(`cluster\.x-k8s\.io`),
	Refusal: regexp.MustCompile(`(?i)\bAuthFailure\b|authentication ?failed|(failed|unable) to authenticate|requires authentication|` +
		`incorrect user name or password|(credentials?|token) ?(is |are )?invalid|invalid (api )?(credentials|token)|` +
		`asked for the client to provide credentials`),
}

var (
	credentialKey = regexp.MustCompile(`(?i)(identity|credentials?|secret)(ref|reference|name)?$`)
	// nameKey holds a name. Any other string beside these keys may be the secret itself.
	nameKey = regexp.MustCompile(`(Ref|Name)$`)
	// bootKey leads to a Secret that a machine boots with, which no deletion needs.
	bootKey = regexp.MustCompile(`(?i)data|bootstrap|config(spec)?\b|files|users|pull|ssh|template`)
)

// GuessCredentials returns what a spec seems to name as its identities and Secrets.
func GuessCredentials(kind string, spec Fields) (targets []Target) {
	spec.Walk(func(path []string, object Fields) {
		for key := range object {
			if !credentialKey.MatchString(key) || bootKey.MatchString(strings.Join(path, " ")+" "+key) {
				continue
			}
			link := Link{
				Kind: secret, Types: map[string]string{"ClusterIdentity": Stem(kind) + "ClusterIdentity"},
				NamespaceKey: strings.TrimSuffix(key, "Name") + "Namespace",
			}
			for _, value := range object.Values(key) {
				if value.Object != nil || nameKey.MatchString(key) {
					targets = append(targets, link.target(value))
				}
			}
		}
	})
	return targets
}

var networkKey = regexp.MustCompile(`(?i)^(network|vpc|vnet|\w*loadbalancer)$`)

// GuessHoldings returns the IDs of the networks and load balancers that a provider's cluster names, whoever made them.
func GuessHoldings(object Fields) (holdings []Holding) {
	object.Walk(func(path []string, part Fields) {
		if len(path) == 0 || !networkKey.MatchString(path[len(path)-1]) {
			return
		}
		holdings = append(holdings, Held{Type: path[len(path)-1], Path: "id", MayBeBrought: true}.In(part)...)
	})
	slices.SortFunc(holdings, func(a, b Holding) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Type, b.Type)) })
	return holdings
}

var kindEnding = regexp.MustCompile(`(ASO|Managed|BareMetal)*(Machine|Cluster|ControlPlane|Server|VM|Fargate|Data).*$`)

// Stem is the part of a kind that names its provider: AWS of AWSManagedMachinePool.
func Stem(kind string) string { return kindEnding.ReplaceAllString(kind, "") }

package providers

import "regexp"

func init() {
	add(&Provider{
		Name: "Hetzner", Label: "infrastructure-hetzner",
		Kinds: map[string]Kind{
			"HetznerCluster": {
				StallsWithout: ItsCluster,
				Credentials:   secretAt("spec.hetznerSecretRef"), StandsFor: "network", Place: "spec.controlPlaneRegions", Mark: "metadata.name",
				Holds: []Held{
					{
						Type: "load balancer", Path: "status.controlPlaneLoadBalancer.id", Prefix: "controlPlaneLoadBalancer/",
						// A load balancer with a name is one that the user brought.
						Unless: []Sign{{".protected", "true"}, {Path: "spec.controlPlaneLoadBalancer.name"}},
					},
					{Type: "network", Path: "status.networkStatus.id", Prefix: "networkStatus/"},
					{Type: "placement group", Path: "status.hcloudPlacementGroups.id", Prefix: "placementGroup/"},
				},
			},
			"HCloudMachine":           {StallsWithout: Either, StandsFor: "server", IsMachine: true, Place: "status.region"},
			"HetznerBareMetalMachine": {StallsWithout: Either, StandsFor: "dedicated server, which stays provisioned", IsMachine: true},
			"HetznerBareMetalHost": {
				Holds: []Held{{Type: "dedicated server, which stays provisioned", Path: "spec.serverID", Prefix: "server/", MayBeBrought: true}},
			},
			"HCloudRemediation":           {},
			"HetznerBareMetalRemediation": {},
		},
		Keeps: regexp.MustCompile(`^(infrastructure\.cluster\.x-k8s\.io/caph-secret|` +
			`hetznercluster\.infrastructure\.cluster\.x-k8s\.io/secret)$`),
		Refusal:  regexp.MustCompile(`HCloudCredentialsInvalid|unable to authenticate`),
		Listings: []string{"hcloud all list --selector=caph-cluster-{mark}=owned"},
	})
}

package providers

import "regexp"

func init() {
	// The network is not the cluster's if it is the project's default one, or another project's.
	shared := []Sign{{"spec.network.name", "default"}, {Path: "spec.network.hostProject"}}
	cluster := Kind{
		Credentials: secretAt("spec.credentialsRef"), StandsFor: "network", Place: "spec.project",
		Holds: []Held{
			{Type: "part of the load balancer", Path: "status.network.apiServerInstanceGroups.*"},
			{Type: "part of the load balancer", Path: "status.network.apiServer*"},
			{Type: "part of the internal load balancer", Path: "status.network.apiInternal*"},
			{Type: "firewall rule", Path: "status.network.firewallRules.*"},
			// Only its description in GCP tells whether the provider made the network.
			{Type: "network", Path: "status.network.selfLink", Unless: shared, MayBeBrought: true},
			{Type: "subnet", Path: "spec.network.subnets.name", Prefix: "subnet/", Unless: shared, MayBeBrought: true},
			{Type: "router", Path: "status.network.router", Unless: shared, MayBeBrought: true},
		},
	}
	selfManaged := cluster
	selfManaged.StallsWithout = ItsCluster
	add(&Provider{
		Name: "GCP", Label: "infrastructure-gcp",
		Kinds: map[string]Kind{
			"GCPCluster":        selfManaged,
			"GCPManagedCluster": cluster,
			"GCPManagedControlPlane": {
				StandsFor: "GKE cluster", Place: "spec.project", IsManaged: true,
				Holds: []Held{{Type: "GKE cluster", Path: "spec.clusterName", Prefix: "cluster/"}},
			},
			"GCPMachine":     {StallsWithout: Either, StandsFor: "instance", IsMachine: true},
			"GCPMachinePool": {StandsFor: "instance group", IsMachine: true},
			"GCPManagedMachinePool": {
				StandsFor: "GKE node", IsMachine: true, Holds: []Held{{Type: "GKE node pool", Path: "spec.nodePoolName", Prefix: "nodePool/"}},
			},
		},
		Refusal: regexp.MustCompile(`\binvalid_(grant|client)\b`),
		Listings: []string{
			"gcloud compute instances list --project={place} --filter=labels.capg-cluster-{cluster}=owned",
			"gcloud compute networks list --project={place} --filter=description=capg-cluster-{cluster}",
			"gcloud compute forwarding-rules list --project={place} --filter=name:{cluster}",
			"gcloud container clusters list --project={place} --format=value(name,nodePools[].name)",
		},
	})
}

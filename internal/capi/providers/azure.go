package providers

import "regexp"

func init() {
	const (
		credentialFrom = "metadata.annotations.[serviceoperator.azure.com/credential-from]"
		policy         = "metadata.annotations.[serviceoperator.azure.com/reconcile-policy]"
	)
	identity := []Link{{Path: "spec.identityRef", Kind: "AzureClusterIdentity"}}
	embedded := secretAt("spec.resources." + credentialFrom)
	ownVNet := Sign{Path: ".tags.[sigs.k8s.io_cluster-api-provider-azure_cluster_*]", Is: "owned"}
	add(&Provider{
		Name: "Azure", Label: "infrastructure-azure",
		Kinds: map[string]Kind{
			"AzureCluster": {
				StallsWithout: ItsCluster,
				Credentials:   identity, StandsFor: "resource group", Place: "spec.location",
				Holds: []Held{
					// Only a tag in Azure tells whether the provider made the group.
					{Type: "resource group", Path: "spec.resourceGroup", Prefix: "resourceGroup/", MayBeBrought: true},
					{Type: "virtual network", Path: "spec.networkSpec.vnet.name", Prefix: "vnet/", OwnIf: ownVNet},
					{Type: "load balancer", Path: "spec.networkSpec.apiServerLB.name", Prefix: "apiServerLB/"},
					{Type: "load balancer", Path: "spec.networkSpec.nodeOutboundLB.name", Prefix: "nodeOutboundLB/"},
					{Type: "load balancer", Path: "spec.networkSpec.controlPlaneOutboundLB.name", Prefix: "controlPlaneOutboundLB/"},
				},
			},
			"AzureManagedControlPlane": {
				Credentials: identity, StandsFor: "AKS cluster", Place: "spec.location", IsManaged: true,
				Holds: []Held{
					{Type: "AKS cluster", Path: "metadata.name", Prefix: "cluster/"},
					{Type: "resource group of the nodes", Path: "spec.nodeResourceGroupName", Prefix: "nodeResourceGroup/"},
					{Type: "resource group", Path: "spec.resourceGroupName", Prefix: "resourceGroup/", MayBeBrought: true},
					{Type: "virtual network", Path: "spec.virtualNetwork.name", Prefix: "vnet/", MayBeBrought: true},
				},
			},
			"AzureManagedCluster":     {},
			"AzureMachine":            {StallsWithout: Either, StandsFor: "VM", IsMachine: true},
			"AzureMachinePool":        {StandsFor: "scale set", IsMachine: true},
			"AzureMachinePoolMachine": {StandsFor: "VM", IsMachine: true},
			"AzureManagedMachinePool": {
				StandsFor: "AKS node", IsMachine: true, Holds: []Held{{Type: "AKS node pool", Path: "spec.name", Prefix: "nodePool/"}},
			},
			"AzureClusterIdentity": {Credentials: secretAt("spec.clientSecret")},

			// These hold objects of the Azure Service Operator, which have the IDs.
			"AzureASOManagedCluster":      {Credentials: embedded},
			"AzureASOManagedControlPlane": {Credentials: embedded, StandsFor: "AKS cluster", IsManaged: true},
			"AzureASOManagedMachinePool":  {Credentials: embedded, StandsFor: "AKS node", IsMachine: true},
			"*.azure.com": {
				Credentials: secretAt(credentialFrom), Fallback: "aso-credential", Place: "spec.location",
				// An object with no policy takes its namespace's or the operator's, and either may say to keep the resource.
				Holds: []Held{{
					Type: "Azure resource", Path: "status.id",
					OwnIf: Sign{policy, "manage"}, Unless: []Sign{{policy, "skip"}, {policy, "detach-on-delete"}},
				}},
			},
		},
		Operators: []string{"resources.azure.com", "network.azure.com", "containerservice.azure.com", "kubernetesconfiguration.azure.com"},
		// Its library says "authentication failed" of a throttled or failed call too. Only one of these codes is a refusal.
		Refusal: regexp.MustCompile(`\bAADSTS(7000215|7000222|700016|7000112|90002)\b`),
		// Disks lack the tag.
		Listings: []string{"az resource list --tag sigs.k8s.io_cluster-api-provider-azure_cluster_{cluster}=owned"},
	})
}

package providers

import "regexp"

func init() {
	unmanaged := []Sign{{"spec.networkSpec.skipNetworkManagement", "true"}, {".skip", "true"}}
	network := []Held{{Type: "load balancer", Path: "spec.networkSpec.apiServerLoadBalancer.loadBalancerId"}}
	for _, part := range []Held{
		{Type: "VCN", Path: "id"},
		{Type: "subnet", Path: "subnets.id"},
		{Type: "internet gateway", Path: "internetGateway.id"},
		{Type: "NAT gateway", Path: "natGateway.id"},
		{Type: "service gateway", Path: "serviceGateway.id"},
		{Type: "route table", Path: "routeTable.privateRouteTableId"},
		{Type: "route table", Path: "routeTable.publicRouteTableId"},
	} {
		network = append(network, Held{Type: part.Type, Path: "spec.networkSpec.vcn." + part.Path, Unless: unmanaged})
	}
	cluster := Kind{
		Credentials: []Link{{Path: "spec.identityRef", Kind: "OCIClusterIdentity"}},
		StandsFor:   "VCN", Holds: network, Place: "spec.region", Mark: "spec.ociResourceIdentifier",
	}
	nodePool := Kind{StandsFor: "OKE node", IsMachine: true, Holds: []Held{{Type: "OKE node pool", Path: "spec.id"}}}
	add(&Provider{
		Name: "OCI", Label: "infrastructure-oci",
		Kinds: map[string]Kind{
			"OCICluster":             cluster,
			"OCIManagedCluster":      cluster,
			"OCIManagedControlPlane": {StandsFor: "OKE cluster", IsManaged: true, Holds: []Held{{Type: "OKE cluster", Path: "spec.id"}}},
			"OCIManagedMachinePool":  nodePool,
			"OCIVirtualMachinePool":  nodePool,
			"OCIMachine":             {StandsFor: "instance", IsMachine: true, MachineID: Held{Path: "spec.instanceId"}},
			"OCIMachinePool":         {StandsFor: "instance", IsMachine: true, Holds: []Held{{Type: "instance pool", Path: "spec.ocid"}}},
			"OCIMachinePoolMachine":  {StandsFor: "instance", IsMachine: true, MachineID: Held{Path: "spec.ocid"}},
			"OCIClusterIdentity":     {Credentials: secretAt("spec.principalSecret")},
		},
		Refusal:  regexp.MustCompile(`\bNotAuthenticated\b`),
		Listings: []string{"oci search resource free-text-search --region={place} --text={mark}"},
	})
}

package providers

func init() {
	// Some of its statuses say whether the provider made a resource, and the rest do not.
	made := func(what string, path Path) Held {
		return Held{Type: what, Path: path, Unless: []Sign{{".controllerCreated", "false"}}, OwnIf: Sign{".controllerCreated", "true"}}
	}
	instance := Kind{StandsFor: "instance", IsMachine: true, MachineID: Held{Path: "status.instanceID"}}
	add(&Provider{
		Name: "IBM Cloud", Label: "infrastructure-ibmcloud",
		// It logs in with its manager's own key. The resource group is never the cluster's.
		Kinds: map[string]Kind{
			"IBMVPCCluster": {
				StandsFor: "VPC", Place: "spec.region",
				Holds: []Held{
					made("load balancer", "status.network.loadBalancers.*.id"),
					made("load balancer", "status.vpcEndpoint.loadBalancerIPID"),
					made("VPC", "status.network.vpc.id"),
					made("VPC", "status.vpc.id"),
					made("subnet", "status.network.controlPlaneSubnets.*.id"),
					made("subnet", "status.network.workerSubnets.*.id"),
					made("subnet", "status.subnet.id"),
					made("public gateway", "status.network.publicGateways.*.id"),
					made("security group", "status.network.securityGroups.*.id"),
				},
			},
			"IBMPowerVSCluster": {
				StandsFor: "PowerVS workspace", Place: "spec.zone",
				Holds: []Held{
					made("PowerVS workspace", "status.serviceInstance.id"),
					made("PowerVS workspace", "status.workspace.id"),
					made("load balancer", "status.loadBalancers.*.id"),
					made("load balancer", "status.loadBalancers.id"),
					made("transit gateway", "status.transitGateway.id"),
					made("VPC", "status.vpc.id"),
					made("subnet", "status.vpcSubnet.*.id"),
					made("subnet", "status.vpcSubnets.id"),
					made("network", "status.network.id"),
					made("object storage instance", "status.cosInstance.id"),
				},
			},
			"IBMVPCMachine":     instance,
			"IBMPowerVSMachine": instance,
			"IBMPowerVSImage":   {StandsFor: "image"},
		},
		Listings: []string{"ibmcloud resource search name:{name}*"},
	})
}

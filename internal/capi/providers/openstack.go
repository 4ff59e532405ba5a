package providers

import "regexp"

func init() {
	identityAt := func(path Path) Link {
		return Link{Path: path, Kind: secret, Types: map[string]string{"ClusterIdentity": "OpenStackClusterIdentity"}}
	}
	ownNetwork := Sign{Path: "spec.managedSubnets"}
	server := Kind{
		Credentials: []Link{identityAt("spec.identityRef")}, Place: "spec.identityRef.cloudName",
		StandsFor: "server", IsMachine: true, MachineID: Held{Path: "status.instanceID", Prefix: "openstack:///"},
		Holds: []Held{{Type: "port", Path: "status.resources.ports.id"}},
		// An OpenStackServer's controller never reads the Machine.
		StallsWithout: ItsCluster,
	}
	machine := server
	machine.StallsWithout = Either
	add(&Provider{
		Name: "OpenStack", Label: "infrastructure-openstack",
		Kinds: map[string]Kind{
			"OpenStackCluster": {
				StallsWithout: ItsCluster,
				Credentials:   []Link{identityAt("spec.identityRef"), identityAt("spec.bastion.spec.identityRef")},
				StandsFor:     "network", Place: "spec.identityRef.cloudName",
				Holds: []Held{
					{Type: "bastion server", Path: "status.bastion.id"},
					{Type: "load balancer", Path: "status.apiServerLoadBalancer.id"},
					{Type: "load balancer", Path: "status.apiServerManagedLoadBalancer.id"},
					{Type: "network", Path: "status.network.id", OwnIf: ownNetwork},
					{Type: "subnet", Path: "status.network.subnets.id", OwnIf: ownNetwork},
					{Type: "router", Path: "status.router.id", OwnIf: ownNetwork, Unless: []Sign{{Path: "spec.router"}}},
					{Type: "security group", Path: "status.controlPlaneSecurityGroup.id"},
					{Type: "security group", Path: "status.workerSecurityGroup.id"},
					{Type: "security group", Path: "status.bastionSecurityGroup.id"},
					{Type: "floating address", Path: "status.bastion.floatingIP", Unless: []Sign{{Path: "spec.bastion.floatingIP"}}},
					{Type: "floating address", Path: "status.apiServerLoadBalancer.ip", MayBeBrought: true},
					{Type: "floating address", Path: "status.apiServerManagedLoadBalancer.ip", MayBeBrought: true},
				},
			},
			"OpenStackMachine": machine,
			"OpenStackServer":  server,
			"OpenStackFloatingIPPool": {
				Credentials: server.Credentials, Place: server.Place,
				Holds: []Held{
					{Type: "floating address", Path: "status.claimedIPs", MayBeBrought: true},
					{Type: "floating address", Path: "status.availableIPs", MayBeBrought: true},
				},
			},
			"OpenStackClusterIdentity": {Credentials: secretAt("spec.secretRef")},
		},
		Refusal: regexp.MustCompile(`request you have made requires authentication|Authentication failed`),
		Listings: []string{
			"openstack --os-cloud={place} server list --name={name}",
			"openstack --os-cloud={place} network list --name=k8s-clusterapi-cluster-{namespace}-{cluster}",
			// The names of its own start with that of the network, and those of the workload cluster's with kube_service_.
			"openstack --os-cloud={place} loadbalancer list",
		},
	})
}

package providers

func init() {
	add(&Provider{
		Name: "CloudStack", Label: "infrastructure-cloudstack",
		Kinds: map[string]Kind{
			"CloudStackCluster": {Credentials: secretAt("spec.failureDomains.acsEndpoint")},
			// Its zone's network may be a shared one. One that the provider makes has a CloudStackIsolatedNetwork.
			"CloudStackFailureDomain": {Credentials: secretAt("spec.acsEndpoint")},
			"CloudStackMachine": {
				StandsFor: "instance", IsMachine: true, MachineID: Held{Path: "spec.instanceID", Prefix: "cloudstack:///"},
			},
			"CloudStackIsolatedNetwork": {
				StandsFor: "network",
				// Only a tag in CloudStack tells whether the provider made these.
				Holds: []Held{
					{Type: "VPC", Path: "spec.vpc.id", MayBeBrought: true},
					{Type: "network", Path: "spec.id", MayBeBrought: true},
					{Type: "public address", Path: "status.publicIPID", MayBeBrought: true},
				},
			},
			"CloudStackAffinityGroup":       {StandsFor: "affinity group", Holds: []Held{{Type: "affinity group", Path: "spec.id"}}},
			"CloudStackMachineStateChecker": {},
		},
		Listings: []string{"cmk list virtualmachines keyword={name}"},
	})
}

package providers

import "regexp"

func init() {
	const supervisor = ".vmware.infrastructure.cluster.x-k8s.io"
	add(&Provider{
		Name: "vSphere", Label: "infrastructure-vsphere", IsUndeleteTried: true,
		Kinds: map[string]Kind{
			"VSphereCluster": {
				StallsWithout: ItsCluster,
				Credentials:   []Link{{Path: "spec.identityRef"}}, Place: "spec.server",
				Holds: []Held{{Type: "cluster module", Path: "spec.clusterModules.moduleUUID"}},
			},
			"VSphereMachine": {
				StallsWithout: ItsMachine, StandsFor: "VM", IsMachine: true, Place: "spec.server", FailureDomain: "VSphereDeploymentZone",
			},
			// This does the work. Its owner has a provider ID only once the VM has an address.
			"VSphereVM": {
				StallsWithout: Either,
				StandsFor:     "VM", IsMachine: true, Place: "spec.server", MachineID: Held{Path: "spec.biosUUID", Prefix: "vsphere://"},
			},
			"VSphereClusterIdentity": {Credentials: secretAt("spec.secretName")},
			"VSphereDeploymentZone":  {Needs: []Link{{Path: "spec.failureDomain", Kind: "VSphereFailureDomain"}}},
			"VSphereFailureDomain":   {},

			"VSphereCluster" + supervisor: {},
			"VSphereMachine" + supervisor: {StandsFor: "VM", IsMachine: true, MachineID: Held{Path: "status.biosUUID", Prefix: "vsphere://"}},
			// Its targetSecretName is in the workload cluster.
			"ProviderServiceAccount" + supervisor: {},
		},
		TakesSecret: true,
		Keeps:       regexp.MustCompile(`^vspherecluster/infrastructure\.cluster\.x-k8s\.io$`),
		Refusal:     regexp.MustCompile(`\bInvalidLogin\b|incorrect user name or password`),
		// It marks nothing, but a VM has the name of its Machine.
		Listings: []string{"govc find -u={place} / -type m -name {name}*"},
	})
}

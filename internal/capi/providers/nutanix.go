package providers

import "regexp"

func init() {
	add(&Provider{
		Name: "Nutanix", Label: "infrastructure-nutanix",
		Kinds: map[string]Kind{
			"NutanixCluster": {Credentials: secretAt("spec.prismCentral.credentialRef"), Place: "spec.prismCentral.address"},
			"NutanixMachine": {StandsFor: "VM", IsMachine: true, MachineID: Held{Path: "status.vmUUID", Prefix: "nutanix://"}},
		},
		Keeps:    regexp.MustCompile(`^(infrastructure\.cluster\.x-k8s\.io/nutanixclustercredential|nutanixcluster/infrastructure\..*)$`),
		Listings: []string{"acli vm.list"},
	})
}

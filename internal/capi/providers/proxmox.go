package providers

import "regexp"

func init() {
	add(&Provider{
		Name: "Proxmox", Label: "infrastructure-proxmox",
		Kinds: map[string]Kind{
			"ProxmoxCluster": {Credentials: secretAt("spec.credentialsRef")},
			"ProxmoxMachine": {
				StandsFor: "VM", IsMachine: true, Place: "status.proxmoxNode", MachineID: Held{Path: "spec.virtualMachineID", Prefix: "vm/"},
			},
		},
		Keeps:    regexp.MustCompile(`^proxmoxcluster\.infrastructure\.cluster\.x-k8s\.io/secret$`),
		Listings: []string{"pvesh get /cluster/resources --type vm"},
	})
}

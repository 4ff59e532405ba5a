package providers

import "regexp"

func init() {
	add(&Provider{
		Name: "Proxmox", Label: "infrastructure-proxmox",
		Kinds: map[string]Kind{
			"ProxmoxCluster": {Credentials: secretAt("spec.credentialsRef")},
			// Its virtualMachineID is left out. It stays after a failed clone, and Proxmox then gives that number to the next VM.
			"ProxmoxMachine": {StandsFor: "VM", IsMachine: true, Place: "status.proxmoxNode"},
		},
		Keeps:    regexp.MustCompile(`^proxmoxcluster\.infrastructure\.cluster\.x-k8s\.io/secret$`),
		Listings: []string{"pvesh get /cluster/resources --type vm"},
	})
}

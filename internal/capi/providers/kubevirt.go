package providers

func init() {
	infraCluster := secretAt("spec.infraClusterSecretRef")
	add(&Provider{
		Name: "KubeVirt", Label: "infrastructure-kubevirt",
		Kinds: map[string]Kind{
			"KubevirtCluster": {Credentials: infraCluster, StandsFor: "Service of the control plane"},
			"KubevirtMachine": {Credentials: infraCluster, StandsFor: "VirtualMachine", IsMachine: true},
		},
		Listings: []string{"kubectl --context=INFRASTRUCTURE get virtualmachines,services -A -l cluster.x-k8s.io/cluster-name={cluster}"},
	})
}

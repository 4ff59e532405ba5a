package providers

import "slices"

func init() {
	// The Secrets that its pods only mount are not needed to delete them.
	hosted := Kind{
		Credentials: slices.Concat(secretAt("spec.remoteHostCluster.kubeconfigRef"), secretAt("spec.kubeconfigRef")),
		StandsFor:   "hosted control plane",
	}
	add(&Provider{
		Name: "k0smotron", Label: "control-plane-k0sproject-k0smotron",
		Kinds: map[string]Kind{
			"K0smotronControlPlane": hosted,
			"Cluster.k0smotron.io":  hosted,
			"K0sControlPlane":       {},
			"RemoteCluster":         {},
			"RemoteMachine": {
				Credentials: secretAt("spec.sshKeyRef"), StandsFor: "host, on which k0s stays", IsMachine: true, StallsWithout: ItsBootstrap,
				Listings: []string{"ssh HOST sudo k0s status"},
			},
			"PooledRemoteMachine": {},
		},
		Operators:  []string{"k0smotron.io"},
		Finalizers: []string{"k0smotron.io/"},
		EtcdHook:   "/kcp-cleanup",
		Listings:   []string{"kubectl --context=HOSTING get statefulsets,services -n {namespace}"},
	})
}

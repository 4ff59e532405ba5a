package providers

func init() {
	// The status keeps the name of the credential that the machine was made with, in case its spec no longer has one.
	cloudCredential := []Link{
		{Path: "spec.common.cloudCredentialSecretName", Kind: secret, Separator: ":"},
		{Path: "status.cloudCredentialSecretName", Kind: secret, Separator: ":"},
	}
	add(&Provider{
		Name: "Rancher",
		Kinds: map[string]Kind{
			// Rancher makes a kind for each node driver, such as Amazonec2Machine.
			"*Machine.rke-machine.cattle.io": {Credentials: cloudCredential, StandsFor: "VM", IsMachine: true},
			"CustomMachine.rke.cattle.io":    {},
			"RKECluster.rke.cattle.io":       {},
			"RKEControlPlane.rke.cattle.io":  {},
			"RKEBootstrap.rke.cattle.io":     {},
			"ETCDSnapshot.rke.cattle.io":     {},
		},
		EtcdHook:   "/rke-bootstrap-cleanup",
		Finalizers: []string{"wrangler.cattle.io/machine-provision", "wrangler.cattle.io/rke-"},
	})
}

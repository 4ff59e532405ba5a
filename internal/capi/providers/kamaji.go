package providers

func init() {
	add(&Provider{
		Name: "Kamaji", Label: "control-plane-kamaji",
		Kinds: map[string]Kind{
			"KamajiControlPlane": {
				Credentials: []Link{{
					Path: "spec.deployment.externalClusterReference.kubeconfigSecretName", Kind: secret, NamespaceKey: "kubeconfigSecretNamespace",
				}},
				StandsFor: "hosted control plane",
			},
		},
		Finalizers: []string{"kamaji.clastix.io/"},
		Listings:   []string{"kubectl --context=HOSTING get tenantcontrolplanes -A"},
	})
}

package providers

func init() {
	add(&Provider{
		Name: "RKE2", Label: "control-plane-rke2",
		Kinds:    map[string]Kind{"RKE2ControlPlane": {}},
		EtcdHook: "/rke2-cleanup",
	})
}

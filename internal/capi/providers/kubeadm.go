package providers

func init() {
	add(&Provider{
		Name: "kubeadm", Label: "control-plane-kubeadm", IsUndeleteTried: true,
		Kinds:    map[string]Kind{"KubeadmControlPlane": {StallsWithout: ItsCluster}},
		EtcdHook: "/kcp-cleanup",
	})
}

package providers

func init() {
	cluster := Kind{StandsFor: "load balancer's container"}
	machine := Kind{StandsFor: "container", IsMachine: true}
	add(&Provider{
		Name: "Docker", Label: "infrastructure-docker",
		Kinds: map[string]Kind{
			"DockerCluster": cluster, "DockerMachine": machine, "DockerMachinePool": machine,
			"DevCluster": cluster, "DevMachine": machine, "DevMachinePool": machine,
		},
		Listings: []string{"docker ps --all --filter=label=io.x-k8s.kind.cluster={cluster}"},
	})
}

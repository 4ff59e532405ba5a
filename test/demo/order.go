package main

import "fmt"

func (d *demo) earlyDelete() error {
	d.scene("A prune takes the provider's cluster before its machines, whose deletion could then never finish. It is refused.")
	for _, part := range [][2]string{{"Cluster", "prod"}, {"AcmeCluster", "prod"}, {"Machine", "prod-md-0-9fq4z"}} {
		if _, err := d.plane.AddPart("default", part[0], part[1], ""); err != nil {
			return err
		}
	}
	d.kubectl("is still needed by Machine default/prod-md-0-9fq4z", "delete", "acmecluster", "prod")
	d.audit("denied")

	d.scene("One label keeps a Cluster from being deleted. Taking it off is logged, and so is the delete.")
	d.kubectl("labeled", "label", "cluster", "prod", "topology-guard.io/protect=true")
	d.kubectl("is protected", "delete", "cluster", "prod")
	d.kubectl("unlabeled", "label", "cluster", "prod", "topology-guard.io/protect-")
	d.audit("unprotected")

	d.scene("Once the machines have gone, the rest may go.")
	d.kubectl("deleted", "delete", "machine", "prod-md-0-9fq4z")
	d.kubectl("deleted", "delete", "acmecluster", "prod")
	d.kubectl("deleted", "delete", "cluster", "prod")
	d.audit("deleted")
	return d.err
}

// outage ends the replica, so it is the last scene.
func (d *demo) outage() error {
	d.scene("The service goes down. A bulk delete of a protected Cluster's machines is refused all the same.")
	const namespace = "shop"
	d.kubectl("created", "create", "namespace", namespace)
	for _, part := range [][3]string{
		{"Cluster", "prod", ""},
		{"Machine", "prod-a", "finalizer=machine.cluster.x-k8s.io"}, {"AcmeMachine", "prod-a", "owner=Machine/prod-a"},
		{"Machine", "prod-b", "finalizer=machine.cluster.x-k8s.io"}, {"AcmeMachine", "prod-b", "owner=Machine/prod-b"},
	} {
		if _, err := d.plane.AddPart(namespace, part[0], part[1], part[2]); err != nil {
			return err
		}
	}
	d.kubectl("labeled", "label", "cluster", "prod", "-n", namespace, "topology-guard.io/protect=true")
	d.pod.Crash()
	fmt.Println("(The only replica has been killed.)")
	d.kubectl(`failed calling webhook "protect.topology-guard.io"`, "delete", "acmemachines", "--all", "-n", namespace)
	d.kubectl("prod-a prod-b", "get", "acmemachines", "-n", namespace, "-o", "jsonpath={.items[*].metadata.name}")
	return d.err
}

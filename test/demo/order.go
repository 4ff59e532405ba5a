package main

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

package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (d *demo) earlyDelete() error {
	d.scene("A prune takes the provider's cluster before its machines, whose deletion could then never finish. It gets a warning.")
	var parts []client.Object
	for _, part := range [][2]string{{"Cluster", "prod"}, {"AcmeCluster", "prod"}, {"Machine", "prod-md-0-9fq4z"}} {
		obj, err := d.plane.AddPart("default", part[0], part[1], "")
		if err != nil {
			return err
		}
		parts = append(parts, obj)
	}
	d.kubectl("is still needed by Machine default/prod-md-0-9fq4z", "delete", "acmecluster", "prod", "--dry-run=server")
	d.audit("denied")

	d.scene("Once the machines have gone, the same delete gets none.")
	d.kubectl("deleted", "delete", "machine", "prod-md-0-9fq4z")
	d.kubectl("deleted", "delete", "acmecluster", "prod")
	return errors.Join(d.err, d.plane.Delete(context.Background(), parts[0]))
}

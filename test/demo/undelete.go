package main

import (
	"errors"
	"os"
	"path/filepath"
)

func (d *demo) undelete() (err error) {
	d.scene("A Cluster is deleted by mistake, and Cluster API has begun on its workers. One command takes that back.")
	const namespace = "web"
	d.kubectl("created", "create", "namespace", namespace)
	for _, part := range [][3]string{
		{"Cluster", "prod", "terminating finalizer=cluster.cluster.x-k8s.io"},
		{"AcmeCluster", "prod", "owner=Cluster/prod finalizer=acme.test/network"},
		{"Machine", "prod-a", "terminating finalizer=machine.cluster.x-k8s.io owner=Cluster/prod"},
		{"AcmeMachine", "prod-a", "finalizer=acme.test/vm owner=Machine/prod-a"},
	} {
		if _, err := d.plane.AddPart(namespace, part[0], part[1], part[2]); err != nil {
			return err
		}
	}
	d.kubectl("created", "create", "secret", "generic", "prod-credentials", "-n", namespace)
	dir, err := os.MkdirTemp("", "topology-guard-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	d.show(d.plane.Command(d.binary, "undelete", "cluster/prod", "-n", namespace, "--yes", "--reason=the wrong context",
		"--journal="+filepath.Join(dir, "journal.json")), "is live again, and has kept 1 Machine")
	d.audit("released")
	d.kubectl("is protected", "delete", "cluster", "prod", "-n", namespace)
	d.audit("denied")
	return d.err
}

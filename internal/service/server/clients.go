package server

import (
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/topology-guard/topology-guard/pkg/validate"
)

// Each client has its own allowance, so that a burst of receipts cannot delay an access review.
const clientQPS, clientBurst = 200, 400

// pageSize keeps each request for whole objects short.
const pageSize = 50

type clients struct {
	reviews   validate.AccessReviewer
	core      corev1client.EventsGetter
	metadata  metadata.Interface
	dynamic   dynamic.Interface
	discovery *discovery.DiscoveryClient
}

func newClients(cluster *rest.Config) (*clients, error) {
	cluster = rest.CopyConfig(cluster)
	cluster.QPS, cluster.Burst, cluster.UserAgent = clientQPS, clientBurst, "topology-guard/"+Version
	cluster.WarningHandlerWithContext = rest.NoWarnings{}

	authorization, err := authorizationv1client.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	c := &clients{reviews: authorization.SubjectAccessReviews()}
	if c.core, err = corev1client.NewForConfig(cluster); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfig(cluster); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfig(cluster); err != nil {
		return nil, err
	}
	// A delete waits for these reads, and a burst of them is bounded by the turns that deletes take and by the API server's own fairness.
	cluster.QPS = -1
	if c.discovery, err = discovery.NewDiscoveryClientForConfig(cluster); err != nil {
		return nil, err
	}
	return c, nil
}

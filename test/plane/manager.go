package plane

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// The managers here meet faults on purpose, and their logs would drown the output.
func init() {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
}

// StartManager runs a controller manager in this process, and waits until its cache has synced.
func StartManager(config *rest.Config, options ctrl.Options, setup func(ctrl.Manager) error) (stop func() error, err error) {
	if options.Scheme, err = scheme(); err != nil {
		return nil, err
	}
	options.Metrics = server.Options{BindAddress: "0"}
	options.Controller.SkipNameValidation = new(true)
	if options.Cache.NewInformer == nil {
		options.Cache.NewInformer = monotonic.NewInformer
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	if err := setup(mgr); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	stop = func() error {
		cancel()
		select {
		case err := <-done:
			return err
		case <-time.After(Patience):
			return errors.New("the manager did not stop")
		}
	}
	if !synced(ctx, mgr.GetCache()) {
		return nil, errors.Join(errors.New("the cache did not sync"), stop())
	}
	return stop, nil
}

func synced(ctx context.Context, c cache.Cache) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return c.WaitForCacheSync(ctx)
}

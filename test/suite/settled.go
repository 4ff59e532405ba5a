package suite

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// settled is a client whose writes return only when the API server's cache has them.
//
// The API server first admits an update against its cached copy, and again if that copy was old. So about one in a hundred
// updates that directly follow a write is judged twice, and a test that counts audit lines finds one too many.
type settled struct {
	client.WithWatch
	// admin may read every object, which a test's user may not.
	admin client.Client
}

func (s settled) Update(ctx context.Context, obj client.Object, options ...client.UpdateOption) error {
	err := s.WithWatch.Update(ctx, obj, options...)
	if err == nil {
		s.read(ctx, obj, obj.GetResourceVersion())
	}
	return err
}

func (s settled) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := s.WithWatch.Patch(ctx, obj, patch, options...)
	if err == nil {
		s.read(ctx, obj, obj.GetResourceVersion())
	}
	return err
}

func (s settled) Delete(ctx context.Context, obj client.Object, options ...client.DeleteOption) error {
	if err := s.WithWatch.Delete(ctx, obj, options...); err != nil {
		return err
	}
	if terminating := s.read(ctx, obj, ""); terminating != "" {
		s.read(ctx, obj, terminating)
	}
	return nil
}

// read returns the object's version, or nothing if it is gone. With notOlderThan, the API server waits until its cache
// has that version. Without it, the API server reads etcd.
func (s settled) read(ctx context.Context, obj client.Object, notOlderThan string) (version string) {
	kind, err := s.GroupVersionKindFor(obj)
	if err != nil {
		return ""
	}
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(kind)
	at := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: notOlderThan}}
	if err := s.admin.Get(ctx, client.ObjectKeyFromObject(obj), stored, at); err != nil {
		return ""
	}
	return stored.ResourceVersion
}

package kube

import (
	"context"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	clientdiscovery "k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// Reader reads objects of any resource. It is the one pager of the service and the commands.
type Reader struct {
	Discovery *clientdiscovery.DiscoveryClient
	// PageSize is how many objects to ask for at once.
	PageSize int64
	// Progress, if set, hears how many objects of a resource have been read, whenever more pages follow.
	Progress func(resource schema.GroupResource, read int)
}

// Query says which objects of a resource to read.
type Query struct {
	capi.Resource
	// Namespace is empty for all, and ignored for a cluster-scoped resource.
	Namespace        string
	Selector, Fields string
	// Whole asks for more than the metadata.
	Whole bool
}

// EachMetadata visits the metadata of each object.
func (c *Reader) EachMetadata(ctx context.Context, q Query, visit func(*metav1.ObjectMeta) error) error {
	return c.Each(ctx, q, func(raw []byte) error {
		var obj metav1.PartialObjectMetadata
		if err := utiljson.Unmarshal(raw, &obj); err != nil {
			return err
		}
		return visit(&obj.ObjectMeta)
	})
}

// Each visits the JSON of each object, as it arrives. A visit counts against the request's timeout, so it must not wait.
func (c *Reader) Each(ctx context.Context, q Query, visit func(object []byte) error) error {
	_, err := c.ListWithVersion(ctx, q, visit)
	return err
}

// ListWithVersion is Each, and returns the version from which a watch can go on. It fails if a continue token expires. client-go's
// pager would then ask for everything at once.
func (c *Reader) ListWithVersion(ctx context.Context, q Query, visit func(object []byte) error) (version string, err error) {
	token, read := "", 0
	for {
		page, err := c.page(ctx, q, token, func(object []byte) error {
			read++
			return visit(object)
		})
		if err != nil {
			return "", err
		}
		token = page.Continue
		if token == "" {
			return page.ResourceVersion, nil
		}
		if c.Progress != nil {
			c.Progress(q.GroupResource(), read)
		}
	}
}

func (c *Reader) page(ctx context.Context, q Query, token string, visit func(object []byte) error) (metav1.ListMeta, error) {
	options := &metav1.ListOptions{Limit: c.PageSize, Continue: token, LabelSelector: q.Selector, FieldSelector: q.Fields}
	body, err := c.request(q, "PartialObjectMetadataList").
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer func() { _ = body.Close() }()
	return readList(body, visit)
}

// One returns the JSON of the object of that name.
func (c *Reader) One(ctx context.Context, q Query, name string) ([]byte, error) {
	result := c.request(q, "PartialObjectMetadata").Name(name).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func (c *Reader) request(q Query, metadataKind string) *rest.Request {
	root := "/apis"
	if q.Group == "" {
		root = "/api"
	}
	accept := "application/json"
	if !q.Whole {
		accept = "application/json;as=" + metadataKind + ";g=meta.k8s.io;v=v1,application/json"
	}
	// While a kind's conversion webhook is dead, the server asks for retry after retry.
	return c.Discovery.RESTClient().Get().AbsPath(path.Join(root, q.Group, q.Version)).MaxRetries(3).
		NamespaceIfScoped(q.Namespace, q.In(q.Namespace) != "").Resource(q.Resource.Resource).SetHeader("Accept", accept)
}

// Record reads one object into the model, and returns nil if there is none. Of a Secret it asks for the metadata alone.
func (c *Reader) Record(ctx context.Context, t capi.Type, namespace, name string) (*capi.Record, error) {
	raw, err := c.One(ctx, Query{Resource: t.API(), Namespace: namespace, Whole: !t.IsSecret()}, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	record, err := capi.Decode(t, raw)
	return &record, err
}

// Records reads objects into the model, and returns those that pass the test.
func (c *Reader) Records(ctx context.Context, t capi.Type, q Query, keep func(*capi.Record) bool) (records []capi.Record, err error) {
	q.Resource = t.API()
	err = c.Each(ctx, q, func(raw []byte) error {
		record, err := capi.Decode(t, raw)
		if err == nil && keep(&record) {
			records = append(records, record)
		}
		return err
	})
	return records, err
}

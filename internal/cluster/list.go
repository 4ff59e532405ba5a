package cluster

import (
	"context"
	"encoding/json"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/topology-guard/topology-guard/internal/discovery"
)

// Query says which objects of a resource to read.
type Query struct {
	discovery.Resource
	// Namespace is empty for all, and ignored for a cluster-scoped resource.
	Namespace        string
	Selector, Fields string
	// Whole asks for more than the metadata.
	Whole bool
}

// EachMetadata visits the metadata of each object, a page at a time.
func (c *Cluster) EachMetadata(ctx context.Context, q Query, visit func(*metav1.ObjectMeta) error) error {
	return c.Each(ctx, q, func(raw []byte) error {
		var obj metav1.PartialObjectMetadata
		if err := utiljson.Unmarshal(raw, &obj); err != nil {
			return err
		}
		return visit(&obj.ObjectMeta)
	})
}

// Each visits the JSON of each object, a page at a time. A page of decoded objects would take ten times the memory.
func (c *Cluster) Each(ctx context.Context, q Query, visit func(object []byte) error) error {
	token, read := "", 0
	for {
		p, err := c.page(ctx, q, token)
		if err != nil {
			return err
		}
		for _, item := range p.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		token = p.Metadata.Continue
		if token == "" {
			return nil
		}
		read += len(p.Items)
		if c.Progress != nil {
			c.Progress(q.GroupResource(), read)
		}
	}
}

type page struct {
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

func (c *Cluster) page(ctx context.Context, q Query, token string) (p page, err error) {
	options := &metav1.ListOptions{Limit: c.PageSize, Continue: token, LabelSelector: q.Selector, FieldSelector: q.Fields}
	result := c.request(q, "PartialObjectMetadataList").
		SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx)
	if err := result.Error(); err != nil {
		return p, err
	}
	body, _ := result.Raw()
	err = json.Unmarshal(body, &p)
	return p, err
}

// One returns the JSON of the object of that name.
func (c *Cluster) One(ctx context.Context, q Query, name string) ([]byte, error) {
	result := c.request(q, "PartialObjectMetadata").Name(name).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func (c *Cluster) request(q Query, metadataKind string) *rest.Request {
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

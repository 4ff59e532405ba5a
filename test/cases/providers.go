package cases

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/capi"
)

//go:embed providers/*.yaml
var providerFiles embed.FS

// Fixture is a provider's objects, in the shape of its API types, with the right answers. Those are model-labelled.
type Fixture struct {
	// Name is that of its file, and of its namespace.
	Name  string `json:"-"`
	Label string `json:"label"`
	// Refusals are how its cloud refuses a login, and NoRefusals only look like that.
	Refusals   []string `json:"refusals"`
	NoRefusals []string `json:"noRefusals"`
	Objects    []Part   `json:"objects"`
}

// Part is one object of the Cluster prod. It is called prod too, unless it has a name.
type Part struct {
	Kind  string `json:"kind"`
	Group string `json:"group"`
	Name  string `json:"name"`
	// In is empty for the Cluster's namespace, or else vault, manager or none.
	In          string            `json:"in"`
	Annotations map[string]string `json:"annotations"`
	NoFinalizer bool              `json:"noFinalizer"`
	Finalizer   string            `json:"finalizer"` // If it is not named after its group.
	Spec        json.RawMessage   `json:"spec"`
	Status      json.RawMessage   `json:"status"`

	// NeededBy has the objects that cannot be deleted without it, as KIND/NAME.
	NeededBy []string `json:"neededBy"`
	// Orphans are what its release leaves behind. "maybe" marks one that the user may have brought.
	Orphans []string `json:"orphans"`
	// Lists starts the first command that shows what is left.
	Lists string `json:"lists"`

	Namespace string `json:"-"`
}

// Fixtures returns that of each provider.
func Fixtures() (all []Fixture, err error) {
	files, err := providerFiles.ReadDir("providers")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		f := Fixture{Name: strings.TrimSuffix(file.Name(), ".yaml")}
		content, err := providerFiles.ReadFile("providers/" + file.Name())
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(bytes.ReplaceAll(content, []byte("VAULT"), []byte(f.Name+"-vault")), &f); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
		for i := range f.Objects {
			f.Objects[i].complete(f.Name)
		}
		all = append(all, f)
	}
	return all, nil
}

func (p *Part) complete(fixture string) {
	p.Name = cmp.Or(p.Name, "prod")
	p.Namespace = map[string]string{"": fixture, "vault": fixture + "-vault", "manager": fixture + "-system"}[p.In]
	switch {
	case p.Group != "", p.Kind == "Secret":
	case p.Kind == "Machine":
		p.Group = "cluster.x-k8s.io"
	case strings.HasSuffix(p.Kind, "ControlPlane"):
		p.Group = "controlplane.cluster.x-k8s.io"
	default:
		p.Group = "infrastructure.cluster.x-k8s.io"
	}
}

// IsOwn reports whether its kind is Cluster API's or a provider's, and not that of an operator which a provider works through.
func (p Part) IsOwn() bool {
	return capi.IsInDomain(p.Group) || strings.HasSuffix(p.Group, ".cattle.io")
}

// Resource is the lower-case plural of its kind.
func (p Part) Resource() string {
	return strings.Replace(strings.ToLower(p.Kind)+"s", "identitys", "identities", 1)
}

// Object returns it, with a finalizer that no provider keeps credentials by.
func (p Part) Object() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{Object: map[string]any{}}
	obj.SetAPIVersion(p.Group + "/v1beta2")
	obj.SetKind(p.Kind)
	obj.SetNamespace(p.Namespace)
	obj.SetName(p.Name)
	obj.SetAnnotations(p.Annotations)
	if !p.NoFinalizer {
		obj.SetFinalizers([]string{cmp.Or(p.Finalizer, map[string]string{"Machine": "machine.cluster.x-k8s.io", "Secret": "fixture.test/keep"}[p.Kind], "cleanup."+p.Group)})
	}
	if p.Kind == "Secret" {
		obj.SetAPIVersion("v1")
		return obj
	}
	obj.SetLabels(map[string]string{"cluster.x-k8s.io/cluster-name": "prod"})
	obj.Object["spec"], obj.Object["status"] = p.Spec, p.Status
	return obj
}

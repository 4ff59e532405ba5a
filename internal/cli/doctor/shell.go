package doctor

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/text"
)

// kubectl and helm return a command line for the cluster that doctor is looking at.
func (d *doctor) kubectl(args ...string) string { return d.command("kubectl", "--context=", args) }
func (d *doctor) helm(args ...string) string    { return d.command("helm", "--kube-context=", args) }

func (d *doctor) command(program, contextFlag string, args []string) string {
	words := []string{program}
	if d.Kubeconfig != "" {
		words = append(words, "--kubeconfig="+d.Kubeconfig)
	}
	if d.Context != "" {
		words = append(words, contextFlag+d.Context)
	}
	return text.Command(append(words, args...)...)
}

// release is the Helm release of an installation.
type release struct {
	name, namespace string
	// serverSide says that Helm 4 has applied it, and so refuses to change a field that someone else has written.
	serverSide bool
}

// release reports false for manifests that something other than Helm applied.
func (d *doctor) release() (release, bool) {
	m := d.installed.Validating
	r := release{name: m.Annotations["meta.helm.sh/release-name"], namespace: m.Annotations["meta.helm.sh/release-namespace"]}
	r.serverSide = slices.ContainsFunc(m.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == "helm" && e.Operation == metav1.ManagedFieldsOperationApply
	})
	return r, r.name != ""
}

// setting is a Helm value: a scalar, or a list if scalar is empty.
type setting struct {
	key, scalar string
	list        []string
}

// setSyntax is what means something to --set.
var setSyntax = regexp.MustCompile(`[\\,{}]`)

func (s setting) flag(prefix string) []string {
	if s.scalar != "" {
		return []string{"--set", prefix + s.key + "=" + s.scalar}
	}
	if len(s.list) == 0 {
		return []string{"--set-json", prefix + s.key + "=[]"}
	}
	var items []string
	for _, item := range s.list {
		items = append(items, setSyntax.ReplaceAllString(item, `\$0`))
	}
	return []string{"--set", prefix + s.key + "={" + strings.Join(items, ",") + "}"}
}

// String is the setting as a file has it.
func (s setting) String() string {
	if s.scalar != "" {
		return s.key + ": " + s.scalar
	}
	list, _ := json.Marshal(append([]string{}, s.list...)) // Strings always encode.
	return s.key + ": " + string(list)
}

// setFlags returns the flags that give Helm the settings, and whether they are for a parent chart.
func (d *doctor) setFlags(settings []setting) (flags []string, subchart bool) {
	prefix := ""
	if d.installed != nil {
		if prefix, subchart = d.installed.Validating.Annotations[entries.SubchartAnnotation]; subchart {
			prefix += "."
		}
	}
	for _, s := range settings {
		flags = append(flags, s.flag(prefix)...)
	}
	return flags, subchart
}

package shell

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// Helm puts these on what it installs.
const (
	releaseName      = "meta.helm.sh/release-name"
	releaseNamespace = "meta.helm.sh/release-namespace"
)

// Release is the Helm release of an installation.
type Release struct {
	Name, Namespace string
	// ServerSide says that Helm 4 has applied it, and so refuses to change a field that someone else has written.
	ServerSide bool
}

// ReleaseOf reads a webhook configuration. It reports false for manifests that something other than Helm applied.
func ReleaseOf(m *metav1.ObjectMeta) (Release, bool) {
	r := Release{Name: m.Annotations[releaseName], Namespace: m.Annotations[releaseNamespace]}
	r.ServerSide = slices.ContainsFunc(m.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == "helm" && e.Operation == metav1.ManagedFieldsOperationApply
	})
	return r, r.Name != ""
}

// ForSetValues returns the part of a webhook configuration's metadata that SetValues goes by.
func ForSetValues(m *metav1.ObjectMeta) *metav1.ObjectMeta {
	part := &metav1.ObjectMeta{Name: m.Name}
	for _, key := range []string{releaseName, releaseNamespace, webhooks.SubchartAnnotation} {
		metav1.SetMetaDataAnnotation(part, key, m.Annotations[key])
	}
	return part
}

// Setting is a Helm value: a Scalar, or a List if that is empty.
type Setting struct {
	Key, Scalar string
	List        []string
}

// setSyntax is what means something to --set.
var setSyntax = regexp.MustCompile(`[\\,{}]`)

func (s Setting) flag(prefix string) []string {
	if s.Scalar != "" {
		return []string{"--set", prefix + s.Key + "=" + s.Scalar}
	}
	if len(s.List) == 0 {
		return []string{"--set-json", prefix + s.Key + "=[]"}
	}
	var items []string
	for _, item := range s.List {
		items = append(items, setSyntax.ReplaceAllString(item, `\$0`))
	}
	return []string{"--set", prefix + s.Key + "={" + strings.Join(items, ",") + "}"}
}

// String is the setting as a file has it.
func (s Setting) String() string {
	if s.Scalar != "" {
		return s.Key + ": " + s.Scalar
	}
	list, _ := json.Marshal(append([]string{}, s.List...)) // Strings always encode.
	return s.Key + ": " + string(list)
}

// asValues is the setting as a values file has it, on one line.
func (s Setting) asValues(prefix string) string {
	keys := strings.Split(prefix+s.Key, ".")
	s.Key = keys[len(keys)-1]
	values := s.String()
	for _, key := range slices.Backward(keys[:len(keys)-1]) {
		values = key + ": {" + values + "}"
	}
	return values
}

// Step is something to do, and the command for it if there is one.
type Step struct{ Text, Command string }

func (s Step) String() string {
	if s.Command == "" {
		return s.Text
	}
	return s.Text + ", run: " + s.Command
}

// SetValues says how to change Helm values, and keep all the others. It takes the installation's webhook configuration,
// or nil before there is one.
func (s Shell) SetValues(installed *metav1.ObjectMeta, settings ...Setting) Step {
	prefix := ""
	if installed != nil && installed.Annotations[webhooks.SubchartAnnotation] != "" {
		prefix = installed.Annotations[webhooks.SubchartAnnotation] + "."
	}
	var flags, values []string
	for _, setting := range settings {
		flags = append(flags, setting.flag(prefix)...)
		values = append(values, "`"+setting.asValues(prefix)+"`")
	}
	inGit := "with GitOps, set the values " + strings.Join(values, " and ") + ". Otherwise, "
	if installed == nil {
		return Step{Text: inGit + "when you install, pass Helm " + text.Command(flags...)}
	}
	r, byHelm := ReleaseOf(installed)
	if !byHelm {
		return Step{Text: inGit + "render and apply the manifests again, and pass Helm " + text.Command(flags...)}
	}
	where, chart := "in the checkout that you installed from", "charts/topology-guard"
	if prefix != "" {
		where, chart = "with the parent chart as CHART", "CHART"
	}
	upgrade := []string{"upgrade", r.Name, chart, "-n", r.Namespace, "--reset-then-reuse-values"}
	return Step{inGit + where, s.Helm(append(upgrade, flags...)...)}
}

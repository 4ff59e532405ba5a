package review

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/users"
)

// MayMeanToDetach reports whether a bare strip by this user is refused where it would be undone. Whoever strips a live Cluster's
// finalizer by hand means to keep its machines, and deletes it next. If the strip seemed to work, that delete would destroy them.
func MayMeanToDetach(resource schema.GroupResource, user string, lost []string) bool {
	return resource == capi.Clusters && !users.IsServiceAccount(user) && slices.Contains(lost, capi.ClusterFinalizer)
}

// isBareStrip reports whether the update changes nothing but finalizers. A manifest that replaces the object also lacks them, but
// its author means something else.
func (r *Review) isBareStrip() bool {
	var old, current struct {
		Spec providers.Fields `json:"spec"`
	}
	if json.Unmarshal(r.Admission.OldObject.Raw, &old) != nil || json.Unmarshal(r.Admission.Object.Raw, &current) != nil {
		return false
	}
	return maps.Equal(r.Old.Labels, r.New.Labels) && maps.Equal(r.Old.Annotations, r.New.Annotations) && reflect.DeepEqual(old, current)
}

// DetachDenial is the whole refusal of such a strip. It offers no release, after which the garbage collector would take the machines.
func (r *Review) DetachDenial() string {
	kubectl := func(verb string, more ...string) string {
		return "  " + text.Command(slices.Concat([]string{"kubectl", verb}, r.target(), more)...)
	}
	return strings.Join([]string{
		"Finalizer " + capi.ClusterFinalizer + " on " + r.Subject() + " is protected, and is still there. " +
			"Do not delete the Cluster now: that would destroy its machines.",
		"To hand it to another management cluster, use clusterctl move.",
		"To detach it, so that its machines keep running and nothing manages them, first save its kubeconfig and keys. " +
			"Then, with Cluster API and its providers running:",
		kubectl("patch", "--type=merge", "-p", `{"spec":{"paused":true}}`),
		kubectl("annotate", capi.MoveAnnotation+"="),
		"  " + r.command("why"),
		"The last of those prints the commands that remove its objects, and leave its machines alone.",
	}, "\n")
}

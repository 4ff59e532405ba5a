package chart

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const lookalike = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: widgets.lookalike.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a test"}},
  spec: {group: lookalike.k8s.io, names: {kind: Widget, plural: widgets}, scope: Namespaced,
    versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object}}}]}}`

// kind is a resource that the API server stores, in its preferred version.
type kind struct {
	schema.GroupVersionResource
	objects dynamic.ResourceInterface
	sample  *unstructured.Unstructured
	// subresources are those that take an update of the whole object.
	subresources []string
}

// servedKinds returns every built-in kind, and the custom ones in testdata.
func servedKinds(t *testing.T) (kinds []kind) {
	require.NoError(t, client.IgnoreAlreadyExists(suite.Shared.Create(ctx, plane.Object(lookalike))))
	require.NoError(t, suite.Shared.AwaitCRDs())
	text, err := os.ReadFile("testdata/kinds.yaml")
	require.NoError(t, err)
	var samples map[string]json.RawMessage
	require.NoError(t, yaml.Unmarshal(text, &samples))
	crds, err := suite.Shared.Kubectl("get", "crds", "-o", "name")
	require.NoError(t, err)
	namespace := suite.NewNamespace(t)

	server := discovery.NewDiscoveryClientForConfigOrDie(suite.Shared.Config)
	groups, err := server.ServerGroups()
	require.NoError(t, err)
	for _, group := range groups.Groups {
		list, err := server.ServerResourcesForGroupVersion(group.PreferredVersion.GroupVersion)
		if apierrors.IsNotFound(err) { // An APIService that another test made.
			continue
		}
		require.NoError(t, err)
		for _, resource := range list.APIResources {
			k := kind{GroupVersionResource: schema.GroupVersionResource{Group: group.Name, Version: group.PreferredVersion.Version, Resource: resource.Name}}
			sample, listed := samples[group.Name+"/"+resource.Name]
			if !slices.Contains(resource.Verbs, "watch") || !listed && strings.Contains(crds.Stdout, "/"+k.GroupResource().String()+"\n") {
				continue
			}
			for _, sub := range list.APIResources {
				if name, ok := strings.CutPrefix(sub.Name, resource.Name+"/"); ok && sub.Kind == resource.Kind && slices.Contains(sub.Verbs, "update") {
					k.subresources = append(k.subresources, name)
				}
			}
			require.True(t, listed || k.subresources == nil, "testdata/kinds.yaml lacks %s", k.GroupResource())
			k.sample = &unstructured.Unstructured{Object: map[string]any{}}
			if listed {
				require.NoError(t, json.Unmarshal(sample, &k.sample.Object))
			}
			k.sample.SetGroupVersionKind(k.GroupVersion().WithKind(resource.Kind))
			if k.sample.GetName() == "" {
				k.sample.SetName(suite.Unique("sample"))
			}
			k.objects = dynamic.NewForConfigOrDie(suite.Shared.Config).Resource(k.GroupVersionResource).
				Namespace(map[bool]string{true: namespace}[resource.Namespaced])
			kinds = append(kinds, k)
		}
	}
	require.Greater(t, len(kinds), 50)
	return kinds
}

// strips reports whether a write to the subresource can remove a finalizer.
func (k kind) strips(t *testing.T, subresource string) (stripped bool) {
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		obj, err := k.objects.Get(ctx, k.sample.GetName(), metav1.GetOptions{})
		require.NoError(t, err)
		require.Contains(t, obj.GetFinalizers(), "test.io/keep")
		obj.SetFinalizers(nil)
		if obj, err = k.objects.Update(ctx, obj, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}, subresource); err == nil {
			stripped = !slices.Contains(obj.GetFinalizers(), "test.io/keep")
		}
		return err
	}), "%s/%s", k.Resource, subresource)
	return stripped
}

// It is not parallel, as its APIService would upset the discovery of others.
func TestARuleCoversTheSubresourcesThatCanChangeFinalizersAndNoOther(t *testing.T) {
	want, rules := map[string][]string{}, ""
	for i, k := range servedKinds(t) {
		rules += fmt.Sprintf("r%d: {group: %q, resource: %s, finalizers: [test.io/keep]},", i, k.Group, k.Resource)
		covered := []string{k.Resource}
		if k.subresources != nil {
			k.sample.SetFinalizers([]string{"test.io/keep"})
			_, err := k.objects.Create(ctx, k.sample, metav1.CreateOptions{})
			require.NoError(t, err)
			for _, subresource := range k.subresources {
				if k.strips(t, subresource) {
					covered = append(covered, k.Resource+"/"+subresource)
				}
			}
			_, err = k.objects.Patch(ctx, k.sample.GetName(), suite.Strip.Type(), []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			require.NoError(t, err)
			require.NoError(t, k.objects.Delete(ctx, k.sample.GetName(), metav1.DeleteOptions{}))
		}
		want[fmt.Sprintf("r%d.guard.topology-guard.io", i)] = covered
	}

	got := map[string][]string{}
	for _, entry := range suite.Find[registrationv1.ValidatingWebhookConfiguration](t, suite.Render(t, "rules: {"+rules+"}"), "ValidatingWebhookConfiguration").Webhooks {
		if entry.Rules != nil {
			got[entry.Name] = entry.Rules[0].Resources
		}
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		assert.ElementsMatch(t, want[name], got[name], "%v", want[name])
	}
}

func TestInjectingAFinalizerIsRefusedWhereTheAPIServerWouldRefuseIt(t *testing.T) {
	var refused, accepted []string
	for i, k := range servedKinds(t) {
		k.sample.SetFinalizers([]string{"no-slash.test.io"})
		_, err := k.objects.Create(ctx, k.sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		rule := fmt.Sprintf("r%d: {group: %q, resource: %s, finalizers: [no-slash.test.io], inject: true}", i, k.Group, k.Resource)
		_, serveErr := config.Parse([]byte("rules: {" + rule + "}"))
		// Core Events are spared the check only in their old group, and a rule on them sees writes in the new one too.
		if k.Resource == "events" || err != nil && strings.Contains(err.Error(), "metadata.finalizers") {
			require.ErrorContains(t, serveErr, fmt.Sprintf("rules.r%d.finalizers[0]", i), k.GroupResource())
			refused = append(refused, rule)
		} else {
			require.NoError(t, serveErr, "%s: %v", k.GroupResource(), err)
			accepted = append(accepted, rule)
		}
	}
	suite.Render(t, "rules: {"+strings.Join(accepted, ",")+"}")
	out, err := suite.Template(t, "rules: {"+strings.Join(refused, ",")+"}")
	require.Error(t, err)
	for _, rule := range refused {
		name, _, _ := strings.Cut(rule, ":")
		require.Contains(t, out.Stderr, "rules."+name+".finalizers[0]", rule)
	}
}

package deletes

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

var crdLabels = regexp.MustCompile(`  labels: .*\n`)

// installFixtures stores every provider's kinds, manager and objects. The kinds have no schemas.
func installFixtures(t *testing.T, p *plane.Plane, fixtures []cases.Fixture) {
	crds := sets.New(plane.ProviderCRD("cluster-api", capi.Group, "Cluster"))
	for _, f := range fixtures {
		for _, part := range f.Objects {
			label := f.Label
			if part.Group == capi.Group {
				label = "cluster-api"
			}
			crd := strings.ReplaceAll(plane.ProviderCRD(label, part.Group, part.Kind), "identitys", "identities")
			if part.Namespace == "" {
				crd = strings.Replace(crd, "Namespaced", "Cluster", 1)
			}
			if !part.IsOwn() { // An operator's has no labels.
				crd = crdLabels.ReplaceAllString(crd, "")
			}
			if part.Group != "" {
				crds.Insert(crd)
			}
		}
	}
	require.NoError(t, errors.Join(p.ApplyYAML(strings.Join(sets.List(crds), "")), p.AwaitCRDs()))
	for _, f := range fixtures {
		require.NoError(t, p.SetManager(f.Name, f.Label, 0))
		for _, name := range []string{f.Name, f.Name + "-vault"} {
			require.NoError(t, p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
		for _, part := range f.Objects {
			require.NoError(t, p.Create(ctx, part.Object()))
		}
	}
}

var neededBy = regexp.MustCompile(`(\w+) [-\w]+/([-\w]+)[,.]`)

// usersByWebhook returns the objects that a refusal names.
func usersByWebhook(p *plane.Plane, part cases.Part) (users []string) {
	if err := p.Delete(ctx, part.Object(), client.DryRunAll); err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		for _, match := range neededBy.FindAllStringSubmatch(firstLine, -1) {
			users = append(users, match[1]+"/"+match[2])
		}
	}
	return users
}

var kindAndName = regexp.MustCompile(`\b[A-Z]\w+/[-\w]+`)

// usersByWhy deletes the object, which its finalizer keeps, and returns the objects that why says it is kept for.
func usersByWhy(t *testing.T, p *plane.Plane, part cases.Part) []string {
	require.NoError(t, p.Patch(ctx, part.Object(), suite.Merge(`{"metadata":{"annotations":{"topology-guard.io/delete-anyway":"test"}}}`)))
	suite.Await(t, func() error { return p.Delete(ctx, part.Object()) })
	out, err := suite.CLI(t, p, "why", part.Resource()+"/"+part.Name, "-n", cmp.Or(part.Namespace, "default"), "-o", "json").Run()
	require.NoError(t, err)
	var report why.Report
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report))
	if cause := report.Blockers[0].Cause; cause.Reason == causes.InUse {
		return kindAndName.FindAllString(cause.Details[0], -1)
	}
	return nil
}

func TestTheWebhookAndWhyAgreeOnEveryProvider(t *testing.T) {
	t.Parallel()
	fixtures, err := cases.Fixtures()
	require.NoError(t, err)
	p := suite.OwnPlane(t)
	installFixtures(t, p, fixtures)
	release, err := p.Install("topology-guard")
	require.NoError(t, err)
	_, err = release.StartPod()
	require.NoError(t, err)
	for _, f := range fixtures {
		t.Run(f.Name, func(t *testing.T) {
			needed := slices.DeleteFunc(slices.Clone(f.Objects), func(part cases.Part) bool { return !capi.IsNeeded(part.Kind) })
			for _, part := range needed {
				assert.Equal(t, part.NeededBy, usersByWebhook(p, part), "the webhook, on %s %s/%s", part.Kind, part.Namespace, part.Name)
			}
			for _, part := range needed {
				assert.Equal(t, part.NeededBy, usersByWhy(t, p, part), "why, on %s %s/%s", part.Kind, part.Namespace, part.Name)
			}
		})
	}
}

package cases_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/test/cases"
)

func fixtures(t *testing.T) []cases.Fixture {
	all, err := cases.Fixtures()
	require.NoError(t, err)
	return all
}

func TestEachProviderHasAFixture(t *testing.T) {
	labels := sets.New[string]()
	for _, f := range fixtures(t) {
		labels.Insert(f.Label)
	}
	for _, provider := range providers.Known() {
		require.Contains(t, labels, provider.Label)
	}
}

func terminating(t *testing.T, f cases.Fixture, part cases.Part) *graph.Object {
	of := capi.Type{Group: part.Group, Resource: part.Resource(), Kind: part.Kind, Namespaced: part.Namespace != "", Role: capi.Other}
	if part.IsOwn() {
		of.Role, of.Provider = capi.Own, f.Label
	}
	obj := part.Object()
	obj.SetDeletionTimestamp(new(metav1.Now()))
	raw, err := obj.MarshalJSON()
	require.NoError(t, err)
	record, err := capi.Decode(of, raw)
	require.NoError(t, err)
	return graph.NewObject(&of, &record)
}

func TestWhatEachProvidersObjectsLeaveBehind(t *testing.T) {
	for _, f := range fixtures(t) {
		for _, part := range f.Objects {
			if part.NoFinalizer {
				continue
			}
			o := terminating(t, f, part)
			var orphans []string
			for _, h := range o.Orphans() {
				require.NotEmpty(t, h.Type, o)
				orphans = append(orphans, map[bool]string{true: "maybe "}[h.MayBeYours]+capi.Describe(h))
			}
			assert.Equal(t, part.Orphans, orphans, o.String())
			assert.Equal(t, f.Name == "unknown" && part.Kind != "Secret", o.IsGuessed(), o.String())
			if part.Lists != "" {
				assert.Contains(t, o.Listings()[0], part.Lists)
			}
		}
	}
}

func TestEachCloudsWordsForARefusal(t *testing.T) {
	for _, f := range fixtures(t) {
		o := terminating(t, f, f.Objects[0])
		assert.Equal(t, f.Name != "unknown" && f.Refusals != nil, o.HasKnownWords(), f.Name)
		for _, words := range f.Refusals {
			assert.True(t, o.TellsOfRefusal(words), words)
		}
		for _, words := range f.NoRefusals {
			assert.False(t, o.TellsOfRefusal(words), words)
		}
	}
}

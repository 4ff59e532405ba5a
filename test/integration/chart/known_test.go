package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/test/plane"
)

func chartFile(t *testing.T, path string) []byte {
	text, err := os.ReadFile(filepath.Join(plane.Chart(), path))
	require.NoError(t, err)
	return text
}

func TestTheChartKnowsWhatTheServiceKnows(t *testing.T) {
	t.Parallel()
	var known struct{ Controllers, Finalizers, KeySuffixes, Operators []string }
	require.NoError(t, yaml.UnmarshalStrict(chartFile(t, "files/known.yaml"), &known))
	var finalizers []string
	for _, provider := range providers.Known() {
		finalizers = append(finalizers, provider.Finalizers...)
	}
	require.Equal(t, users.KnownControllers(), known.Controllers)
	require.ElementsMatch(t, finalizers, known.Finalizers)
	require.ElementsMatch(t, capi.KeySuffixes, known.KeySuffixes)
	require.ElementsMatch(t, providers.OperatorGroups(), known.Operators)
}

func TestTheFilterSendsEachKindThatAProvidersFactsSingleOut(t *testing.T) {
	t.Parallel()
	filter := string(chartFile(t, "templates/_deletes.tpl"))
	patternWith := func(word string) *regexp.Regexp {
		found := regexp.MustCompile(`kind\.matches\("([^"]*\b` + word + `\b[^"]*)"\)`).FindStringSubmatch(filter)
		require.NotNil(t, found, word)
		return regexp.MustCompile(found[1])
	}
	machines, zones := patternWith("VM"), patternWith("FailureDomain")
	for _, provider := range providers.Known() {
		for name, facts := range provider.Kinds {
			kind, _, _ := strings.Cut(name, ".")
			if facts.IsMachine {
				require.Regexp(t, machines, kind)
			}
			if providers.IsNeeded(kind) {
				require.Regexp(t, zones, kind)
			}
		}
	}
}

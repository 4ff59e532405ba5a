package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const custom = `mode: deny
rules:
  claims:
    resource: persistentvolumeclaims
    finalizers: [example.com/backup]
  unused: {enabled: false, resource: pods, finalizers: [example.com/x]}
expectations:
  resources: [{resource: pods}, {resource: secrets}]
`

func TestAFileAsPeopleSaveItWorksLikeACleanOne(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(custom)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean": custom, "CRLF": strings.ReplaceAll(custom, "\n", "\r\n"), "BOM": "\ufeff" + custom, "UTF-16": utf16,
		"blank lines": strings.ReplaceAll("\n"+custom, "\n", "\n\n"), "markers": "# mine\n---\n" + custom + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			c, err := config.Parse([]byte(text))
			require.NoError(t, err)
			require.Len(t, c.Rules, 1, "the file's enabled rules replace the default ones")
			require.Equal(t, []string{"example.com/backup"}, c.Rules[0].Finalizers)
			require.Equal(t, policy.ModeDeny, c.Rules[0].Mode)
			require.Equal(t, []schema.GroupResource{{Resource: "pods"}, {Resource: "secrets"}}, c.Children)
			require.Equal(t, 10*time.Minute, c.Window, "what the file leaves out keeps its default")
		})
	}
}

// The integration tests give the mistakes that Helm can see too to both Helm and serve.
func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "found 0",
		"mode: deny\n---\nmode: audit":       "found 2",
		"---\n---\nmode: deny":               "remove the extra ---",
		"mode: deny\nmode: audit":            `"mode" already defined`,
		"mode: [":                            "line 1",
		"- a":                                "cannot unmarshal",
		"releasers: alice":                   "releasers: got string, want slice",
		"rules: {a: {finalizers: x}}":        "rules.a.finalizers: got string, want slice",
		"rules: {a: }":                       "rules.a.finalizers: Required",
		"rules:":                             "rules: the key has no value",
		"rules: [a]":                         "rules: want a map",
		"releasers: [123456789012345678901]": "releasers: got number",
		"Mode: deny":                         `unknown field "Mode"`,
		"namespaceSelector: {matchTag: x}":   `unknown field "namespaceSelector.matchTag"`,
	} {
		_, err := config.Parse([]byte(text))
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func TestTheCommandsSkipWhatTheServiceRefuses(t *testing.T) {
	text, additions := []byte(custom+"later: {a: b}"), []byte("{installation: guard, backfill: {rate: 5}}")
	_, err := config.Strict.Parse(text, additions)
	require.ErrorContains(t, err, `unknown field "later", unknown field "backfill.rate"`)

	c, err := config.Lenient.Parse(text, additions)
	require.NoError(t, err)
	require.Contains(t, c.Skipped, `unknown field "later", unknown field "backfill.rate"`)
	require.Equal(t, "guard", c.Installation)
	require.Equal(t, "claims", c.Rules[0].Name)

	_, err = config.Lenient.Parse([]byte("rules: {a: {resource: pods, finalisers: [a.io/b]}}"), nil)
	require.ErrorContains(t, err, `unknown field "rules.a.finalisers"`)
}

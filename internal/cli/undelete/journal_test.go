package undelete

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const versionOne = "testdata/journal-1.json"

func loadText(t *testing.T, content string) (*journal, error) {
	path := filepath.Join(t.TempDir(), "journal")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return loadJournal(path)
}

func TestAJournalOfVersionOneOpensWhole(t *testing.T) {
	want, err := loadJournal(versionOne)
	require.NoError(t, err)
	require.Regexp(t, "^prod/", want.Mark)
	require.Len(t, want.Objects, 3)
	require.Equal(t, "Cluster", want.Objects[0].GetKind())
	require.NotEmpty(t, want.Objects[0].GetManagedFields())
	require.NotEmpty(t, want.Held[0].Owners)

	content, err := os.ReadFile(versionOne)
	require.NoError(t, err)
	asAnEditorSavesIt := "\ufeff\r\n" + string(bytes.ReplaceAll(content, []byte(`,"version"`), []byte(",\r\n\"version\""))) + "\r\n\r\n"
	got, err := loadText(t, asAnEditorSavesIt)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestWhatIsNoJournalIsRefused(t *testing.T) {
	content, err := os.ReadFile(versionOne)
	require.NoError(t, err)
	whole := string(content)
	for text, want := range map[string]string{
		"": "not a whole journal", "{}": "not a whole journal", whole[:len(whole)/2]: "not a whole journal",
		strings.Replace(whole, `"objects":[`, `"objects":[null,`, 1): "not a whole journal",
		strings.Replace(whole, `"version":1`, `"version":2`, 1):      "use a later topology-guard",
	} {
		_, err := loadText(t, text)
		require.ErrorContains(t, err, want)
	}
}

package reference

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	link          = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnAnchor = regexp.MustCompile(`[^-\w ]`)
)

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, match := range heading.FindAllStringSubmatch(string(text), -1) {
		words := notInAnAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	atTop, err := filepath.Glob(root + "*.md")
	require.NoError(t, err)
	inDocs, err := filepath.Glob(root + "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, inDocs)
	for _, page := range append(atTop, inDocs...) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, page)
			if anchor != "" {
				require.Contains(t, anchorsOf(t, target), anchor, "%s links to %s", page, target)
			}
		}
	}
}

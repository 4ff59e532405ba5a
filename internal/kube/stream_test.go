package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func itemsOf(list string) (items []string, token string, err error) {
	meta, err := readList(strings.NewReader(list), func(item []byte) error {
		items = append(items, string(item))
		return nil
	})
	return items, meta.Continue, err
}

func TestAListIsWholeOrAnError(t *testing.T) {
	for list, want := range map[string][]string{
		`{"kind":"List","metadata":{"continue":"more"},"items":[{"a":[1]},{"items":2}]}`: {`{"a":[1]}`, `{"items":2}`},
		`{"items":[{}],"kind":"List","metadata":{"continue":"more"}}`:                    {`{}`},
		`{"items":null,"metadata":{"continue":"more"}}`:                                  nil,
	} {
		items, token, err := itemsOf(list)
		require.NoError(t, err)
		require.Equal(t, want, items)
		require.Equal(t, "more", token)
		for length := range len(list) {
			_, _, err := itemsOf(list[:length])
			require.Error(t, err, "cut to %s", list[:length])
		}
	}
	for _, other := range []string{`[]`, `null`, `{"items":{}}`, `<html>`} {
		_, _, err := itemsOf(other)
		require.Error(t, err, other)
	}
}

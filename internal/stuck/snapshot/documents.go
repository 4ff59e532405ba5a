package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"

	yamlnodes "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// podLog is what kubectl cluster-info dump prints between the objects.
var podLog = regexp.MustCompile(`(?ms)^==== START logs for .*?^==== END logs for [^\n]*$`)

// redacted is what a support bundle has in place of an address. YAML would take it for an alias.
var redacted = regexp.MustCompile(`\*\*\*([A-Z]+)\*\*\*`)

var described = regexp.MustCompile(`(?m)^Name: +\S+\r?\n(Namespace|Labels): `)

// eachDocument visits the JSON of each document in some YAML or JSON.
func eachDocument(content []byte, visit func(json.RawMessage)) error {
	if isArchive(content) {
		return errors.New("it is an archive; unpack it, and name the folder")
	}
	if bytes.Contains(content, []byte("==== START logs for ")) {
		content = podLog.ReplaceAll(content, nil)
	}
	if described.Match(content[:min(len(content), 1000)]) {
		return errors.New("it is the output of kubectl describe, which leaves out too much; give that of kubectl get -o yaml")
	}
	if bytes.Contains(content, []byte("***")) {
		content = redacted.ReplaceAll(content, []byte("$1"))
	}
	if expandsTooFar(content) {
		return errors.New("its YAML aliases would expand to many times its size; give what kubectl wrote, which has none")
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(separateAppended(content)), 4096)
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is cut short, or is neither YAML nor JSON: %w", err)
		}
		visit(document)
	}
}

func isArchive(content []byte) bool {
	const tarMagicAt = 257
	isTar := len(content) > tarMagicAt && bytes.HasPrefix(content[tarMagicAt:], []byte("ustar"))
	return isTar || slices.Contains([]string{"application/x-gzip", "application/zip"}, http.DetectContentType(content))
}

// separateAppended starts a new document where a second output of kubectl was appended to a file. The decoder would let its
// keys take the place of the first one's.
func separateAppended(content []byte) []byte {
	separated := make([]byte, 0, len(content))
	hasVersion := false
	for line := range bytes.Lines(content) {
		switch {
		case bytes.HasPrefix(line, []byte("---")):
			hasVersion = false
		case !bytes.HasPrefix(line, []byte("apiVersion:")):
		case hasVersion:
			separated = append(separated, "---\n"...)
		default:
			hasVersion = true
		}
		separated = append(separated, line...)
	}
	return separated
}

var anchor = regexp.MustCompile(`[\s\[{,:]&[^\s&]`)

// expandsTooFar measures YAML's aliases without expanding them. The decoder counts nodes, and so lets a few large ones through.
func expandsTooFar(content []byte) bool {
	if !anchor.Match(content) {
		return false
	}
	room := 4*len(content) + 1<<20
	sizes := map[*yamlnodes.Node]int{}
	var sizeOf func(*yamlnodes.Node) int
	sizeOf = func(node *yamlnodes.Node) int {
		if size, known := sizes[node]; known || node == nil {
			return size
		}
		sizes[node] = room // A node that holds itself has no end.
		size := 1 + len(node.Value) + sizeOf(node.Alias)
		for _, child := range node.Content {
			size = min(size+sizeOf(child), room)
		}
		sizes[node] = size
		return size
	}
	decoder := yamlnodes.NewDecoder(bytes.NewReader(content))
	for total := 0; total < room; {
		document := &yamlnodes.Node{}
		if decoder.Decode(document) != nil { // The next decoder reports what is wrong.
			return false
		}
		total += sizeOf(document)
	}
	return true
}

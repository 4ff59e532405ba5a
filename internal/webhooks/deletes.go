package webhooks

import (
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/deletes"
)

// The webhooks that keep Clusters.
const (
	// Open checks the deletes that pass in an outage, and Closed those that are refused then.
	Open   = "order" + domain
	Closed = "protect" + domain
	// Edits is the mutating webhook on the updates of a Cluster that would end its protection or its pause, or take its workers.
	Edits = "edits" + domain
	// DeletesPath starts the path of each.
	DeletesPath = "/order/"
)

// Hook is the word for one of those in its path.
type Hook string

// The hooks.
const (
	OpenHook   Hook = "open"
	ClosedHook Hook = "closed"
	EditsHook  Hook = "edits"
)

// Route is what the path of one of those webhooks says, as /order/MODE/HOOK/SELECTOR. A review does not say what the filter went by,
// and the filter changes before the pods do. So a change of mode or of protection acts at once.
type Route struct {
	Mode deletes.Mode
	// Hook may be left out of the path if it is OpenHook.
	Hook Hook
	// Protection is nil if the path leaves it to the replica's config.
	Protection labels.Selector
}

// FailsClosed reports whether a request that cannot be judged is refused.
func (r Route) FailsClosed() bool { return r.Hook != OpenHook && r.Mode == deletes.Deny }

// ParseRoute reads a path that starts with DeletesPath.
func ParseRoute(path string) (r Route, err error) {
	rest, isOurs := strings.CutPrefix(path, DeletesPath)
	mode, rest, _ := strings.Cut(rest, "/")
	hook, selector, _ := strings.Cut(rest, "/")
	r = Route{Mode: deletes.Mode(mode), Hook: OpenHook}
	if hook != "" {
		r.Hook = Hook(hook)
	}
	if !isOurs || !slices.Contains([]Hook{OpenHook, ClosedHook, EditsHook}, r.Hook) {
		return r, errors.New("no webhook has that path")
	}
	if selector != "" {
		r.Protection, err = decodeSelector(selector)
	}
	return r, err
}

// decodeSelector reads JSON in lower-case base32, cut into segments. A Service's path may hold little else.
func decodeSelector(segments string) (labels.Selector, error) {
	encoded := strings.ToUpper(strings.ReplaceAll(segments, "/", ""))
	text, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(encoded)
	var selector metav1.LabelSelector
	if err == nil {
		err = json.Unmarshal(text, &selector)
	}
	if err != nil {
		return nil, fmt.Errorf("the selector in the path: %w", err)
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

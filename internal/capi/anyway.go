package capi

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// AnywayAnnotation states why an object is deleted though it is needed. It is not the annotation of a release, which stays
// on an object, and would then excuse a delete a year later.
const AnywayAnnotation = "topology-guard.io/delete-anyway"

// IsReason reports whether a value of AnywayAnnotation overrides a refusal. The chart's CEL does the same.
func IsReason(value string) bool {
	value = strings.TrimSpace(value)
	saysNo := slices.Contains([]string{"", "false", "no", "0"}, strings.ToLower(value))
	return !saysNo && !policy.IsPlaceholder(value)
}

// Package audit defines the audit record, and writes and reads it as lines of JSON.
package audit

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// The decisions that are made outside admission.
const (
	Backfilled policy.Decision = "backfilled"
	Cleared    policy.Decision = "cleared"
)

// These decisions record a request that was allowed: a delete, such as that of a Cluster, or the end of a Cluster's protection.
const (
	Deleted     policy.Decision = "deleted"
	Unprotected policy.Decision = "unprotected"
)

// loggerName tells audit lines from the other lines of a log.
const loggerName = "audit"

// Record is one decision. It is not proof of a write: the API server may retry or still refuse the request.
// docs/audit-log.md describes each field.
type Record struct {
	Time         time.Time       `json:"ts"`
	Decision     policy.Decision `json:"decision"`
	Reason       policy.Reason   `json:"reason"`
	Enforced     bool            `json:"enforced"`
	DryRun       bool            `json:"dryRun"`
	Rule         string          `json:"rule"`
	Operation    string          `json:"operation"`
	Group        string          `json:"group"`
	Version      string          `json:"version"`
	Kind         string          `json:"kind"`
	Resource     string          `json:"resource"`
	Namespace    string          `json:"namespace"`
	Name         string          `json:"name"`
	UID          types.UID       `json:"uid"`
	Finalizers   []string        `json:"finalizers"`
	User         string          `json:"user"`
	FieldManager string          `json:"fieldManager"`
	RequestUID   types.UID       `json:"requestUID"`
	Note         string          `json:"note"`
	ProviderIDs  []string        `json:"providerIDs,omitempty"`
	MayRemain    []string        `json:"mayRemain,omitempty"`
	NeededBy     []string        `json:"neededBy,omitempty"`
	Tool         bool            `json:"tool,omitempty"`
}

// Recorder takes every decision. It must be safe for concurrent use, and deal with its own failures.
type Recorder interface {
	Record(Record)
}

// RecorderFunc makes a function a Recorder.
type RecorderFunc func(Record)

// Record calls f.
func (f RecorderFunc) Record(r Record) { f(r) }

package config

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
)

// Scope says whether the webhooks see what is in a namespace.
type Scope int

// The scopes.
const (
	ScopeUnknown Scope = iota
	InScope
	OutOfScope
)

// ScopeOf applies the namespaceSelector. The namespace is nil if it could not be read.
func (c *Config) ScopeOf(namespace *metav1.ObjectMeta) Scope {
	switch {
	case c.Namespaces.Empty():
		return InScope
	case namespace == nil:
		return ScopeUnknown
	case c.Namespaces.Matches(labels.Set(namespace.Labels)):
		return InScope
	}
	return OutOfScope
}

// Standing is what an installation does with the delete of a live Cluster.
type Standing int

// The standings. Only under Protected is the delete refused.
const (
	Protected Standing = iota
	// Unchecked says that no webhook sees the delete.
	Unchecked
	// Unselected says that the Cluster's labels do not match.
	Unselected
	// Moving says that the Cluster is paused and has the mark of clusterctl move.
	Moving
	// Audited says that the delete only gets a warning.
	Audited
	// MayBeProtected says that it is protected if its namespace, which could not be read, is in scope.
	MayBeProtected
	// NotRead says that the installed config is not known.
	NotRead
)

// StandingOf asks the webhook's own judge, so that no command can disagree with the webhook.
func (c *Config) StandingOf(cluster *capi.Object, scope Scope) Standing {
	if !c.HasProtection || scope == OutOfScope {
		return Unchecked
	}
	switch result := deletes.JudgeCluster(deletes.Request{Object: cluster, Protection: c.Protection}).Result; {
	case result == deletes.Moved:
		return Moving
	case result != deletes.Protected:
		return Unselected
	case c.DeletionOrder.Mode != deletes.Deny:
		return Audited
	case scope == ScopeUnknown:
		return MayBeProtected
	}
	return Protected
}

package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the advice around taking a delete back.

// The reasons that only a Cluster has whose delete was just taken back.
const (
	// Unmanaged says that the tool which applied it may have forgotten it.
	Unmanaged Reason = "unmanaged"
	// KeysMissing says that its certificate authority was deleted.
	KeysMissing Reason = "keys-missing"
)

// ifMistaken is the step for whoever has not meant a delete. Only a Cluster's can be taken back, so for anything else it is the
// given alternative.
func ifMistaken(b evidence.Blocker, otherwise string) Remedy {
	const page = "docs/deleted-by-mistake.md"
	cluster := b.Family.Cluster
	if cluster == nil || !cluster.Terminating() {
		return Remedy{Risk: None, Text: "If the delete was a mistake, " + otherwise + ", and read " + page, changesNothing: true}
	}
	return Remedy{
		Risk: None, Text: "If the delete was a mistake, take it back, as " + page + " explains", changesNothing: true, isForPeople: true,
		Command: b.Shell.Own("undelete", "cluster/"+cluster.Meta.Name, "-n", cluster.Meta.Namespace, "--reason=REASON"),
	}
}

// AfterUndelete returns what such a Cluster still needs.
func (d *Diagnosis) AfterUndelete(cluster *graph.Object) []Cause {
	needs := slices.DeleteFunc(d.AtRisk(cluster), func(c Cause) bool { return c.Reason == ClusterPaused })
	isKnown := slices.ContainsFunc(needs, func(c Cause) bool { return c.Reason == DeleteWaiting })
	if c := d.unmanaged(cluster); c != nil && !isKnown {
		c.sumUp()
		return append([]Cause{*c}, needs...)
	}
	return needs
}

func (d *Diagnosis) unmanaged(cluster *graph.Object) *Cause {
	c := &Cause{Reason: Unmanaged}
	_, isKustomized := cluster.FluxKustomization()
	_, isFluxsHelm := cluster.FluxHelmRelease()
	release, isHelms := cluster.HelmRelease()
	switch {
	case isKustomized, isFluxsHelm, cluster.ArgoApplication() != "", cluster.IsFleets():
		c.Message = "It comes from Git, and may have been pruned"
		return c.advise("If a commit took it out, revert that. The tool then manages it again, and replaces no machine", "")
	case isHelms:
		c.Message = "It comes from Helm release " + text.Safe(release.String()) + ", which may have been uninstalled"
		return c.remedy(None, "If so, install that again, with its chart as CHART and the values that it had. That replaces no machine",
			d.Shell.Helm("upgrade", "--install", release.Name, "CHART", "-n", release.Namespace))
	}
	return nil
}

// KeysGone is the trouble of a Cluster that has lost its certificate authority.
func KeysGone(cluster *graph.Object) Cause {
	c := &Cause{Reason: KeysMissing, Message: "No new machine can join it, as the Secret " + cluster.Meta.Name + "-ca is gone"}
	c.advise("Restore that Secret, and those that end in -etcd, -sa and -proxy, from a backup or from /etc/kubernetes/pki on a "+
		"control-plane machine", "").sumUp()
	return *c
}

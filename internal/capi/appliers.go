package capi

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// This file reads the marks that tools leave on what they apply.

const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	// argoAnnotation is APPLICATION:GROUP/KIND:NAMESPACE/NAME.
	argoAnnotation = "argocd.argoproj.io/tracking-id"
)

// applierAnnotations hold only names, so a Record keeps their values.
var applierAnnotations = []string{helmNameAnnotation, helmNamespaceAnnotation, argoAnnotation}

// HelmRelease returns the release that installed the object, whoever ran Helm.
func (r *Record) HelmRelease() (release types.NamespacedName, found bool) {
	release = types.NamespacedName{Namespace: r.Meta.Annotations[helmNamespaceAnnotation], Name: r.Meta.Annotations[helmNameAnnotation]}
	return release, release.Name != "" && release.Namespace != ""
}

// FluxKustomization returns the one that applied the object.
func (r *Record) FluxKustomization() (types.NamespacedName, bool) { return r.fluxObject("kustomize") }

// FluxHelmRelease returns the one that installed the object.
func (r *Record) FluxHelmRelease() (types.NamespacedName, bool) { return r.fluxObject("helm") }

func (r *Record) fluxObject(controller string) (object types.NamespacedName, found bool) {
	prefix := controller + ".toolkit.fluxcd.io/"
	object = types.NamespacedName{Namespace: r.Meta.Labels[prefix+"namespace"], Name: r.Meta.Labels[prefix+"name"]}
	return object, object.Name != ""
}

// ArgoApplication returns the Argo CD Application that applied the object, or "".
func (r *Record) ArgoApplication() string {
	tracked, _, _ := strings.Cut(r.Meta.Annotations[argoAnnotation], ":")
	return cmp.Or(tracked, r.Meta.Labels["argocd.argoproj.io/instance"])
}

// IsFleets reports whether Rancher's Fleet installed the object.
func (r *Record) IsFleets() bool {
	_, isHelms := r.HelmRelease()
	return isHelms && r.Meta.Labels["objectset.rio.cattle.io/hash"] != ""
}

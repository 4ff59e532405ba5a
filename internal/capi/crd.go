package capi

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// CRD is a kind of Cluster API or a provider.
type CRD struct {
	schema.GroupResource
	// Provider is its ProviderLabel, or empty if that is unknown.
	Provider string
	// Home is the namespace of its manager, if the CRD says.
	Home string
}

// certificateAnnotation names the certificate of a CRD's conversion webhook. The webhook is the provider's manager, so the
// certificate is in the manager's namespace, with or without clusterctl's labels.
const certificateAnnotation = "cert-manager.io/inject-ca-from"

// Homes returns the namespaces in which the kind's manager runs, given the Deployments that were found for it.
func (c CRD) Homes(managers Managers) []string {
	homes := sets.New(c.Home).Delete("")
	for _, m := range managers {
		homes.Insert(m.Namespace)
	}
	return sets.List(homes)
}

// ReadCRD reports false for a CRD that is someone else's. A provider may use any group, but must label its CRDs with
// the contracts that it meets.
func ReadCRD(meta *metav1.ObjectMeta) (crd CRD, ours bool) {
	crd = CRD{GroupResource: schema.ParseGroupResource(meta.Name), Provider: meta.Labels[ProviderLabel]}
	crd.Home, _, _ = strings.Cut(meta.Annotations[certificateAnnotation], "/")
	if crd.Group == Group || crd.Group == "addons."+Group && strings.HasPrefix(crd.Resource, "clusterresourceset") {
		crd.Provider = cmp.Or(crd.Provider, CoreProvider)
	}
	for label := range meta.Labels {
		ours = ours || strings.HasPrefix(label, Group+"/v")
	}
	return crd, !slices.Contains(tooling, crd.Group) && (ours || strings.HasSuffix(meta.Name, "."+Group))
}

// tooling are the groups that install and extend Cluster API. They hold no part of a cluster.
var tooling = []string{"clusterctl." + Group, "operator." + Group, "runtime." + Group}

// Claims reports whether a finalizer on the kind looks like its controller's. Cluster API's own are known by name, as
// add-ons use its domain too.
func (c CRD) Claims(finalizer string) bool {
	if c.Group == Group {
		return cleanups[finalizer] != ""
	}
	isAddOns := strings.Contains(finalizer, "addons."+Group)
	return strings.Contains(finalizer, Group) && !isAddOns || c.Group != "" && strings.Contains(finalizer, c.Group)
}

// Package providers holds the facts of each provider of Cluster API, one to a file. They come from its API types and its
// controllers. unknown.go guesses for any other.
package providers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Provider is what is known of one.
type Provider struct {
	// Name is for people, and Label is its cluster.x-k8s.io/provider, if it has one.
	Name, Label string
	// Kinds are by name. One that is not in the usual groups of providers is by NAME.GROUP. *Machine.GROUP stands for
	// all the machines in a group, and *.DOMAIN for every kind in a domain.
	Kinds map[string]Kind
	// Operators are the API groups of the operators that it works through. The chart's files/known.yaml has them too.
	Operators []string
	// Finalizers are parts of the names of its finalizers that are not named after Cluster API's domain. The chart has them too.
	Finalizers []string
	// TakesSecret says that it deletes an identity's Secret along with the identity, even if another identity names that Secret.
	TakesSecret bool
	// Keeps matches the finalizers by which it keeps credentials for as long as an object names them.
	Keeps *regexp.Regexp
	// Refusal matches the words in which its cloud refuses a login. A missing permission is no refusal: it may hold for one
	// call alone, while the rest of a deletion goes on.
	Refusal *regexp.Regexp
	// Listings are commands that only read, and show what a cluster has left. In them {cluster} and {namespace} stand for the
	// Cluster's, {name} for how a machine's name starts, and {place} and {mark} for what the kinds' Place and Mark lead to.
	Listings []string
	// IsUndeleteTried says that the tests take a delete back beside its real manager.
	IsUndeleteTried bool
	// EtcdHook ends the name of the hook by which its control plane keeps a Machine until its etcd member may go.
	EtcdHook string
}

// Kind is what is known of one of a provider's kinds.
type Kind struct {
	// Credentials lead to the identities and Secrets that it is deleted with, and Needs to whatever else that takes.
	Credentials, Needs []Link
	// Fallback is the Secret in its namespace that it is deleted with if it names no credentials. That Secret need not exist.
	Fallback string
	// FailureDomain is the kind that a Machine's failureDomain names, if deleting this machine needs that.
	FailureDomain string

	// StandsFor says what to look for at the provider if the object has no ID. IsMachine says that this is what a provider ID names.
	StandsFor string
	IsMachine bool
	// MachineID has the machine's ID while there is no provider ID.
	MachineID Held
	// Holds is all else that its deletion removes, with what contains the rest first.
	Holds []Held
	// Place leads to its region or server, and Mark to the value by which its provider marks what it has made.
	Place, Mark Path
	// Listings replace its provider's, where those would not show it.
	Listings []string

	// StallsWithout has the owners that its controller reads before it deletes anything.
	StallsWithout Owners

	// IsManaged says that it is a control plane which the cloud runs.
	IsManaged bool
	// IsGuess says that the kind is not known, so that its fields are read by their names.
	IsGuess bool
}

// Owners is a set of the objects of Cluster API above a provider's, or beside it.
type Owners int

// The owners.
const (
	ItsCluster Owners = 1 << iota
	ItsMachine
	ItsBootstrap
	Either = ItsCluster | ItsMachine
)

// Link is a field that names another object: as a string, or as an object with a name.
type Link struct {
	Path Path
	// Kind is the other object's, unless the field gives one.
	Kind string
	// Types has the kind for each value that the field may give in "type".
	Types map[string]string
	// NamespaceKey is beside a string, and has its namespace.
	NamespaceKey string
	// Separator may stand in a string, between a namespace and the name.
	Separator string
}

// Held is a field that has the ID of something at the provider.
type Held struct {
	Type string
	Path Path
	// Prefix goes before an ID that says little by itself, such as a name or a number.
	Prefix string
	// Unless has the signs that it is someone else's, and so is left out.
	Unless []Sign
	// OwnIf is the sign that the provider made it. Without that sign the user may have brought it.
	OwnIf Sign
	// MayBeBrought says that the user may have brought it, and that the object does not show whether they did.
	MayBeBrought bool
}

// Sign is a value in an object.
type Sign struct {
	// Path starts at the object's root, or with a dot beside the ID.
	Path Path
	// Is empty for any value.
	Is string
}

// known gets one from each provider's file, so that to add a provider is to add a file.
var known []*Provider

// needed has the kinds in any Kind's Needs, and failureDomains those in any FailureDomain.
var needed, failureDomains = map[string]bool{}, map[string]bool{}

// byKind has each provider under the keys of its Kinds, and byLabel under its Label.
var byKind, byLabel = map[string]*Provider{}, map[string]*Provider{}

func add(p *Provider) {
	known = append(known, p)
	if p.Label != "" {
		byLabel[p.Label] = p
	}
	for name, facts := range p.Kinds {
		byKind[name] = p
		for _, link := range facts.Needs {
			needed[link.Kind] = true
		}
		if facts.FailureDomain != "" {
			failureDomains[facts.FailureDomain] = true
		}
	}
}

// Known returns every provider but Unknown.
func Known() []*Provider { return known }

// Names reports whether a finalizer is one of the provider's Finalizers.
func (p *Provider) Names(finalizer string) bool {
	return slices.ContainsFunc(p.Finalizers, func(part string) bool { return strings.Contains(finalizer, part) })
}

// IsReserved reports whether a finalizer's name says that it is Cluster API's or a provider's. An add-on's holds no machine, and is not.
func IsReserved(finalizer string) bool {
	if strings.Contains(finalizer, "cluster.x-k8s.io") {
		return !strings.Contains(finalizer, "addons.cluster.x-k8s.io")
	}
	return slices.ContainsFunc(known, func(p *Provider) bool { return p.Names(finalizer) })
}

// OperatorGroups returns the Operators of all.
func OperatorGroups() (groups []string) {
	for _, p := range known {
		groups = append(groups, p.Operators...)
	}
	return groups
}

// usualGroups are the API groups that all providers share.
var usualGroups = []string{"infrastructure.cluster.x-k8s.io", "controlplane.cluster.x-k8s.io"}

// Of returns the facts of a kind, and its provider. The label, which may be empty, finds the provider of a kind that is not known.
func Of(group, kind, label string) (*Provider, Kind) {
	_, domain, _ := strings.Cut(group, ".")
	names := []string{kind + "." + group, "*." + domain}
	if strings.HasSuffix(kind, "Machine") {
		names = append(names, "*Machine."+group)
	}
	if slices.Contains(usualGroups, group) {
		names = append(names, kind)
	}
	for _, name := range names {
		if p := byKind[name]; p != nil {
			return p, p.Kinds[name]
		}
	}
	return cmp.Or(byLabel[label], Unknown), Kind{IsGuess: true}
}

// IsNeeded reports whether a kind that is no credential is one that some deletion needs.
func IsNeeded(kind string) bool { return needed[kind] || failureDomains[kind] }

// IsFailureDomain reports whether it is a Machine that names objects of the kind.
func IsFailureDomain(kind string) bool { return failureDomains[kind] }

const secret = "Secret"

// secretAt is the commonest link.
func secretAt(path Path) []Link { return []Link{{Path: path, Kind: secret}} }

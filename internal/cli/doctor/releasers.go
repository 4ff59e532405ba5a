package doctor

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (d *doctor) releasers() {
	absent := sets.New[string]()
	for _, releaser := range d.allReleasers() {
		switch account := d.accounts[releaser]; {
		case !users.IsServiceAccount(releaser):
			d.report(checkReleasers, NotChecked, releaser+" is not a ServiceAccount", "")
		case d.stopped(checkReleasers, account.err, fixTryAgain()):
		case account.value:
			d.report(checkReleasers, OK, releaser+" exists", "")
		case strings.Contains(releaser, "*"):
			d.report(checkReleasers, Warning, "no ServiceAccount matches "+releaser+"; that is right only if one is yet to come", "")
		default:
			absent.Insert(releaser)
		}
	}
	d.correctReleasers(absent)
	d.unknownRemovers()
	d.narrowerReleasers()
}

func admitsAnyAccount(rule *policy.Rule) bool {
	return rule.AnyController || slices.Contains(rule.Releasers, users.AnyServiceAccount)
}

func (d *doctor) narrowerReleasers() {
	for _, rule := range d.config.Rules {
		names := sets.New[string]()
		for _, m := range d.removers(rule) {
			names.Insert(m.User())
		}
		if !admitsAnyAccount(rule) || len(names) == 0 {
			continue
		}
		key, admitted := "rules."+rule.Name, "any ServiceAccount"
		settings := []shell.Setting{{Key: key + ".releasers", List: sets.List(names)}}
		if rule.AnyController {
			admitted += " that is not a tool"
			settings = append(settings, shell.Setting{Key: key + ".anyController", Scalar: "false"})
		}
		d.report(checkReleasers, OK, key+" admits "+admitted+". To admit only the providers that are installed now, first look "+
			"for other removers with topology-guard audit. Then, "+d.fixValues(settings...), "")
	}
}

// releaserList is one value that lists releasers, and the enabled rules that use it.
type releaserList struct {
	shell.Setting
	rules []*policy.Rule
}

func (f *facts) releaserLists() (lists []releaserList) {
	shared := releaserList{Setting: shell.Setting{Key: "releasers", List: f.config.Releasers}}
	for _, rule := range f.config.Rules {
		if rule.ReleasersPath() == shared.Key {
			shared.rules = append(shared.rules, rule)
		} else {
			lists = append(lists, releaserList{shell.Setting{Key: rule.ReleasersPath(), List: rule.Releasers}, []*policy.Rule{rule}})
		}
	}
	if shared.rules != nil {
		lists = slices.Insert(lists, 0, shared)
	}
	return lists
}

// allReleasers returns the releasers of the enabled rules, sorted.
func (f *facts) allReleasers() []string {
	all := sets.New[string]()
	for _, list := range f.releaserLists() {
		all.Insert(list.List...)
	}
	return sets.List(all)
}

// removers returns the managers whose finalizers the rule protects.
func (d *doctor) removers(rule *policy.Rule) (managers capi.Managers) {
	for _, crd := range d.covered(rule) {
		// A name that gives nothing away is still the provider's, unless the rule admits a controller of the user's own.
		isAllProviders := crd.Provider != capi.CoreProvider && d.onlyManagers(rule)
		for _, finalizer := range rule.Finalizers {
			if finalizer == policy.Any || crd.Claims(finalizer) || isAllProviders {
				managers = append(managers, d.managers.value.Of(crd, finalizer)...)
			}
		}
	}
	return managers
}

func (d *doctor) onlyManagers(rule *policy.Rule) bool {
	for _, releaser := range rule.Releasers {
		if !slices.ContainsFunc(d.managers.value, func(m capi.Manager) bool { return m.User() == releaser }) {
			return false
		}
	}
	return true
}

// unknownRemovers warns of a rule that admits only the shared releasers, where its finalizer is not known to be theirs.
func (d *doctor) unknownRemovers() {
	for _, rule := range d.config.Rules {
		if rule.ReleasersPath() != "releasers" || admitsAnyAccount(rule) {
			continue
		}
		covered := d.covered(rule)
		if i := slices.IndexFunc(covered, func(crd capi.CRD) bool { return d.hasUnknownRemover(rule, crd) }); i >= 0 {
			d.report(checkReleasers, Warning, fmt.Sprintf("the controller behind rule %s on %s was not found. Unless it is one of %q, "+
				"name it in rules.%[1]s.releasers, or deletions will wait", rule.Name, covered[i].GroupResource, rule.Releasers), "")
		}
	}
}

func (d *doctor) hasUnknownRemover(rule *policy.Rule, crd capi.CRD) bool {
	return slices.ContainsFunc(rule.Finalizers, func(finalizer string) bool {
		if crd.Provider == capi.CoreProvider {
			return finalizer != policy.Any && !crd.Claims(finalizer)
		}
		return len(d.managers.value.Of(crd, finalizer)) == 0
	})
}

// correction is what is wrong with one list of releasers, and what it should be.
type correction struct {
	problems []string
	right    []string
	// blocks says that deletions will wait, and needsUser that doctor does not know who should be there.
	blocks, needsUser bool
}

func (d *doctor) correct(l releaserList, absent sets.Set[string]) (c correction) {
	c.right = slices.DeleteFunc(slices.Clone(l.List), absent.Has)
	hasManager := false
	for _, rule := range l.rules {
		for _, m := range d.removers(rule) {
			hasManager = true
			if isRefused := !rule.IsReleaser(m.User()) && !rule.AnyController; isRefused && !slices.Contains(c.right, m.User()) {
				c.blocks = true
				c.right = append(c.right, m.User())
				const problem = "the manager of %s runs as %s, which is not in %s, so deletions will wait"
				c.problems = append(c.problems, fmt.Sprintf(problem, m.Provider, m.User(), l.Key))
			}
		}
	}
	gone := sets.List(absent.Intersection(sets.New(l.List...)))
	if len(gone) == 0 {
		return c
	}
	c.problems = append(c.problems, strings.Join(gone, ", ")+" in "+l.Key+" does not exist")
	if !hasManager {
		c.blocks, c.needsUser = true, true
		c.right = append(c.right, "USER")
	}
	return c
}

// correctReleasers reports each missing or needless releaser, with one fix that corrects all the lists.
func (d *doctor) correctReleasers(absent sets.Set[string]) {
	status, lead := Warning, ""
	var problems []string
	var settings []shell.Setting
	for _, l := range d.releaserLists() {
		c := d.correct(l, absent)
		problems = append(problems, c.problems...)
		if c.blocks {
			status = Failed
		}
		if c.needsUser {
			lead = "take the user name of the finalizer's controller as USER; topology-guard audit shows who is denied. Then, "
		}
		if !slices.Equal(c.right, l.List) {
			settings = append(settings, shell.Setting{Key: l.Key, List: c.right})
		}
	}
	if problems != nil {
		d.report(checkReleasers, status, strings.Join(problems, "; "), lead+d.fixValues(settings...))
	}
}

// Package doctor checks an installation, or a cluster that is about to get one. It writes nothing, unless it is
// asked to probe watches.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/config"
)

// Check names a check. Each has an entry in docs/troubleshooting.md.
type Check string

const (
	checkVersion      Check = "kubernetes-version"
	checkInstallation Check = "installation"
	checkEntries      Check = "webhook-entries"
	checkReplicas     Check = "replicas"
	checkCABundle     Check = "ca-bundle"
	checkCertificate  Check = "cert-manager"
	checkReleasers    Check = "releasers"
	checkGate         Check = "topology-gate"
	checkCoverage     Check = "coverage"
	checkStrip        Check = "dry-run-strip"
	checkWatch        Check = "watch-versions"
)

// Status is how a check came out.
type Status string

// The statuses. Only Failed makes doctor exit non-zero.
const (
	OK         Status = "ok"
	Warning    Status = "warning"
	Failed     Status = "failed"
	NotChecked Status = "not checked"
)

// Result is the outcome of one check.
type Result struct {
	Check  Check  `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Columns are the headings of Result.Cells.
var Columns = []string{"check", "status", "detail"}

// Cells implements output.Row.
func (r Result) Cells() []string {
	if r.Fix != "" {
		r.Detail += ". Fix: " + r.Fix
	}
	return []string{string(r.Check), string(r.Status), r.Detail}
}

// Options say what to check.
type Options struct {
	// Installation picks one of several.
	Installation string
	// Config, if set, is checked as a preflight in place of what is installed.
	Config *config.Config
	// Namespace limits the objects that are counted and tried. It is empty for all.
	Namespace string
	// ProbeNamespace, if set, is where the watch probe may write a ConfigMap.
	ProbeNamespace string
}

type doctor struct {
	*cluster.Cluster
	Options
	installed *cluster.Installation // nil in a preflight
	results   []Result
}

// Run runs every check that applies.
func Run(ctx context.Context, c *cluster.Cluster, o Options) []Result {
	d := &doctor{Cluster: c, Options: o}
	d.version()
	if d.installation(ctx) {
		if d.installed != nil {
			d.registration(ctx)
		} else {
			d.certManagerPresent(ctx)
		}
		d.releasers(ctx)
		d.rules(ctx)
	}
	if o.ProbeNamespace != "" {
		d.probeWatch(ctx)
	}
	return d.results
}

func (d *doctor) report(check Check, status Status, detail, fix string) {
	d.results = append(d.results, Result{check, status, detail, fix})
}

// stopped reports an error that kept a check from its verdict. Lacking a permission is no failure.
func (d *doctor) stopped(check Check, err error, fix string) bool {
	switch {
	case err == nil:
		return false
	case apierrors.IsForbidden(err) && !fromWebhook(err):
		d.report(check, NotChecked, err.Error(), "")
	default:
		d.report(check, Failed, firstLine(err), fix)
	}
	return true
}

func fromWebhook(err error) bool { return strings.Contains(err.Error(), "admission webhook") }

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.TrimSuffix(line, ".")
}

const reinstall = "run helm upgrade with the release's values, to put back what the chart renders (Helm 4 may need --force-conflicts)"

func (d *doctor) version() {
	switch v, err := version.ParseGeneric(d.Version.GitVersion); {
	case err != nil:
		d.report(checkVersion, NotChecked, err.Error(), "")
	case v.LessThan(version.MajorMinor(1, 30)):
		d.report(checkVersion, Failed, d.Version.GitVersion+" is too old", "upgrade to Kubernetes 1.30 or later")
	default:
		d.report(checkVersion, OK, d.Version.GitVersion, "")
	}
}

// installation settles which rules to check, and reports whether they are known.
func (d *doctor) installation(ctx context.Context) bool {
	if d.Options.Config != nil {
		d.report(checkInstallation, NotChecked, "running as a preflight of the given config", "")
		return true
	}
	var err error
	d.installed, err = d.Cluster.Installation(ctx, d.Options.Installation)
	if errors.Is(err, cluster.ErrNotInstalled) {
		d.report(checkInstallation, Warning, "not installed; running as a preflight of the default rules", "")
		d.Options.Config, err = config.Load("")
		return !d.stopped(checkInstallation, err, "")
	}
	if d.stopped(checkInstallation, err, "name an installation that exists, or "+reinstall) {
		for _, check := range []Check{checkEntries, checkCABundle, checkCertificate, checkReleasers, checkCoverage, checkStrip} {
			d.report(check, NotChecked, "the installed rules are unknown", "")
		}
		return false
	}
	d.Options.Config = d.installed.Config
	d.report(checkInstallation, OK, fmt.Sprintf("%s, with %d rules", d.installed.Key, len(d.installed.Config.Rules)), "")
	return true
}

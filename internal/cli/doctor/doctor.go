// Package doctor checks an installation, or a cluster that is about to get one. The files read*.go make every request, and
// return plain facts. The others conclude from those, and touch no client. It writes nothing, unless it is asked to probe watches.
package doctor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/shell"
)

// Check names a check. Each has a row in docs/commands.md.
type Check string

const (
	checkVersion      Check = "kubernetes-version"
	checkInstallation Check = "installation"
	checkEntries      Check = "webhook-entries"
	checkReplicas     Check = "replicas"
	checkCABundle     Check = "ca-bundle"
	checkCertificate  Check = "cert-manager"
	checkReachable    Check = "reachable"
	checkProviders    Check = "providers"
	checkMove         Check = "clusterctl-move"
	checkReleasers    Check = "releasers"
	checkControllers  Check = "controllers"
	checkGate         Check = "topology-gate"
	checkCoverage     Check = "coverage"
	checkOrder        Check = "deletion-order"
	checkProtection   Check = "protection"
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
	Check  Check  `json:"check"`  // Its name, as on the commands page.
	Status Status `json:"status"` // One of ok, warning, failed and not checked.
	Detail string `json:"detail"` // What was found.
	// Fix makes the check pass. Every failure has one. A warning has none if doctor cannot know the remedy.
	Fix string `json:"fix,omitempty"`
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
	shell.Shell
}

// doctor turns facts into results.
type doctor struct {
	facts
	Options
	results []Result
}

// Run runs every check that applies.
func Run(ctx context.Context, c *kube.Cluster, o Options) []Result {
	return conclude(read(ctx, c, o), o)
}

// conclude runs the checks in order, so that a later one can repeat the fix of an earlier one.
func conclude(f facts, o Options) []Result {
	d := &doctor{facts: f, Options: o}
	d.version()
	d.installation()
	if d.config != nil {
		d.service()
		d.providers()
		d.releasers()
		d.controllers()
		d.rules()
		d.deletionOrder()
		d.protectedClusters()
	}
	if d.watch != nil {
		d.watchVersions()
	}
	return d.results
}

// service checks the webhooks, and what the API server needs in order to call them.
func (d *doctor) service() {
	if d.installed == nil {
		d.certManagerPresent()
		return
	}
	d.webhookEntries()
	d.replicas()
	d.caBundle()
	d.certManager()
	d.reachable()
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
	case isTransient(err) && !fromWebhook(err):
		d.report(check, Failed, firstLine(err), fixTryAgain())
	default:
		d.report(check, Failed, firstLine(err), fix)
	}
	return true
}

// fixOf returns the first fix that one of the given checks has printed. Their failures cause later checks to fail too.
func (d *doctor) fixOf(checks ...Check) string {
	for _, r := range d.results {
		if r.Fix != "" && slices.Contains(checks, r.Check) {
			return r.Fix
		}
	}
	return ""
}

func fromWebhook(err error) bool {
	return strings.Contains(err.Error(), "admission webhook") || strings.Contains(err.Error(), "failed calling webhook")
}

// isTransient reports whether the API server failed to answer, which says nothing about the installation.
func isTransient(err error) bool {
	_, network := errors.AsType[net.Error](err)
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return network || ok && status.ErrStatus.Code >= http.StatusTooManyRequests
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.TrimSuffix(line, ".")
}

func (d *doctor) version() {
	switch v, err := version.ParseGeneric(d.kubernetes); {
	case err != nil:
		d.report(checkVersion, NotChecked, err.Error(), "")
	case v.LessThan(version.MajorMinor(1, 30)):
		d.report(checkVersion, Failed, d.kubernetes+" is too old", fixVersion())
	default:
		d.report(checkVersion, OK, d.kubernetes, "")
	}
}

package doctor

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/config"
)

// installation settles which config to check, and reports whether it is known.
func (d *doctor) installation(ctx context.Context) bool {
	var err error
	if d.config = d.Options.Config; d.config != nil {
		d.report(checkInstallation, NotChecked, "running as a preflight of the given config", "")
	} else if d.installed, err = d.Cluster.Installation(ctx, d.Options.Installation); err == nil {
		d.config = d.installed.Config
		d.report(checkInstallation, OK, fmt.Sprintf("%s, with %d rules", d.installed.Key, len(d.config.Rules)), "")
	} else if errors.Is(err, cluster.ErrNotInstalled) {
		d.report(checkInstallation, Warning, "not installed; running as a preflight of the default rules", "")
		d.config, err = config.Load("")
	}
	if err != nil {
		d.stopped(checkInstallation, err, d.installationFix(ctx, err))
		for _, check := range []Check{checkEntries, checkCABundle, checkCertificate, checkReachable, checkProviders, checkMove, checkReleasers, checkCoverage, checkStrip} {
			d.report(check, NotChecked, "the installed rules are unknown", "")
		}
		return false
	}
	if d.config.Skipped != "" {
		d.report(checkInstallation, Warning, d.config.Skipped, "")
	}
	return true
}

func (d *doctor) installationFix(ctx context.Context, err error) string {
	choice, wrongName := errors.AsType[cluster.ChoiceError](err)
	moved, wrongNamespace := errors.AsType[cluster.MovedError](err)
	switch {
	case wrongNamespace:
		return fixRenderNamespace(moved.Applied)
	case wrongName && len(choice.Names) > 0:
		return fixChoose(choice.Names)
	case wrongName:
		return d.fixSwitchOn()
	case d.installed == nil:
		return fixTryAgain()
	case apierrors.IsNotFound(d.Get(ctx, client.ObjectKey{Name: d.installed.Key.Namespace}, &corev1.Namespace{})):
		return d.fixFinishUninstall()
	default:
		return d.fixReapply()
	}
}

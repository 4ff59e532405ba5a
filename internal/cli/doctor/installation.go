package doctor

import (
	"errors"
	"fmt"

	"github.com/topology-guard/topology-guard/internal/kube"
)

// installation says which config is checked.
func (d *doctor) installation() {
	switch {
	case d.stopped(checkInstallation, d.installErr, d.installationFix()):
		for _, check := range []Check{
			checkEntries, checkCABundle, checkCertificate, checkReachable, checkProviders, checkMove, checkReleasers, checkCoverage, checkStrip,
		} {
			d.report(check, NotChecked, "the installed rules are unknown", "")
		}
		return
	case d.Config != nil:
		d.report(checkInstallation, NotChecked, "running as a preflight of the given config", "")
	case d.installed == nil:
		d.report(checkInstallation, Warning, "not installed; running as a preflight of the default rules", "")
	default:
		d.report(checkInstallation, OK, fmt.Sprintf("%s, with %d rules", d.installed.Key, len(d.config.Rules)), "")
	}
	if d.config.Skipped != "" {
		d.report(checkInstallation, Warning, d.config.Skipped, "")
	}
}

func (d *doctor) installationFix() string {
	choice, wrongName := errors.AsType[kube.ChoiceError](d.installErr)
	moved, wrongNamespace := errors.AsType[kube.MovedError](d.installErr)
	switch {
	case wrongNamespace:
		return fixRenderNamespace(moved.Applied)
	case wrongName && len(choice.Names) > 0:
		return fixChoose(choice.Names)
	case wrongName, d.switchedOff != nil:
		return d.fixSwitchOn()
	case d.installed == nil:
		return fixTryAgain()
	case d.namespaceGone:
		return d.fixFinishUninstall()
	default:
		return d.fixReapply()
	}
}

package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/shell"
)

// controllers names each provider's manager that the webhooks would take for a tool. Such a manager could neither remove its
// finalizers, nor delete what stands for its machines.
func (d *doctor) controllers() {
	var mistaken []string
	isComplete := d.managers.err == nil
	for _, user := range slices.Sorted(maps.Keys(d.tools)) {
		isTool := d.tools[user]
		if isTool.err != nil {
			isComplete = false
			d.stopped(checkControllers, fmt.Errorf("whether %s would be taken for a tool: %w", user, isTool.err), fixTryAgain())
		} else if isTool.value {
			mistaken = append(mistaken, user)
		}
	}
	switch {
	case len(mistaken) > 0:
		problem := "these managers may delete anything of Cluster API, as a GitOps tool may, and are not in controllers, " +
			"so their deletions will wait: " + strings.Join(mistaken, ", ")
		setting := shell.Setting{Key: "controllers", List: slices.Concat(d.config.Controllers, mistaken)}
		d.report(checkControllers, d.severityForTools(), problem, d.fixValues(setting))
	case isComplete && len(d.managers.value) > 0:
		d.report(checkControllers, OK, "no provider's manager would be taken for a tool", "")
	}
}

// severityForTools is a failure if a tool is refused anything.
func (d *doctor) severityForTools() Status {
	if d.config.DeletionOrder.Mode == deletes.Deny {
		return Failed
	}
	return severity(d.config.Rules)
}

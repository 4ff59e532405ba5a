// Package shell writes the commands that we print for people to paste. They reach the cluster that we are looking at.
package shell

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/text"
)

// Shell holds the flags with which each program reaches that cluster.
type Shell struct{ KubectlFlags, HelmFlags, OwnFlags []string }

// Kubectl returns a command line of kubectl.
func (s Shell) Kubectl(args ...string) string {
	return text.Command(slices.Concat([]string{"kubectl"}, s.KubectlFlags, args)...)
}

// Helm returns a command line of Helm.
func (s Shell) Helm(args ...string) string {
	return text.Command(slices.Concat([]string{"helm"}, s.HelmFlags, args)...)
}

// Own returns a command line of topology-guard.
func (s Shell) Own(args ...string) string {
	return text.Command(slices.Concat([]string{"topology-guard"}, args, s.OwnFlags)...)
}

// SwitchOff returns the command that deletes an installation's webhook configurations.
func (s Shell) SwitchOff(name string) string {
	return s.Kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", name, "--ignore-not-found")
}

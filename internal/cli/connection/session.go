package connection

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Session is a connection, and the rules that are in force there.
type Session struct {
	*kube.Cluster
	shell.Shell
	// Namespace comes from -n or the context. It is empty with -A.
	Namespace string
	// Rules come from --config, or else from the installation, or else are the defaults.
	Rules     *config.Config
	RulesText config.Text
	// Installed is the installation that Rules come from, or nil.
	Installed *kube.Installation
	// RulesErr says why the rules of an installation that may be there were not read.
	RulesErr error
	// Note tells the user something, apart from the result.
	Note func(format string, args ...any)
}

// Note tells the user something, apart from the result.
func (c *Flags) Note(format string, args ...any) {
	c.cmd.PrintErrln("note:", text.Safe(fmt.Sprintf(format, args...)))
}

// Open connects. The commands are needed most when things are broken, so it does without the installed rules if it must.
func (c *Flags) Open() (s *Session, err error) {
	s = &Session{Shell: c.Shell(), Note: c.Note}
	if s.Cluster, s.Namespace, err = c.Connect(); err != nil {
		return nil, err
	}
	if c.AllNamespaces {
		s.Namespace = ""
	}
	if c.ConfigFile != "" {
		s.RulesText, s.Rules, err = config.Lenient.LoadText(c.ConfigFile)
	} else {
		err = c.installedRules(s)
	}
	if err == nil && s.Rules.Skipped != "" {
		s.Note("%s", s.Rules.Skipped)
	}
	return s, err
}

func (c *Flags) installedRules(s *Session) error {
	installed, err := s.Installation(c.cmd.Context(), c.Installation)
	_, mustChoose := errors.AsType[kube.ChoiceError](err)
	switch {
	case err == nil:
		s.Installed, s.Rules, s.RulesText = installed, installed.Config, installed.Text
		return nil
	case mustChoose, apierrors.IsUnauthorized(err):
		return err
	case errors.Is(err, kube.ErrNotInstalled):
	case installed != nil && apierrors.IsNotFound(err):
		s.Note("the ConfigMap %s is gone, but topology-guard's webhooks remain, and may still refuse writes. "+
			"Going on with the default rules. To finish the uninstall, run: %s", installed.Key, s.SwitchOff(installed.Validating.Name))
	default:
		s.RulesErr = err
	}
	s.Rules, err = config.Load("")
	return err
}

//go:build upgrade

// Package upgrade tests installs, upgrades and rollbacks beside the real cert-manager, and what was released before.
package upgrade

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/suite"
)

// pause keeps several streams at once from taking the whole machine.
const pause = 100 * time.Millisecond

var ctx = context.Background()

func TestMain(m *testing.M) {
	suite.Main(m, func() error {
		if err := errors.Join(suite.Shared.CreateManagerAccount(), suite.Shared.InstallAcme()); err != nil {
			return err
		}
		_, err := suite.Shared.StartCertManager()
		return err
	})
}

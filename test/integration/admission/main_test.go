// Package admission tests what the guard decides, through the chart's entries.
package admission

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	suite.Main(m, func() error { return suite.Shared.InstallAcme() })
}

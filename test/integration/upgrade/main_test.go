// Package upgrade tests installs, upgrades and rollbacks, and what was released before.
package upgrade

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) { suite.Main(m) }

// Package chart tests what the chart makes of its values.
package chart

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) { suite.Main(m, func() error { return suite.Shared.InstallAcme() }) }

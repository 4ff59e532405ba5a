//go:build bench

// Package bench measures the service, for make bench.
package bench

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) {
	suite.MainAtFullSpeed(m)
}

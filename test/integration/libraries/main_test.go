// Package libraries tests the tracker and monotonic watches.
package libraries

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) { suite.Main(m) }

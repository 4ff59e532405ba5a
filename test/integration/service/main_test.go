// Package service tests the running service: its server, backfill and the companion, and what they do under faults.
package service

import (
	"context"
	"testing"

	"github.com/topology-guard/topology-guard/test/suite"
)

var ctx = context.Background()

func TestMain(m *testing.M) { suite.Main(m) }

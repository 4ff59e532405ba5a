package ordering

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSlowReadsPutDeletesOffForAMinuteOfEachRun(t *testing.T) {
	var reads slowness
	start := time.Now()
	for _, read := range []struct {
		at       time.Duration
		isPutOff bool
	}{
		{0, true}, {41 * time.Second, true},
		{82 * time.Second, false}, {164 * time.Second, false}, // A client that doubles its wait gets through.
		{10 * time.Minute, true}, // This is another run.
		{11 * time.Minute, false},
	} {
		require.Equal(t, read.isPutOff, reads.note(start.Add(read.at)), "at %s", read.at)
	}
}

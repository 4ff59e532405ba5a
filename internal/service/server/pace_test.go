package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAConnectionIsKeptOnlyWhileCallsComeThick(t *testing.T) {
	p, now := &pace{}, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	kept := func(calls int, every time.Duration) (count int) {
		for range calls {
			now = now.Add(every)
			if p.keeps(now) {
				count++
			}
		}
		return count
	}
	require.Zero(t, kept(1000, 25*time.Millisecond), "forty a second")
	require.Zero(t, kept(1, time.Minute))
	require.Equal(t, 851, kept(1000, time.Millisecond), "a burst")
	require.Zero(t, kept(1, thickWithin), "the first call after it")
	p.drain()
	require.Zero(t, kept(1000, time.Millisecond))
}

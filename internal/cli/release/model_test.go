package release_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/world"
)

// trouble is what makes a controller's tries fail.
type trouble string

const (
	healthy   trouble = ""
	throttled trouble = "failed to get a token: 429 Too Many Requests"
)

// controller deletes the machine m0, in simulated time.
type controller struct {
	*run
	world.Dice
	trouble trouble
	// It writes to some of these. It never clears a condition.
	hasLog, hasEvents, hasCondition bool
	ignoresAnnotations              bool

	backOff time.Duration
	// It tries next at nextTry. Until busyUntil it is in a long call, or restarting.
	nextTry, busyUntil            time.Duration
	isAsked, isDown, hasSucceeded bool
	// passesAt is when a lock-out or a blip ends, or someone mends the trouble.
	passesAt time.Duration
	// siblingSays is what another machine of the Cluster keeps failing with.
	siblingSays string
}

func newController(t *testing.T, seed uint64, options release.Options) *controller {
	c := &controller{run: newRun(world.New(t, 1), options), Dice: world.Dice{Rand: rand.New(rand.NewPCG(seed, 27))}}
	c.DeleteCluster(0)
	c.hasLog, c.hasEvents, c.hasCondition = c.IntN(4) > 0, c.IntN(2) == 0, c.IntN(2) == 0
	c.ignoresAnnotations = c.IntN(5) == 0
	c.answer = func() { c.isAsked = !c.ignoresAnnotations; c.step() }
	c.tick = func() {
		if c.Elapsed == c.passesAt {
			c.suffer(healthy, false)
		}
		c.step()
		c.mislead()
	}
	c.AddMachine("sibling")
	c.siblingSays = world.Pick(c.Dice, "", world.KeysRefused, `failed to get bootstrap data: Secret "prod-keys-md-0-x" not found`)
	if c.IntN(2) == 0 {
		c.Hidden = []string{"Secret"}
	}
	return c
}

func (c *controller) suffer(next trouble, changesSecret bool) {
	keys := c.All("Secret/prod-keys")
	switch {
	case next == world.KeysMissing:
		c.Remove("Secret/prod-keys")
	case len(keys) == 0:
		c.Add("Secret/prod-keys").Meta.Namespace = "acme-system"
		c.Get("Secret/prod-keys").Meta.ResourceVersion = fmt.Sprint(c.Int())
	case changesSecret:
		keys[0].Meta.ResourceVersion = fmt.Sprint(c.Int())
	}
	c.trouble = next
}

func (c *controller) mislead() {
	c.Events = slices.DeleteFunc(c.Events, func(e snapshot.Event) bool { return e.Object == "AcmeMachine/sibling" })
	if c.siblingSays != "" {
		c.Event("AcmeMachine/sibling", c.siblingSays, -c.Elapsed)
	}
}

func (c *controller) step() {
	if c.Elapsed < c.busyUntil || c.hasSucceeded {
		return
	}
	if c.isDown {
		c.isDown, c.isAsked, c.backOff, c.Log = false, true, 0, nil
		c.Managers["acme"].Ready = true
	}
	c.Renewed["acme"] = world.Now.Add(c.Elapsed)
	if c.isAsked || c.Elapsed >= c.nextTry {
		c.isAsked = false
		c.try()
	}
}

func (c *controller) try() {
	at, words := world.Now.Add(c.Elapsed), string(c.trouble)
	if c.trouble == healthy { // The machine then takes long to go.
		c.hasSucceeded = true
		if c.hasLog && c.IntN(2) == 0 {
			c.Works("AcmeMachine/m0", "terminating the instance")
		}
		return
	}
	c.backOff = min(max(2*c.backOff, time.Second), 17*time.Minute)
	c.nextTry = c.Elapsed + c.backOff
	if c.hasLog {
		c.Log = nil
		c.Logs("AcmeMachine/m0", words)
		c.Log[0].Last = at
	}
	if c.hasEvents {
		c.Events = slices.DeleteFunc(c.Events, func(e snapshot.Event) bool { return e.Object == "AcmeCluster/prod" && e.Message == words })
		c.Event("AcmeCluster/prod", words, -c.Elapsed)
	}
	if cluster := c.Get("AcmeCluster/prod"); c.hasCondition && cluster.Conditions == nil {
		cluster.Says("CredentialsReady=False", "Failed", words, -c.Elapsed)
	}
}

// live lets a few things happen to it, each followed by some time.
func (c *controller) live() {
	c.suffer(world.Pick[trouble](c.Dice, world.KeysMissing, world.KeysRefused, world.KeysRefused, throttled), false)
	for spells := 1 + c.IntN(4); spells > 0; spells-- {
		for end := c.Elapsed + c.Age()%(4*time.Hour); c.Elapsed < end; {
			c.step()
			if next := max(c.Elapsed+time.Second, c.nextTry, c.busyUntil); next < end && !c.hasSucceeded {
				c.Elapsed = next
			} else {
				c.Elapsed = end
			}
		}
		c.step()
		switch c.IntN(6) {
		case 0:
			c.busyUntil = c.Elapsed + c.Age()
		case 1:
			c.Stop("acme", -c.Elapsed) // For maintenance.
			c.Elapsed += world.Pick(c.Dice, 0, time.Hour)
			c.isDown, c.busyUntil = true, c.Elapsed+world.Pick(c.Dice, time.Second, time.Minute, 9*time.Minute)
			return
		case 2, 3:
			if !c.hasSucceeded {
				c.suffer(world.Pick[trouble](c.Dice, healthy, healthy, healthy, world.KeysRefused, world.Quota), c.IntN(2) == 0)
			}
		}
	}
}

const controllerSeeds = 400

// orphansOf counts the seeds in which a run releases the machine, and returns those in which its controller gets on within ten minutes.
func orphansOf(t *testing.T, options release.Options) (released int, wrong []uint64) {
	for seed := range controllerSeeds * *world.Effort {
		c := newController(t, seed, options)
		c.live()
		c.mislead()
		start := c.Elapsed
		if c.IntN(2) == 0 {
			c.passesAt = start + time.Duration(1+c.IntN(600))*time.Second
		}
		if len(c.due()) == 0 {
			continue
		}
		released++
		if c.pass(start + world.Settle - c.Elapsed); c.hasSucceeded {
			wrong = append(wrong, seed)
		}
	}
	return released, wrong
}

func TestNothingIsReleasedWhoseNextTryWouldHaveWorked(t *testing.T) {
	t.Parallel()
	released, wrong := orphansOf(t, world.ByDefault)
	require.Empty(t, wrong)
	require.Greater(t, released, controllerSeeds/20)
}

func TestAWatchOfFifteenSecondsWouldOrphanMachines(t *testing.T) {
	t.Parallel()
	_, wrong := orphansOf(t, release.Options{Options: world.ByDefault.Options, Settle: 15 * time.Second})
	require.NotEmpty(t, wrong)
}

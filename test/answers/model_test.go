package answers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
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
	dice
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
	c := &controller{run: newRun(newWorld(t, 1), options), dice: dice{rand.New(rand.NewPCG(seed, 27))}}
	c.deleteCluster(0)
	c.hasLog, c.hasEvents, c.hasCondition = c.IntN(4) > 0, c.IntN(2) == 0, c.IntN(2) == 0
	c.ignoresAnnotations = c.IntN(5) == 0
	c.answer = func() { c.isAsked = !c.ignoresAnnotations; c.step() }
	c.tick = func() {
		if c.elapsed == c.passesAt {
			c.suffer(healthy, false)
		}
		c.step()
		c.mislead()
	}
	c.addMachine("sibling")
	c.siblingSays = pick(c.dice, "", keysRefused, `failed to get bootstrap data: Secret "prod-keys-md-0-x" not found`)
	if c.IntN(2) == 0 {
		c.hidden = []string{"Secret"}
	}
	return c
}

func (c *controller) suffer(next trouble, changesSecret bool) {
	keys := c.all("Secret/prod-keys")
	switch {
	case next == keysMissing:
		c.remove("Secret/prod-keys")
	case len(keys) == 0:
		c.add("Secret/prod-keys").meta.Namespace = "acme-system"
		c.get("Secret/prod-keys").meta.ResourceVersion = fmt.Sprint(c.Int())
	case changesSecret:
		keys[0].meta.ResourceVersion = fmt.Sprint(c.Int())
	}
	c.trouble = next
}

func (c *controller) mislead() {
	c.events = slices.DeleteFunc(c.events, func(e snapshot.Event) bool { return e.Object == "AcmeMachine/sibling" })
	if c.siblingSays != "" {
		c.event("AcmeMachine/sibling", c.siblingSays, -c.elapsed)
	}
}

func (c *controller) step() {
	if c.elapsed < c.busyUntil || c.hasSucceeded {
		return
	}
	if c.isDown {
		c.isDown, c.isAsked, c.backOff, c.log = false, true, 0, nil
		c.managers["acme"].Ready = true
	}
	c.renewed["acme"] = now.Add(c.elapsed)
	if c.isAsked || c.elapsed >= c.nextTry {
		c.isAsked = false
		c.try()
	}
}

func (c *controller) try() {
	at, words := now.Add(c.elapsed), string(c.trouble)
	if c.trouble == healthy { // The machine then takes long to go.
		c.hasSucceeded = true
		if c.hasLog && c.IntN(2) == 0 {
			c.works("AcmeMachine/m0", "terminating the instance")
		}
		return
	}
	c.backOff = min(max(2*c.backOff, time.Second), 17*time.Minute)
	c.nextTry = c.elapsed + c.backOff
	if c.hasLog {
		c.log = nil
		c.logs("AcmeMachine/m0", words)
		c.log[0].Last = at
	}
	if c.hasEvents {
		c.events = slices.DeleteFunc(c.events, func(e snapshot.Event) bool { return e.Object == "AcmeCluster/prod" && e.Message == words })
		c.event("AcmeCluster/prod", words, -c.elapsed)
	}
	if cluster := c.get("AcmeCluster/prod"); c.hasCondition && cluster.conditions == nil {
		cluster.says("CredentialsReady=False", "Failed", words, -c.elapsed)
	}
}

// live lets a few things happen to it, each followed by some time.
func (c *controller) live() {
	c.suffer(pick[trouble](c.dice, keysMissing, keysRefused, keysRefused, throttled), false)
	for spells := 1 + c.IntN(4); spells > 0; spells-- {
		for end := c.elapsed + c.age()%(4*time.Hour); c.elapsed < end; {
			c.step()
			if next := max(c.elapsed+time.Second, c.nextTry, c.busyUntil); next < end && !c.hasSucceeded {
				c.elapsed = next
			} else {
				c.elapsed = end
			}
		}
		c.step()
		switch c.IntN(6) {
		case 0:
			c.busyUntil = c.elapsed + c.age()
		case 1:
			c.stop("acme", -c.elapsed) // For maintenance.
			c.elapsed += pick(c.dice, 0, time.Hour)
			c.isDown, c.busyUntil = true, c.elapsed+pick(c.dice, time.Second, time.Minute, 9*time.Minute)
			return
		case 2, 3:
			if !c.hasSucceeded {
				c.suffer(pick[trouble](c.dice, healthy, healthy, healthy, keysRefused, quota), c.IntN(2) == 0)
			}
		}
	}
}

const controllerSeeds = 400

// orphansOf counts the seeds in which a run releases the machine, and returns those in which its controller gets on within ten minutes.
func orphansOf(t *testing.T, options release.Options) (released int, wrong []uint64) {
	for seed := range controllerSeeds * *effort {
		c := newController(t, seed, options)
		c.live()
		c.mislead()
		start := c.elapsed
		if c.IntN(2) == 0 {
			c.passesAt = start + time.Duration(1+c.IntN(600))*time.Second
		}
		if len(c.due()) == 0 {
			continue
		}
		released++
		if c.pass(start + settle - c.elapsed); c.hasSucceeded {
			wrong = append(wrong, seed)
		}
	}
	return released, wrong
}

func TestNothingIsReleasedWhoseNextTryWouldHaveWorked(t *testing.T) {
	t.Parallel()
	released, wrong := orphansOf(t, byDefault)
	require.Empty(t, wrong)
	require.Greater(t, released, controllerSeeds/20)
}

func TestAWatchOfFifteenSecondsWouldOrphanMachines(t *testing.T) {
	t.Parallel()
	_, wrong := orphansOf(t, release.Options{Options: byDefault.Options, Settle: 15 * time.Second})
	require.NotEmpty(t, wrong)
}

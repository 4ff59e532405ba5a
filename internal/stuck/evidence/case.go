// Package evidence gathers from a snapshot all that is known of one blocker. It draws no conclusion about the cause, and touches no
// client and no clock.
package evidence

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Patience is how long a deletion is given.
type Patience struct {
	// Stuck is when it is called stuck, and Slow when it is called so though its controller says that it is under way.
	Stuck, Slow time.Duration
	// GivesUp says that the user has set the time, and so made it a ground.
	GivesUp bool
}

// DefaultPatience outlasts the healthy deletion of a managed cluster or a bare-metal host, which can take 50 minutes.
var DefaultPatience = Patience{Stuck: 10 * time.Minute, Slow: 2 * time.Hour}

// StuckAfter is the patience of a user who has passed that flag.
func StuckAfter(limit time.Duration) Patience {
	return Patience{Stuck: limit, Slow: limit, GivesUp: true}
}

// Options are all that a Case takes beside its snapshot.
type Options struct {
	Patience Patience
	// Shell writes the commands.
	Shell shell.Shell
	// FirstSeen has the time at which an earlier reading saw an object become a blocker.
	FirstSeen map[types.UID]time.Time
}

// Case is a snapshot with its reports sorted by whom they are about. It remembers answers, so it is not for concurrent use.
type Case struct {
	*graph.Graph
	Options
	Rules *config.Config

	hidden []graph.Unread
	// unreadOwn are the kinds of Cluster API and its providers that could not be read, and unreadOthers those of other operators.
	unreadOwn, unreadOthers []snapshot.Kind
	// moving has the Clusters of which clusterctl move has marked an object.
	moving sets.Set[capi.Reference]
	// hosts has those with a machine among the Nodes.
	hosts sets.Set[capi.Reference]

	events map[types.UID][]snapshot.Event
	// refusedDeletes are our own Events on the deletes that we have refused.
	refusedDeletes []snapshot.Event
	lines          map[capi.Reference][]Report
	reports        map[*graph.Object][]Report
	logins         map[loginKey]loginReports
	absences       map[absenceKey]*Report
	trials         trials
}

// New fails only if the snapshot's rules cannot be read.
func New(s *snapshot.Snapshot, options Options) (*Case, error) {
	rules, err := rulesOf(s)
	if err != nil {
		return nil, fmt.Errorf("the rules in the snapshot: %w", err)
	}
	c := &Case{Graph: graph.New(s), Options: options, Rules: rules, moving: sets.New[capi.Reference]()}
	c.hidden = c.Hidden()
	c.unreadOwn = c.UnreadKinds(capi.Own)
	c.unreadOthers = slices.Concat(c.UnreadKinds(capi.Asked), c.UnreadKinds(capi.Other))
	c.hosts = sets.New[capi.Reference]()
	nodes := sets.New(s.Nodes.OrEmpty()...)
	for _, o := range c.Objects {
		if o.Cluster != "" && nodes.HasAny(o.ProviderIDs...) {
			c.hosts.Insert(o.ClusterReference())
		}
		if o.Cluster != "" && o.Has(capi.MoveAnnotation) {
			c.moving.Insert(o.ClusterReference())
		}
	}
	c.sortReports()
	c.sortLogins()
	c.sortTrials()
	return c, nil
}

var defaultRules = sync.OnceValues(func() (*config.Config, error) { return config.Load("") })

// rulesOf returns the default rules if the snapshot has none.
func rulesOf(s *snapshot.Snapshot) (*config.Config, error) {
	written := s.Guard.OrEmpty().Config
	if written.File == "" {
		return defaultRules()
	}
	return config.Lenient.ParseText(written)
}

// Package replay runs a scenario in the simulator, repeats the user's writes on a real cluster, and compares the two
// each time the simulator settled. It compares objects, the reasons of Events, CSI calls, and the driver's
// volumes, attachments, mounts and snapshots.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

// Config holds the real control plane, and says where to print differences.
type Config struct {
	Plane    *plane.Plane
	Sidecars plane.Sidecars
	Kubelet  plane.Kubelet
	Out      io.Writer
}

const (
	// resync is the real binder's period and the real sidecars' longest backoff. It decides when a cluster settles, but
	// not in what state.
	resync = 3 * time.Second
	// quietPeriod is how long a real cluster that agrees with the simulator must stay unchanged.
	quietPeriod = resync + 500*time.Millisecond
	// longQuietPeriod is how long one that disagrees must stay unchanged, because it may only be slow.
	longQuietPeriod = 20 * time.Second
	// takeover is added to the wait after a crash. A standby polls up to 11 s apart. It may need one poll to see the
	// last renewal, and another after the Lease's 15 s are over.
	takeover = 37 * time.Second
)

// outcome is the comparison at the end of one round.
type outcome struct {
	place       string
	differences []compare.Difference
}

// replay repeats a plan's rounds on the real cluster, up to the first unexplained difference.
func (c *realCluster) replay(plan *plan, tally *compare.Tally) (outcomes []outcome, err error) {
	var history []string
	wait := longQuietPeriod
	for _, round := range plan.rounds {
		c.seen.Lock()
		maps.Copy(c.placed, round.placed)
		c.seen.Unlock()
		if err := c.provide(round.added); err != nil {
			return nil, err
		}
		for _, w := range round.writes {
			history = append(history, w.summary)
			if w.process != "" {
				wait = longQuietPeriod + takeover
				if err := c.switchProcess(w); err != nil {
					return nil, err
				}
			} else if w.node != "" {
				if err := errors.Join(c.addNodes(w.node), c.group.Ready()); err != nil {
					return nil, err
				}
			} else if err := c.send(w); err != nil {
				refusal := compare.Difference{Path: w.summary, Real: err.Error(), Simulated: "accepted"}
				return append(outcomes, outcome{plan.name, []compare.Difference{refusal}}), context.Cause(c.Context())
			}
		}
		place := plan.name + ", after " + strings.Join(history, ", ")
		agrees := func(facts compare.Facts) bool {
			return len(tally.Unexplained(place, compare.Differences(facts, round.facts))) == 0
		}
		facts, err := c.settle(plan.marker, wait, agrees)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, outcome{place, compare.Differences(facts, round.facts)})
		if !agrees(facts) {
			break
		}
	}
	return outcomes, nil
}

func (c *realCluster) switchProcess(w write) error {
	replica := c.replicas[w.process]
	switch {
	case replica == nil:
		return fmt.Errorf("the real cluster has no process %s", w.process)
	case w.method == "crash":
		return replica.Crash()
	}
	return replica.Start()
}

// cached matches the kinds that controllers read from an informer, and do not soon look at again if they miss an
// object. A pause after writing one lets the informers catch up.
var cached = regexp.MustCompile(`/(storageclasses|csidrivers|namespaces|persistentvolumes|volumesnapshotclasses|volumeattributesclasses)$`)

func (c *realCluster) send(w write) error {
	c.seen.Lock()
	path, body := c.seen.local(w.path), c.seen.local(w.body)
	c.seen.Unlock()
	contentType := runtime.ContentTypeJSON
	if w.method == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	err := c.Client.Discovery().RESTClient().Verb(w.method).AbsPath(path).SetHeader("Content-Type", contentType).
		Body([]byte(body)).Do(c.Context()).Error()
	if cached.MatchString(path) {
		time.Sleep(200 * time.Millisecond)
	}
	return err
}

// settle waits until the facts stop changing.
func (c *realCluster) settle(marker string, wait time.Duration, agrees func(compare.Facts) bool) (compare.Facts, error) {
	const limit = 5 * time.Minute
	var last compare.Facts
	for start, changed := time.Now(), time.Now(); time.Since(start) < limit; {
		select {
		case <-c.Context().Done():
			return nil, context.Cause(c.Context())
		case <-time.After(250 * time.Millisecond):
		}
		if facts := c.facts(marker); !maps.Equal(facts, last) {
			last, changed = facts, time.Now()
		}
		if still := time.Since(changed); still >= wait || still >= quietPeriod && agrees(last) {
			return last, nil
		}
	}
	return nil, fmt.Errorf("the real cluster was still changing after %v", limit)
}

// count adds outcomes to a tally, and prints the differences.
func (config Config) count(tally *compare.Tally, outcomes []outcome) {
	for _, o := range outcomes {
		_, _ = io.WriteString(config.Out, tally.Count(o.place, o.differences))
	}
}

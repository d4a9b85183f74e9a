// Package replay runs a scenario in the simulator, repeats the user's writes on a real cluster,
// and compares the two wherever the simulator came to rest: objects, Event reasons, Controller
// service calls, and the driver's volumes, attachments and snapshots.
package replay

import (
	"context"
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

// Config is the real side, and where to print differences.
type Config struct {
	Plane    *plane.Plane
	Sidecars plane.Sidecars
	Out      io.Writer
}

const (
	// resync is the real binder's period and the real sidecars' longest backoff. It decides
	// when a cluster comes to rest, but not in what state.
	resync = 3 * time.Second
	// quiet is how long a real cluster that agrees must stay unchanged.
	quiet = resync + 500*time.Millisecond
	// patience is how long one that disagrees must, since it may only be slow.
	patience = 20 * time.Second
	// takeover is added after a crash. A standby polls up to 11 s apart, and may need one poll to see
	// the last renewal, and another once the Lease's 15 s are over.
	takeover = 37 * time.Second
)

// outcome is the comparison at the end of one stage.
type outcome struct {
	place       string
	differences []compare.Difference
}

// follow takes a course up to its first unexplained difference.
func (c *cluster) follow(course *course, tally *compare.Tally) (outcomes []outcome, err error) {
	var history []string
	wait := patience
	for _, stage := range course.stages {
		c.seen.Lock()
		maps.Copy(c.placed, stage.placed)
		c.seen.Unlock()
		if err := c.provide(stage.added); err != nil {
			return nil, err
		}
		for _, w := range stage.writes {
			history = append(history, w.summary)
			if w.process != "" {
				wait = patience + takeover
				if err := c.switchProcess(w); err != nil {
					return nil, err
				}
			} else if err := c.send(w); err != nil {
				refusal := compare.Difference{Path: w.summary, Real: err.Error(), Simulated: "accepted"}
				return append(outcomes, outcome{course.name, []compare.Difference{refusal}}), context.Cause(c.Context())
			}
		}
		place := course.name + ", after " + strings.Join(history, ", ")
		agrees := func(facts compare.Facts) bool {
			return len(tally.Unexplained(place, compare.Differences(facts, stage.facts))) == 0
		}
		facts, err := c.settle(course.marker, wait, agrees)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, outcome{place, compare.Differences(facts, stage.facts)})
		if !agrees(facts) {
			break
		}
	}
	return outcomes, nil
}

func (c *cluster) switchProcess(w write) error {
	replica := c.replicas[w.process]
	switch {
	case replica == nil:
		return fmt.Errorf("the real cluster has no process %s", w.process)
	case w.method == "crash":
		return replica.Crash()
	}
	return replica.Start()
}

// cached matches the kinds that others read from a cache, and do not come back to if they miss one.
var cached = regexp.MustCompile(`/(storageclasses|csidrivers|namespaces|persistentvolumes|volumesnapshotclasses|volumeattributesclasses)$`)

func (c *cluster) send(w write) error {
	c.seen.Lock()
	path, body := c.seen.own(w.path), c.seen.own(w.body)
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
func (c *cluster) settle(marker string, wait time.Duration, agrees func(compare.Facts) bool) (compare.Facts, error) {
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
		if still := time.Since(changed); still >= wait || still >= quiet && agrees(last) {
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

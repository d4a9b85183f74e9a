package scenarios

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

// exploredWait outlasts a run's faults, the longest back-off and the slowest resync together.
const exploredWait = 45 * time.Minute

// exploring is what a Cluster knows of its part in a search. There the scenario is a follower,
// and a schedule takes the steps: a director, or the script of a saved failure laid over it.
type exploring struct {
	follower *schedule.Coroutine
	overlaid bool
	// recorded holds the versions of the saved failure that is running, if one is.
	recorded string
	record   record.Run
	// acting is true within an action, whose parts are no actions of their own.
	acting bool
	// outages holds the commands that would bring back what the schedule has taken down.
	outages map[string]bool
	// faults counts those that the director has injected, by kind.
	faults map[string]int
	// lastWait is the length of the trace when the follower last stopped waiting.
	lastWait int
	// gaveUp says why the scenario or its schedule could not be followed.
	gaveUp error
	// refused is set if the engine ended the run as bad input, which no other order of events would mend.
	refused error
}

// scheduled reports whether the order of events is not the scenario's own doing.
func (c *Cluster) scheduled() bool { return c.follower != nil || c.recorded != "" }

func (c *Cluster) noteWait(step *trace.Step) {
	if c.scheduled() {
		c.record.Waits = append(c.record.Waits, record.Wait{Step: step, From: len(c.world.Trace())})
	}
}

// yield and resume pass control between follower and schedule. Each has its own place in its script.
func (c *Cluster) yield(pass func()) {
	line, words := c.line, c.words
	pass()
	c.line, c.words = line, words
}

func (c *Cluster) resume(pass func()) {
	if !c.follower.Running() {
		c.yield(func() { c.line, c.words = "", nil; pass() })
	}
}

// follow runs a scenario under a director, and ends the run. A script, if given, directs first.
func (c *Cluster) follow(scenario func(*Cluster), script func(), recipe schedule.Config) {
	c.follower = schedule.NewCoroutine(func() {
		scenario(c)
		c.Settle()
	})
	defer c.follower.Stop()
	c.overlaid = script != nil
	if c.overlaid {
		c.resume(c.follower.Poll)
		script()
		c.checkRulesFired()
		c.overlaid = false
		c.world.RemoveRules(c.ownRule())
		for _, command := range slices.Sorted(maps.Keys(c.outages)) {
			c.do(record.Command{Words: strings.Fields(command)})
		}
	}
	c.faults = map[string]int{}
	schedule.Run(c.stage(), recipe, c.faults)
	c.finish()
}

func (c *Cluster) stage() schedule.Hooks {
	return schedule.Hooks{
		World: c.world, User: c.follower, Up: func() { c.up() }, Do: c.do, Replicated: c.replicated,
		CanLoseNodes: func() bool {
			return !slices.ContainsFunc(c.drivers, func(d *installedDriver) bool { return !d.CanLoseNodes() })
		},
		Nodes: func() []string {
			return slices.DeleteFunc(slices.Clone(c.nodes), func(node string) bool { return c.machines[node].off })
		},
		Mocks: func() (names []string) {
			for _, d := range c.drivers {
				if d.mock != nil {
					names = append(names, d.name)
				}
			}
			return names
		},
	}
}

// do runs a command of a schedule.
func (c *Cluster) do(command record.Command) {
	c.line, c.words = "schedule", command.Words
	for _, data := range command.Manifests {
		objects, err := manifest.Parse(data, manifest.Source{File: c.line})
		c.must(err)
		c.apply(objects)
	}
	if command.Manifests == nil {
		run, err := new(Script).compile(command.Words)
		c.must(err)
		run(c)
	}
}

// leftToScenario lets the follower do an action that the script over it has come to, and
// reports whether that is all there is to do.
func (c *Cluster) leftToScenario(action string) bool {
	c.resume(c.follower.Poll)
	switch verb, _, _ := strings.Cut(action, " "); {
	case c.follower.Wants() == action:
		c.resume(c.follower.Grant)
	case strings.HasPrefix(action, record.WritePrefix):
		c.fatalf("the scenario does not %s here", action)
	case verb != "nodes" && verb != "sidecar" && verb != "replicas":
		return false
	}
	return true
}

func (c *Cluster) noteOutage(words []string) {
	if c.outages == nil {
		c.outages = map[string]bool{}
	}
	noteOutage(c.outages, words)
}

func noteOutage(outages map[string]bool, words []string) {
	switch last := words[len(words)-1]; strings.Join(words[:len(words)-1], " ") {
	case "crash":
		delete(outages, "thaw "+last)
		outages["start "+last] = true
	case "freeze":
		outages["thaw "+last] = true
	case "node stop", "node delete", "node start":
		maps.DeleteFunc(outages, func(command string, _ bool) bool { return strings.HasSuffix(command, "@"+last) })
		delete(outages, "node start "+last)
		if words[1] != "start" {
			outages[map[string]string{"stop": "node start ", "delete": "node add "}[words[1]]+last] = true
		}
	default:
		delete(outages, strings.Join(words, " "))
	}
}

func (c *Cluster) await(ask func() (wake time.Duration, done bool)) {
	line, words := c.line, c.words
	c.follower.Await(func() (time.Duration, bool) {
		c.line, c.words = line, words
		return ask()
	})
	c.lastWait = len(c.world.Trace())
	c.record.Wakes = append(c.record.Wakes, c.world.Now())
}

// until is World.Until, for a follower too.
func (c *Cluster) until(limit time.Duration, done func() bool) (came bool) {
	allowed := min(limit, c.timeLeft())
	if c.follower.Running() {
		end := c.world.Now() + allowed
		c.await(func() (time.Duration, bool) {
			came = done()
			return end, came || c.world.Now() >= end
		})
	} else {
		came = c.world.Until(allowed, done)
	}
	if !came && allowed < limit {
		c.refuseTime("waiting", limit)
	}
	return came
}

// awaitRest is a follower's Settle, which also outlasts the schedule's lags and outages.
func (c *Cluster) awaitRest(sooner func() bool) {
	settling := c.up().Settling(c.ownRule())
	c.await(func() (time.Duration, bool) {
		if done := sooner(); done || len(c.outages) > 0 {
			return c.world.Now() + exploredWait, done
		}
		return settling()
	})
}

func (c *Cluster) awaitStep() bool {
	before := len(c.up().Trace())
	if len(c.world.Free()) > 0 {
		c.awaitRest(func() bool { return len(c.world.Trace()) > before })
	}
	return len(c.world.Trace()) > before
}

func (c *Cluster) awaitTaken(selector trace.Selector) bool {
	var step *trace.Step
	own := c.ownRule()
	c.awaitRest(func() bool {
		if step == nil {
			step = c.world.Unhold(selector, own)
		}
		return step != nil && step.N > 0
	})
	return step != nil && step.N > 0
}

// awaitExpectation is a follower's expect. A state must come about in any order of events.
// History describes one order, so a run in which it goes otherwise is set aside.
func (c *Cluster) awaitExpectation(what string, arguments []string, check func() bool) {
	happened := c.poll("", func() { check() })
	if what == "called" {
		happened = func() bool {
			calls := 0
			for _, step := range c.world.Trace() {
				if step.Kind == trace.CSIRequest && step.Verb == arguments[0] {
					calls++
				}
			}
			return calls >= count(arguments[1])
		}
	}
	switch {
	case slices.Contains([]string{"never", "no-event", "no-log"}, what) || what == "called" && count(arguments[1]) == 0:
		// A fault may well cause an error Event or one more call.
		if len(c.faults) == 0 && !check() {
			c.FailNow()
		}
	case slices.Contains([]string{"event", "called", "happened", "failed", "order", "log"}, what):
		if !c.until(exploredWait, happened) {
			c.fatalf("in this order, %s never came true", strings.Join(c.words, " "))
		}
	default:
		c.Wait(exploredWait, func() { check() })
	}
}

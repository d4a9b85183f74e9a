package schedule

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Hooks is all that this package knows of a cluster.
type Hooks struct {
	World *sim.World
	// User is the scenario. It is nil when a script runs without one.
	User *Coroutine
	// Up starts the cluster, if it has not started.
	Up func()
	// Do runs a script command.
	Do func(record.Command)
	// Nodes lists the nodes that are powered on, and Mocks the mock drivers.
	Nodes, Mocks func() []string
	// Replicated reports whether a process takes part in a leader election.
	Replicated func(process string) bool
	// CanLoseNodes reports whether every driver can simulate the loss of a node.
	CanLoseNodes func() bool
}

// Config says how the steps of one run are ordered, and which faults it may have.
type Config struct {
	choices *sim.Choices
	order   Order
	faults  bool
	// sweep is the only fault of a run that belongs to a sweep. It is nil in a random run.
	sweep *sweepFault
}

// Draw makes a Config from the first choices of a run. Call it before the workload makes any choice, because the
// streams of a sweep expect their fault to be read first, whatever the scenario.
func Draw(choices *sim.Choices, order Order, faults bool) Config {
	config := Config{choices: choices, order: order, faults: faults}
	// The choice is made even without faults, so that the later choices mean the same either way.
	fault := drawSweepFault(choices)
	if faults {
		config.sweep = fault
	}
	return config
}

// Plain is the Config of the plain run: the oldest step goes first, there are no faults, and the user acts whenever
// no step is free.
func Plain() Config { return Config{choices: sim.Replay(nil), order: oldestFirst} }

// stepper takes the steps of one run.
type stepper struct {
	Hooks
	Config
	pick picker
	odds faultOdds
	// userDelay is the number of steps that the user's next action still waits for. It is negative until it has been
	// drawn. With duringCall, only the steps of CSI calls count, so that the action lands during a call.
	userDelay  int
	duringCall bool
	// taken counts the steps that the order has picked.
	taken int
	// active holds the delays and outages that have not ended yet.
	active []activeFault
	// fired counts the injected faults by kind.
	fired map[string]int
}

// activeFault is a fault that lasts for some time. Calling end undoes it.
type activeFault struct {
	until time.Duration
	end   func()
}

// Run takes steps until the scenario is over. It counts the faults that it injects in fired, by kind.
func Run(hooks Hooks, config Config, fired map[string]int) {
	s := &stepper{Hooks: hooks, Config: config, userDelay: -1, fired: fired}
	s.User.Poll()
	s.pick = s.order.picker(s.choices)
	if s.faults && s.sweep == nil && !s.User.done {
		s.drawFaultOdds()
	}
	for !s.User.done {
		moved := s.World.TakeUrgent() || s.endOneFault(s.World.Now())
		if !moved {
			s.next()
		}
		s.User.Poll()
	}
}

// endOneFault ends one active fault whose time is up by the given time, and reports whether there was one.
func (s *stepper) endOneFault(by time.Duration) bool {
	at := slices.IndexFunc(s.active, func(t activeFault) bool { return t.until <= by })
	if at >= 0 {
		end := s.active[at].end
		s.active = slices.Delete(s.active, at, at+1)
		end()
	}
	return at >= 0
}

const forever = time.Duration(1<<63 - 1)

// next does one thing: it takes a step, lets the user act, or moves the clock.
func (s *stepper) next() {
	free, wants := s.World.Free(), s.User.Wants() != ""
	if wants && s.userDelay < 0 {
		s.userDelay = s.drawUserDelay()
	}
	switch {
	case wants && s.userDelay == 0:
		s.letUserAct()
	case len(free) > 0:
		at, lastResort := s.pick(free)
		if wants && lastResort && s.choices.OneIn(2) {
			s.letUserAct()
			return
		}
		// Of several steps with the same selector, a script can take only the oldest. The run must do likewise, or no
		// script could repeat it.
		selector := free[at].Selector()
		oldest := slices.IndexFunc(free, func(step *trace.Step) bool {
			return step.Process == selector.Process && step.Selector() == selector
		})
		s.take(free[oldest])
		if wants && (!s.duringCall || free[at].Peer != "") {
			s.userDelay--
		}
	case !wants:
		s.idle(s.User.wake)
	default:
		// No step is free. Sometimes let time pass first, so that the user also acts between two retries, or just as
		// an outage ends.
		next, settled := s.World.Settling(func(*sim.Rule) bool { return true })()
		if (!settled || len(s.active) > 0) && s.choices.OneIn(3) {
			s.idle(min(max(next, s.World.Now()+time.Second), s.World.Now()+30*time.Second))
			s.userDelay = -1
		} else {
			s.letUserAct()
		}
	}
}

// drawUserDelay chooses how many steps the user's next action waits for.
func (s *stepper) drawUserDelay() int {
	const untilIdle = 1 << 20
	s.duringCall = s.choices.OneIn(3)
	if s.duringCall {
		return 1 + s.choices.Intn(draw(s.choices, 2, 2, 12))
	}
	most := draw(s.choices, untilIdle, untilIdle, 1, 1, 10, 40, 40, 150)
	if most != untilIdle {
		return s.choices.Intn(most)
	}
	return untilIdle
}

func (s *stepper) letUserAct() {
	// An action that is not an API write, such as a crash or a start, expects processes and nodes to be as the
	// scenario left them. So the active faults end first, one for each call.
	if !strings.HasPrefix(s.User.Wants(), record.WritePrefix) {
		ended := s.endOneFault(forever)
		if ended {
			s.userDelay = 0
			return
		}
	}
	s.userDelay = -1
	s.User.Grant()
}

// idle moves the clock towards a time, but not past the end of an active fault.
func (s *stepper) idle(until time.Duration) {
	for _, t := range s.active {
		until = min(until, t.until)
	}
	s.World.Idle(until)
}

// take takes a step that the order has picked, unless a fault delays it.
func (s *stepper) take(step *trace.Step) {
	s.taken++
	if s.sweep != nil {
		s.takeInSweep(step)
		return
	}
	injected := s.maybeFailOrDelay(step)
	if !injected {
		s.World.TakeFree(step, nil)
		s.maybeCrash(step)
	}
}

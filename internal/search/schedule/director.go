package schedule

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Hooks is the cluster, as a schedule sees it.
type Hooks struct {
	World *sim.World
	// User is the scenario. It is nil when a script stands alone.
	User *Coroutine
	// Up starts the cluster, if it has not started.
	Up func()
	// Do runs a script command.
	Do func(record.Command)
	// Nodes names the machines that are on, and Mocks the mock drivers.
	Nodes, Mocks func() []string
	// Replicated says that a process takes part in a leader election.
	Replicated   func(process string) bool
	CanLoseNodes func() bool
}

// Config is what a run draws before its workload, so that a sweep's streams suit any scenario.
type Config struct {
	choices *sim.Choices
	order   Order
	faults  bool
	// single is the one fault of a sweep's run.
	single *single
}

// Draw begins a run's choices.
func Draw(choices *sim.Choices, order Order, faults bool) Config {
	config := Config{choices: choices, order: order, faults: faults}
	if single := drawSingle(choices); faults {
		config.single = single
	}
	return config
}

// Plain is oldest first with no faults. The user acts whenever no step is free.
func Plain() Config { return Config{choices: sim.Replay(nil), order: oldestFirst} }

// director takes the steps of a run.
type director struct {
	Hooks
	Config
	pick picker
	mix  mix
	// delay is how many more steps the user's action waits for; it is negative until drawn.
	// With inCall, only the steps of CSI calls count, so that it lands while one is under way.
	delay  int
	inCall bool
	taken  int
	// troubles are the lags and outages in force.
	troubles []trouble
	fired    map[string]int
}

type trouble struct {
	until time.Duration
	end   func()
}

// Run takes steps until the scenario is over, and counts in fired the faults that it injects, by kind.
func Run(hooks Hooks, config Config, fired map[string]int) {
	d := &director{Hooks: hooks, Config: config, delay: -1, fired: fired}
	d.User.Poll()
	d.pick = d.order.picker(d.choices)
	if d.faults && d.single == nil && !d.User.done {
		d.drawMix()
	}
	for !d.User.done {
		if !d.World.TakeUrgent() && !d.endTrouble(d.World.Now()) {
			d.move()
		}
		d.User.Poll()
	}
}

// endTrouble ends one trouble that is over by a time, and reports whether there was one.
func (d *director) endTrouble(by time.Duration) bool {
	at := slices.IndexFunc(d.troubles, func(t trouble) bool { return t.until <= by })
	if at >= 0 {
		end := d.troubles[at].end
		d.troubles = slices.Delete(d.troubles, at, at+1)
		end()
	}
	return at >= 0
}

const forever = time.Duration(1<<63 - 1)

func (d *director) move() {
	free, wants := d.World.Free(), d.User.Wants() != ""
	if wants && d.delay < 0 {
		d.delay = d.drawDelay()
	}
	switch {
	case wants && d.delay == 0:
		d.grant()
	case len(free) > 0:
		at, reluctant := d.pick(free)
		if wants && reluctant && d.choices.OneIn(2) {
			d.grant()
			return
		}
		// Of steps with one name, a script can take only the oldest.
		name := free[at].Selector()
		d.take(free[slices.IndexFunc(free, func(s *trace.Step) bool { return s.Process == name.Process && s.Selector() == name })])
		if wants && (!d.inCall || free[at].Peer != "") {
			d.delay--
		}
	case !wants:
		d.idle(d.User.wake)
	default:
		// The user may also act between two retries, or as an outage ends.
		next, settled := d.World.Settling(func(*sim.Rule) bool { return true })()
		if (!settled || len(d.troubles) > 0) && d.choices.OneIn(3) {
			d.idle(min(max(next, d.World.Now()+time.Second), d.World.Now()+30*time.Second))
			d.delay = -1
		} else {
			d.grant()
		}
	}
}

func (d *director) drawDelay() int {
	const untilIdle = 1 << 20
	d.inCall = d.choices.OneIn(3)
	if d.inCall {
		return 1 + d.choices.Intn(draw(d.choices, 2, 2, 12))
	}
	if most := draw(d.choices, untilIdle, untilIdle, 1, 1, 10, 40, 40, 150); most != untilIdle {
		return d.choices.Intn(most)
	}
	return untilIdle
}

func (d *director) grant() {
	// A scenario that crashes or starts something expects to find it as it left it.
	if !strings.HasPrefix(d.User.Wants(), record.WritePrefix) && d.endTrouble(forever) {
		d.delay = 0
		return
	}
	d.delay = -1
	d.User.Grant()
}

func (d *director) idle(until time.Duration) {
	for _, t := range d.troubles {
		until = min(until, t.until)
	}
	d.World.Idle(until)
}

func (d *director) take(step *trace.Step) {
	d.taken++
	if d.single != nil {
		d.takeSwept(step)
		return
	}
	if !d.disturb(step) {
		d.World.TakeFree(step, nil)
		d.strike(step)
	}
}

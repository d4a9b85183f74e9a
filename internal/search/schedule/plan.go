package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// plan describes a run as a list of ordering constraints, faults, actions and idle times. Between two items, every
// step that no constraint holds back is taken, oldest first. So a plan with a constraint for every step is exactly
// the recorded run, and one without any is the plain run.
type plan []item

type item struct {
	kind itemKind
	// selector and skip identify the step of an orderItem, a holdItem or a faultItem: it is the first one that the
	// selector matches after skip others.
	selector tracedata.Selector
	skip     int
	// overtakes is the number of older steps with the same selector that still wait when the step is taken.
	overtakes int
	failure   trace.Failure
	action    record.Action
	duration  time.Duration
	// at sorts the items into the order of the recorded trace.
	at int
}

type itemKind int

const (
	// An orderItem is an ordering constraint. It holds a step back until the plan reaches the item.
	orderItem itemKind = iota
	// A holdItem holds a step back for good, because the run never took it.
	holdItem
	faultItem
	actionItem
	// An idleItem moves the clock.
	idleItem
)

// stepCost is the virtual time that sim gives a step in a small world.
const stepCost = time.Millisecond

// planOf returns the plan that repeats a recorded run step by step.
func planOf(r *record.Run) (p plan) {
	// Step n is at 2n, which leaves the odd numbers for what happened between two steps.
	for _, action := range r.Actions {
		if action.From < r.End || action.To <= r.End {
			p = append(p, item{kind: actionItem, action: action, at: 2*action.From + 1})
		}
	}
	waited := map[tracedata.Selector]int{}
	for _, wait := range r.Waits {
		selector := wait.Step.Selector()
		if wasTaken(r, wait.Step) {
			p = append(p, item{kind: orderItem, selector: selector, skip: waited[selector],
				overtakes: r.Overtook[wait.Step.N], at: 2 * wait.Step.N})
		} else if wait.From < r.End {
			p = append(p, item{kind: holdItem, selector: selector, skip: waited[selector], at: 2 * wait.From})
		}
		waited[selector]++
	}
	taken := map[tracedata.Selector]int{}
	for _, step := range takenSteps(r) {
		selector := step.Selector()
		if step.Fault {
			p = append(p, item{kind: faultItem, selector: selector, skip: taken[selector], failure: *step.Failure,
				at: 2 * step.N})
		}
		taken[selector]++
	}
	// The sort is stable, so an idle time comes before an action at the same position.
	p = append(idleItemsOf(r), p...)
	slices.SortStableFunc(p, func(a, b item) int { return cmp.Compare(a.at, b.at) })
	return p
}

// idleItemsOf finds the periods in which no step was taken. A period is split where a wait of the scenario ended, so
// that a replay lets the scenario look at the cluster at that same moment.
func idleItemsOf(r *record.Run) (p plan) {
	var clock time.Duration
	cost, wakes := stepCost, r.Wakes
	for i := range r.Trace[:r.End] {
		step := &r.Trace[i]
		for ; len(wakes) > 0 && wakes[0] < step.Time; wakes = wakes[1:] {
			if gap := wakes[0] - clock; gap > 0 && !step.Setup {
				p = append(p, item{kind: idleItem, duration: gap, at: 2*i + 1})
				clock = wakes[0]
			}
		}
		gap := step.Time - clock
		switch {
		case gap > 0 && !step.Setup:
			p = append(p, item{kind: idleItem, duration: gap, at: 2*i + 1})
		case gap < 0:
			// Steps get shorter as a world grows.
			cost += gap
		}
		clock = step.Time
		if step.Kind != trace.Time && step.Kind != trace.Note {
			clock += cost
		}
	}
	return p
}

// play follows the plan as far as it applies. It returns the plan without the items that had no effect.
func (p plan) play(hooks Hooks) (used plan) {
	w := hooks.World
	for _, it := range p {
		if it.action.Early {
			hooks.Do(it.action.Command)
		}
	}
	hooks.Up()
	rules := make([]*sim.Rule, len(p))
	for i, it := range p {
		if it.kind == orderItem || it.kind == holdItem || it.kind == faultItem {
			rules[i] = &sim.Rule{Selector: it.selector, Skip: it.skip, Times: 1}
			if it.kind == faultItem {
				rules[i].Failure = &it.failure
			}
			w.AddRule(rules[i])
		}
	}
	used = slices.Clone(p)
	for i, it := range p {
		if it.kind == holdItem || it.kind == faultItem || it.action.Early {
			continue
		}
		for w.Step() {
		}
		switch {
		case it.kind == actionItem:
			hooks.Do(it.action.Command)
		case it.kind == idleItem:
			hooks.Do(advanceLine(it.duration).Command)
		case rules[i].Fired() == 0:
			// The step has not come about in this run, and must not be held if it does later.
			w.RemoveRules(func(r *sim.Rule) bool { return r == rules[i] })
		default:
			taken := w.Take(it.selector, it.overtakes)
			if !taken {
				used[i].kind = holdItem
			}
		}
	}
	for w.Step() {
	}
	var kept plan
	for i, it := range used {
		if rules[i] == nil || rules[i].Fired() > 0 {
			kept = append(kept, it)
		}
	}
	return kept
}

// withSlack lengthens the idle times. Each step takes virtual time, so without slack a timer would miss its idle time
// as soon as some steps before it are removed.
func (p plan) withSlack() plan {
	p = slices.Clone(p)
	for i := range p {
		if p[i].kind == idleItem {
			p[i].duration += 150 * time.Millisecond
		}
	}
	return p
}

// wasTaken reports whether a step was taken before the scenario ended.
func wasTaken(run *record.Run, step *trace.Step) bool { return step.N > 0 && step.N <= run.End }

// takenSteps lists the steps that were taken before the scenario ended, in order. It leaves out those that no order
// can move, such as deadlines.
func takenSteps(run *record.Run) (steps []*trace.Step) {
	for _, wait := range run.Waits {
		if wasTaken(run, wait.Step) {
			steps = append(steps, wait.Step)
		}
	}
	slices.SortFunc(steps, func(a, b *trace.Step) int { return cmp.Compare(a.N, b.N) })
	return steps
}

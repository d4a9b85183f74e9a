package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// plan is a run as a list of items. Between two of them, every step that no pin holds is taken,
// oldest first. With a pin for every step that is the run itself; without any, the plain order.
type plan []item

type item struct {
	kind itemKind
	// selector and skip name the step of a pin, a block or a fault.
	selector trace.Selector
	skip     int
	failure  trace.Failure
	deed     record.Action
	span     time.Duration
	// at is the item's place in the original trace.
	at int
}

type itemKind int

const (
	// A pin keeps a step back until its turn.
	pin itemKind = iota
	// A block keeps back a step that was never taken.
	block
	fault
	deed
	pause
)

// stepCost is the virtual time that sim gives a step in a small world.
const stepCost = time.Millisecond

func planOf(r *record.Run) (p plan) {
	// Places are doubled, so that what came between two steps has a place of its own.
	for _, d := range r.Actions {
		if d.From < r.End || d.To <= r.End {
			p = append(p, item{kind: deed, deed: d, at: 2*d.From + 1})
		}
	}
	arisen := map[trace.Selector]int{}
	for _, wait := range r.Waits {
		name := wait.Step.Selector()
		if took(r, wait.Step) {
			p = append(p, item{kind: pin, selector: name, skip: arisen[name], at: 2 * wait.Step.N})
		} else if wait.From < r.End {
			p = append(p, item{kind: block, selector: name, skip: arisen[name], at: 2 * wait.From})
		}
		arisen[name]++
	}
	taken := map[trace.Selector]int{}
	for _, step := range takenSteps(r) {
		name := step.Selector()
		if step.Fault {
			p = append(p, item{kind: fault, selector: name, skip: taken[name], failure: *step.Failure, at: 2 * step.N})
		}
		taken[name]++
	}
	// A pause goes before the deed that has its place.
	p = append(pausesOf(r), p...)
	slices.SortStableFunc(p, func(a, b item) int { return cmp.Compare(a.at, b.at) })
	return p
}

// pausesOf finds the times in which no step was taken. A pause also ends where a wait of the scenario did,
// so that a replay lets the scenario look at the cluster at that same moment.
func pausesOf(r *record.Run) (p plan) {
	var clock time.Duration
	cost, wakes := stepCost, r.Wakes
	for i := range r.Trace[:r.End] {
		step := &r.Trace[i]
		for ; len(wakes) > 0 && wakes[0] < step.Time; wakes = wakes[1:] {
			if gap := wakes[0] - clock; gap > 0 && !step.Setup {
				p = append(p, item{kind: pause, span: gap, at: 2*i + 1})
				clock = wakes[0]
			}
		}
		gap := step.Time - clock
		switch {
		case gap > 0 && !step.Setup:
			p = append(p, item{kind: pause, span: gap, at: 2*i + 1})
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

// play follows the plan as far as it applies, and gives it without what had no effect.
func (p plan) play(hooks Hooks) (used plan) {
	w := hooks.World
	for _, it := range p {
		if it.deed.Early {
			hooks.Do(it.deed.Command)
		}
	}
	hooks.Up()
	rules := make([]*sim.Rule, len(p))
	for i, it := range p {
		if it.kind == pin || it.kind == block || it.kind == fault {
			rules[i] = &sim.Rule{Selector: it.selector, Skip: it.skip, Times: 1}
			if it.kind == fault {
				rules[i].Failure = &it.failure
			}
			w.AddRule(rules[i])
		}
	}
	used = slices.Clone(p)
	for i, it := range p {
		if it.kind == block || it.kind == fault || it.deed.Early {
			continue
		}
		for w.Step() {
		}
		switch {
		case it.kind == deed:
			hooks.Do(it.deed.Command)
		case it.kind == pause:
			hooks.Do(record.Command{Words: []string{"advance", it.span.String()}})
		case rules[i].Fired() == 0:
			w.RemoveRules(func(r *sim.Rule) bool { return r == rules[i] })
		case !w.Take(it.selector):
			used[i].kind = block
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

// withSlack lengthens the pauses, so that a timer still falls within its pause when the steps
// before it are fewer.
func (p plan) withSlack() plan {
	p = slices.Clone(p)
	for i := range p {
		if p[i].kind == pause {
			p[i].span += 150 * time.Millisecond
		}
	}
	return p
}

package schedule

import (
	"cmp"
	"errors"
	"slices"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// Shrinker finds a short script that goes wrong as a run did.
type Shrinker struct {
	// Try drives a new cluster and reports whether the finding appeared.
	Try func(drive func(Hooks)) (*record.Run, bool)
	// KeepUser keeps all of the scenario's own deeds.
	KeepUser bool
	// KeepApart leaves each deed a command of its own, for a comment to go before it, and the cluster
	// its time to act on a claim or a pod before the next deed.
	KeepApart bool
	// Stop, once closed, makes the shrinker give its best so far.
	Stop <-chan struct{}
	// MaxTries, if set, is a lower bound than the usual one on the runs that look for a shorter script.
	MaxTries int

	tries int
	// steps is the length of the run that is being shrunk.
	steps int
}

// maxTries bounds the runs of one Shrink. It counts runs, not time, so that the result repeats.
const maxTries = 1500

// A long run gets as many tries as fit in maxTriedSteps, but at least minTries.
const (
	maxTriedSteps = 1_200_000
	minTries      = 50
)

func (s *Shrinker) budget() int {
	return cmp.Or(s.MaxTries, min(maxTries, max(minTries, maxTriedSteps/max(s.steps, 1))))
}

func (s *Shrinker) spent() bool {
	select {
	case <-s.Stop:
		return true
	default:
		return s.tries >= s.budget()
	}
}

func (s *Shrinker) try(drive func(Hooks)) (*record.Run, bool) {
	s.tries++
	return s.Try(drive)
}

// Shrink gives the commands of the script.
func (s *Shrinker) Shrink(run *record.Run) ([]record.Command, error) {
	s.steps = len(run.Trace)
	p, ok := s.tryPlan(planOf(run))
	if !ok {
		return nil, errors.New("the run's steps, taken by name, do not go wrong again")
	}
	if slack, ok := s.tryPlan(p.withSlack()); ok {
		p = slack
	}
	return s.polish(s.reduce(p))
}

// Unshrunk gives a script that pins every step of a run in its place. It makes no run.
func Unshrunk(run *record.Run) []record.Command { return commandsOf(linesOf(planOf(run))) }

// tryPlan reports whether a plan goes wrong, and gives it without the items that had no effect. A script
// must have no such item, and to remove one can leave another without effect, so it tries until none is left.
func (s *Shrinker) tryPlan(p plan) (plan, bool) {
	for {
		var used plan
		_, ok := s.try(func(hooks Hooks) { used = p.play(hooks) })
		if !ok || len(used) == len(p) {
			return used, ok
		}
		p = used
	}
}

// reduce removes items until none can go: whole classes first, since most processes have no
// part in a race, and then ever shorter stretches.
func (s *Shrinker) reduce(p plan) plan {
	drop := func(which func(index int, it item) bool) bool {
		var rest plan
		for i, it := range p {
			if !which(i, it) || s.KeepUser && it.deed.ByUser {
				rest = append(rest, it)
			}
		}
		if len(rest) == len(p) || s.spent() {
			return false
		}
		rest, ok := s.tryPlan(rest)
		if ok {
			p = rest
		}
		return ok
	}
	for before := len(p) + 1; len(p) < before; {
		before = len(p)
		for _, classOf := range classes {
			var tried []class
			for _, it := range slices.Backward(p) {
				if c := classOf(it); it.kind != deed && !slices.Contains(tried, c) {
					tried = append(tried, c)
					drop(func(_ int, other item) bool { return other.kind != deed && classOf(other) == c })
				}
			}
		}
		for size := len(p) / 2; size >= 1; size /= 2 {
			for end := len(p); end > 0; end = min(end-size, len(p)) {
				drop(func(i int, it item) bool { return i >= end-size && i < end && (size == 1 || it.kind != deed) })
			}
		}
		// An object's or a process's deeds often go only together: created and deleted, crashed and started.
		for _, it := range slices.Backward(p) {
			if it.kind == deed {
				drop(func(_ int, other item) bool { return other.kind == deed && subjectOf(other.deed) == subjectOf(it.deed) })
			}
		}
	}
	return p
}

type class struct {
	kind          itemKind
	process, what string
	watch         bool
}

// classes sort items ever more finely.
var classes = []func(item) class{
	func(it item) class { return class{kind: max(it.kind, block)} },
	func(it item) class { return class{kind: max(it.kind, block), process: it.selector.Process} },
	func(it item) class {
		return class{max(it.kind, block), it.selector.Process, it.selector.Object.Kind, it.selector.Verb == string(trace.Watch)}
	},
}

func subjectOf(d record.Action) string {
	if d.Words[0] == "node" {
		return d.Words[2]
	}
	return d.Words[1]
}

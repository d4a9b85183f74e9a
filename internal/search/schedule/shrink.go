package schedule

import (
	"cmp"
	"errors"
	"slices"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/tracedata"
)

// Shrinker finds a short script that has the same failure as a recorded run.
type Shrinker struct {
	// Try calls drive on a new cluster. It returns the record of that run, and whether the failure occurred.
	Try func(drive func(Hooks)) (*record.Run, bool)
	// KeepUser forbids removing any of the scenario's own actions.
	KeepUser bool
	// KeepApart keeps each action in a command of its own, so that a comment can go before it. It also keeps a wait
	// between the creation of a PVC or a pod and the next action, so that the cluster can react.
	KeepApart bool
	// DriverFirst begins by removing the order of all steps but the driver's, which most of its failures do not need. It is
	// for a budget that is too small to go process by process.
	DriverFirst bool
	// ControllerFirst begins with only the steps that had to wait, and then with only those of the user's controllers. It is
	// for slow runs, which have thousands of steps and a budget of dozens of tries.
	ControllerFirst func(process string) bool
	// Roughly only leaves out the order of the steps that did not have to wait. That takes a run or two, and not dozens.
	Roughly bool
	// Stop, once closed, makes Shrink return the shortest script that it has found so far.
	Stop <-chan struct{}
	// Enough, if set, does the same once it reports true.
	Enough func() bool
	// MaxTries, if set, replaces the default budget of runs. The later stages may overdraw a budget: see reserve.
	MaxTries int

	tries int
	// steps is the length of the run that is being shrunk.
	steps int
}

// maxTries is the default budget of one Shrink. It counts runs and not time, so that the result is repeatable.
const maxTries = 1500

// A long run has a smaller budget: as many tries as fit in maxTriedSteps, but at least minTries.
const (
	maxTriedSteps = 1_200_000
	minTries      = 50
)

func (s *Shrinker) budget() int {
	return cmp.Or(s.MaxTries, min(maxTries, max(minTries, maxTriedSteps/max(s.steps, 1))))
}

func (s *Shrinker) mustStop() bool {
	select {
	case <-s.Stop:
		return true
	default:
		return s.tries >= s.budget() || s.Enough != nil && s.Enough()
	}
}

// reserve makes sure that a fraction of the budget is left, by forgetting tries that have been made. Otherwise a
// long reduction would leave no runs to make its result readable. A third is reserved for simplifying the script,
// and then a tenth for merging lines and shortening names, so all stages together can use 1.43 times the budget.
func (s *Shrinker) reserve(oneIn int) { s.tries = min(s.tries, s.budget()*(oneIn-1)/oneIn) }

func (s *Shrinker) try(drive func(Hooks)) (*record.Run, bool) {
	s.tries++
	return s.Try(drive)
}

// Shrink returns the commands of the script. It fails if the recorded run cannot be repeated.
func (s *Shrinker) Shrink(run *record.Run) ([]record.Command, error) {
	s.steps = len(run.Trace)
	p, ok := s.firstPlan(run)
	if !ok {
		return nil, errors.New("the run's steps, taken by name, do not go wrong again")
	}
	if s.Roughly {
		return commandsOf(linesOf(p)), nil
	}
	return s.simplify(s.reduce(p))
}

// firstPlan finds a plan that has the failure.
func (s *Shrinker) firstPlan(run *record.Run) (plan, bool) {
	if s.ControllerFirst != nil {
		if p, ok := s.tryPlan(delaysOf(run, s.ControllerFirst)); ok {
			return p, true
		}
	}
	if s.ControllerFirst != nil || s.Roughly {
		if p, ok := s.tryPlan(delaysOf(run, func(string) bool { return true })); ok {
			return p, true
		}
	}
	p, ok := s.tryPlan(planOf(run))
	if !ok {
		return nil, false
	}
	if slack, ok := s.tryPlan(p.withSlack()); ok {
		return slack, true
	}
	return p, true
}

// Unshrunk returns a script that repeats a recorded run step by step. It does not run anything.
func Unshrunk(run *record.Run) []record.Command { return commandsOf(linesOf(planOf(run))) }

// tryPlan reports whether a plan has the failure, and returns it without the items that had no effect. A script may
// not contain a hold or a fault that never fires. Removing one such item can leave another without effect, so tryPlan
// repeats until none is left.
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

// reduce removes items for as long as the failure remains. It first tries whole classes of items, since most
// processes have no part in a race, and then ever shorter ranges, as delta debugging does.
func (s *Shrinker) reduce(p plan) plan {
	drop := func(which func(index int, it item) bool) bool {
		var rest plan
		for i, it := range p {
			if !which(i, it) || it.action.Installs || s.KeepUser && it.action.ByUser {
				rest = append(rest, it)
			}
		}
		if len(rest) == len(p) || s.mustStop() {
			return false
		}
		rest, ok := s.tryPlan(rest)
		if ok {
			p = rest
		}
		return ok
	}
	if s.DriverFirst {
		drop(func(_ int, it item) bool { return it.kind <= holdItem && !isAboutDriver(it.selector) })
	}
	for before := len(p) + 1; len(p) < before; {
		before = len(p)
		for _, classOf := range classifiers {
			var tried []class
			for _, it := range slices.Backward(p) {
				if c := classOf(it); it.kind != actionItem && !slices.Contains(tried, c) {
					tried = append(tried, c)
					drop(func(_ int, other item) bool { return other.kind != actionItem && classOf(other) == c })
				}
			}
		}
		for size := len(p) / 2; size >= 1; size /= 2 {
			for end := len(p); end > 0; end = min(end-size, len(p)) {
				drop(func(i int, it item) bool { return i >= end-size && i < end && (size == 1 || it.kind != actionItem) })
			}
		}
		// The actions on one object or process can often be removed only together, such as a create and its delete,
		// or a crash and its start.
		for _, it := range slices.Backward(p) {
			if it.kind == actionItem {
				target := targetOf(it.action.Command)
				drop(func(_ int, other item) bool {
					return other.kind == actionItem && targetOf(other.action.Command) == target
				})
			}
		}
	}
	return p
}

func isAboutDriver(step tracedata.Selector) bool {
	return names.RoleOf(step.Process) == names.Driver || step.Object.Kind == names.Volume || step.Object.Kind == names.Snapshot
}

// class is a set of items that reduce tries to remove at once.
type class struct {
	kind                itemKind
	process, objectKind string
	watch               bool
}

// classifiers divide items ever more finely: by kind of item, then by process, then by the kind of object and whether
// the step is a watch event. Taking the max puts orderItem and holdItem in one class.
var classifiers = []func(item) class{
	func(it item) class { return class{kind: max(it.kind, holdItem)} },
	func(it item) class { return class{kind: max(it.kind, holdItem), process: it.selector.Process} },
	func(it item) class {
		step := it.selector
		return class{max(it.kind, holdItem), step.Process, step.Object.Kind, step.Verb == names.WatchVerb}
	},
}

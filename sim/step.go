package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// waiting is a step that could be taken.
type waiting struct {
	step    trace.Step
	process *Process
	// born is the batch in which the step arose. A watch event dates from its write.
	born int
	// ticket is the parked caller, if there is one.
	ticket *ticket
	// ready, if set, says whether the receiver can take the step now.
	ready func() bool
	// apply does the step, or with a fault fails it.
	apply func(fault *trace.Failure)
	// urgent steps have already happened, as a deadline has. Nothing holds or reorders them.
	urgent bool
	heldBy []*Rule
}

// ticket is a goroutine parked on a step.
type ticket struct {
	done      chan struct{}
	withdrawn atomic.Bool
	// deadline is when the caller gives up, or zero.
	deadline time.Duration
}

var errDead = errors.New("the process has died")

func newTicket(ctx context.Context) *ticket {
	t := &ticket{done: make(chan struct{})}
	if deadline, ok := ctx.Deadline(); ok {
		t.deadline = deadline.Sub(trace.Epoch)
	}
	return t
}

// park offers a step and blocks until its ticket is done, ctx ends or the process dies.
func (p *Process) park(ctx context.Context, step *waiting) error {
	if p.dead.Load() {
		return errDead
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	p.offer(step)
	select {
	case <-step.ticket.done:
		return nil
	case <-ctx.Done():
	case <-p.ctx.Done():
	}
	p.withdraw(step.ticket)
	p.awaitThaw()
	if p.dead.Load() {
		return errDead
	}
	return ctx.Err()
}

func (p *Process) offer(step *waiting) {
	step.process, step.step.Process = p, p.Name()
	p.world.post(func(m *mail) { m.steps = append(m.steps, step) })
}

func (p *Process) withdraw(t *ticket) {
	t.withdrawn.Store(true)
	p.world.post(func(m *mail) { m.withdrawn = true })
}

func (s *waiting) abandoned() bool {
	return s.process != nil && s.process.dead.Load() || s.ticket != nil && s.ticket.withdrawn.Load()
}

func (s *waiting) free() bool { return len(s.heldBy) == 0 && s.possible() }

func (s *waiting) possible() bool {
	return (s.process == nil || !s.process.frozen()) && (s.ready == nil || s.ready())
}

// admit puts new steps in their place by age, and among equals by a key that does not
// depend on which goroutine came first.
func (w *World) admit(steps []*waiting) {
	steps = slices.DeleteFunc(steps, (*waiting).abandoned)
	slices.SortStableFunc(steps, func(a, b *waiting) int { return compareSteps(&a.step, &b.step) })
	for _, s := range steps {
		switch {
		case s.urgent:
			s.born = 0
		case s.born == 0:
			s.born = int(w.batch.Load())
		}
		at := sort.Search(len(w.waiting), func(i int) bool { return w.waiting[i].born > s.born })
		w.insert(at, s)
		w.applyHolds(s)
		if w.config.OnWait != nil && !s.urgent && !w.setup {
			w.config.OnWait(&s.step)
		}
	}
}

// insert uses the place that the last step left, if that is nearer. A lagging watch's next event
// is old, and would otherwise move every other step.
func (w *World) insert(at int, s *waiting) {
	if at >= len(w.waiting)/2 || len(w.vacated) < 2 || &w.vacated[1] != &w.waiting[0] {
		w.waiting = slices.Insert(w.waiting, at, s)
		return
	}
	w.waiting = w.vacated[:len(w.waiting)+1]
	copy(w.waiting, w.waiting[1:at+1])
	w.waiting[at] = s
}

func compareSteps(a, b *trace.Step) int {
	// A writer usually hears its reply before anyone sees the event.
	if aWatch, bWatch := a.Kind == trace.Watch, b.Kind == trace.Watch; aWatch != bWatch {
		if aWatch {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.Process, b.Process), compareRefs(a.Object, b.Object), cmp.Compare(a.Verb, b.Verb),
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Cause, b.Cause))
}

// Step takes one step that is not held, and reports whether there was one.
func (w *World) Step() bool {
	first := slices.IndexFunc(w.waiting, (*waiting).free)
	if first < 0 {
		return false
	}
	if w.config.Strategy == nil || w.setup || w.waiting[first].urgent {
		w.takeWaiting(first)
	} else {
		w.consult()
	}
	return true
}

// Take takes the oldest waiting step that the selector picks, even a held one.
func (w *World) Take(selector trace.Selector) bool {
	at := w.oldest(selector)
	if at >= 0 {
		w.takeWaiting(at)
	}
	return at >= 0
}

func (w *World) oldest(selector trace.Selector) int {
	return slices.IndexFunc(w.waiting, func(s *waiting) bool { return selector.Matches(&s.step) && s.possible() })
}

// Waiting lists the steps that could be taken, oldest first, held ones included.
func (w *World) Waiting() []trace.Step {
	steps := make([]trace.Step, len(w.waiting))
	for i, s := range w.waiting {
		steps[i] = s.step
	}
	return steps
}

func (w *World) takeWaiting(at int) { w.takeWith(at, nil) }

func (w *World) takeWith(at int, fault *trace.Failure) {
	s := w.waiting[at]
	if at == 0 {
		w.waiting[0], w.vacated, w.waiting = nil, w.waiting, w.waiting[1:]
	} else {
		w.waiting = slices.Delete(w.waiting, at, at+1)
	}
	fault = cmp.Or(w.faultFor(s), fault)
	s.step.Fault = fault != nil
	w.take(&s.step, func() { s.apply(fault) })
}

package sim

import (
	"cmp"
	"slices"
	"sync"

	"github.com/csisim/csisim/sim/trace"
)

// inbox is the only state that processes' goroutines share with the world. They fill it in
// any order; collect empties it in a fixed one.
type inbox struct {
	mu sync.Mutex
	mail
	// wake interrupts the passing of time.
	wake chan struct{}
}

type mail struct {
	steps     []*waiting
	watches   []*stream
	queues    []*queue
	turns     []turn
	timers    []*timer
	served    []trace.Served
	effects   []trace.Effect
	events    []trace.Event
	logs      []logLine
	exits     []*Process
	mutations []trace.Mutation
	// withdrawn says that some waiting step has lost its caller.
	withdrawn bool
	// rested says that a process has finished something that kept it busy.
	rested bool
}

// post adds to the inbox, under its lock.
func (w *World) post(add func(*mail)) {
	w.inbox.mu.Lock()
	add(&w.inbox.mail)
	w.inbox.mu.Unlock()
	select {
	case w.inbox.wake <- struct{}{}:
	default:
	}
}

func (w *World) collect() {
	select {
	case <-w.inbox.wake:
	default:
	}
	w.inbox.mu.Lock()
	got := w.inbox.mail
	w.inbox.mail = mail{}
	w.inbox.mu.Unlock()
	w.batch.Add(1)

	if got.withdrawn {
		w.waiting = slices.DeleteFunc(w.waiting, (*waiting).abandoned)
	}
	for _, p := range got.exits {
		got.steps = append(got.steps, w.exitStep(p))
	}
	for _, s := range got.watches {
		if head := s.offer(); head != nil {
			got.steps = append(got.steps, head)
		}
	}
	if got.rested || len(got.steps)+len(got.served)+len(got.effects)+len(got.events) > 0 ||
		slices.ContainsFunc(got.timers, func(t *timer) bool { return !t.background }) {
		w.happenings++
	}
	w.admit(got.steps)
	w.admitItems(got.queues)
	w.admitTimers(got.timers)
	w.turns = append(w.turns, got.turns...)

	slices.SortFunc(got.served, func(a, b trace.Served) int { return cmp.Compare(a.Call, b.Call) })
	slices.SortStableFunc(got.effects, func(a, b trace.Effect) int {
		return cmp.Or(cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Volume, b.Volume))
	})
	slices.SortFunc(got.events, func(a, b trace.Event) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), compareRefs(a.Object, b.Object),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message))
	})
	slices.SortFunc(got.mutations, func(a, b trace.Mutation) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), compareRefs(a.Object, b.Object))
	})
	w.aside.Mutations = append(w.aside.Mutations, got.mutations...)
	w.aside.Served = append(w.aside.Served, got.served...)
	w.aside.Effects = append(w.aside.Effects, got.effects...)
	w.aside.Events = append(w.aside.Events, got.events...)
	w.aside.Logs = appendLogs(w.aside.Logs, got.logs)
}

func compareRefs(a, b trace.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

package sim

import (
	"cmp"
	"slices"
	"sync"

	"github.com/csisim/csisim/sim/trace"
)

// inbox is how the goroutines of processes pass things to the world. They fill it in any order, and collect empties it
// in a fixed one.
type inbox struct {
	mu sync.Mutex
	inboxItems
	// collected is what the inbox held before it was last emptied.
	collected inboxItems
	// wake interrupts the passing of time.
	wake chan struct{}
}

type inboxItems struct {
	steps       []*waitingStep
	watches     []*stream
	queues      []*queue
	gateWaiters []gateWaiter
	timers      []*timer
	served      []trace.Served
	effects     []trace.Effect
	events      []trace.Event
	logs        []logLine
	exits       []*Process
	mutations   []trace.Mutation
	// withdrawn says that the caller of some waiting step has given up or died.
	withdrawn bool
	// workEnded says that a process has finished something that Settle was waiting for.
	workEnded bool
}

// post adds to the inbox, under its lock.
func (w *World) post(add func(*inboxItems)) {
	w.inbox.mu.Lock()
	add(&w.inbox.inboxItems)
	w.inbox.mu.Unlock()
	select {
	case w.inbox.wake <- struct{}{}:
	default:
	}
}

// collect empties the inbox, and sorts each part by keys that do not depend on which goroutine came first.
func (w *World) collect() {
	select {
	case <-w.inbox.wake:
	default:
	}
	w.inbox.mu.Lock()
	got := w.inbox.inboxItems
	w.inbox.inboxItems = w.inbox.collected.emptied()
	w.inbox.mu.Unlock()
	w.batch.Add(1)

	if got.withdrawn {
		w.removeAbandoned()
	}
	for _, p := range got.exits {
		got.steps = append(got.steps, w.exitStep(p))
	}
	for _, s := range got.watches {
		if head := s.offer(); head != nil {
			got.steps = append(got.steps, head)
		}
	}
	if got.workEnded || len(got.steps)+len(got.served)+len(got.effects)+len(got.events) > 0 ||
		slices.ContainsFunc(got.timers, func(t *timer) bool { return !t.background }) {
		w.activity++
	}
	w.admit(got.steps)
	w.admitItems(got.queues)
	w.admitTimers(got.timers)
	w.gateWaiters = append(w.gateWaiters, got.gateWaiters...)

	slices.SortFunc(got.served, func(a, b trace.Served) int { return cmp.Compare(a.Call, b.Call) })
	slices.SortStableFunc(got.effects, compareEffects)
	slices.SortFunc(got.events, func(a, b trace.Event) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), compareRefs(a.Object, b.Object),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message))
	})
	slices.SortFunc(got.mutations, func(a, b trace.Mutation) int {
		return cmp.Or(cmp.Compare(a.Process, b.Process), compareRefs(a.Object, b.Object))
	})
	w.unrecorded.Mutations = append(w.unrecorded.Mutations, got.mutations...)
	w.unrecorded.Served = append(w.unrecorded.Served, got.served...)
	w.unrecorded.Effects = append(w.unrecorded.Effects, got.effects...)
	w.unrecorded.Events = append(w.unrecorded.Events, got.events...)
	w.unrecorded.Logs = appendLogs(w.unrecorded.Logs, got.logs)
	w.inbox.collected = got
}

// emptied keeps the room of the lists that nearly every step uses.
func (m *inboxItems) emptied() inboxItems {
	return inboxItems{steps: m.steps[:0], watches: m.watches[:0], queues: m.queues[:0]}
}

func compareRefs(a, b trace.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

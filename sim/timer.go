package sim

import (
	"cmp"
	"container/heap"
	"slices"
	"time"
)

// timer is a wake-up that the world knows about, so that it can fire timers that fall due
// together one by one, and Settle can tell whether anything is still to come.
type timer struct {
	at time.Duration
	id timerID
	// background timers, such as resyncs, never keep Settle waiting.
	background bool
	fire       func()
	cancelled  bool
	// order breaks ties between timers that are due at the same time.
	order int
}

// timerID is the same for each retry of one piece of work.
type timerID struct {
	process *Process
	queue   int
	key     string
}

func (t *timer) live() bool { return !t.cancelled && !t.id.process.dead.Load() }

type timers struct {
	heap []*timer
	// set counts the timers that have ever been set.
	set int
}

func (t *timers) Len() int      { return len(t.heap) }
func (t *timers) Swap(i, j int) { t.heap[i], t.heap[j] = t.heap[j], t.heap[i] }
func (t *timers) Push(x any)    { t.heap = append(t.heap, x.(*timer)) }
func (t *timers) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(t.heap[i].at, t.heap[j].at), cmp.Compare(t.heap[i].order, t.heap[j].order)) < 0
}

func (t *timers) Pop() any {
	last := t.heap[len(t.heap)-1]
	t.heap = t.heap[:len(t.heap)-1]
	return last
}

// next is the earliest live timer, or nil.
func (t *timers) next() *timer {
	for len(t.heap) > 0 && !t.heap[0].live() {
		heap.Pop(t)
	}
	if len(t.heap) == 0 {
		return nil
	}
	return t.heap[0]
}

func (w *World) setTimer(t *timer) { w.post(func(m *inboxItems) { m.timers = append(m.timers, t) }) }

func (w *World) admitTimers(timers []*timer) {
	slices.SortStableFunc(timers, func(a, b *timer) int {
		return cmp.Or(cmp.Compare(a.id.process.Name(), b.id.process.Name()),
			cmp.Compare(a.id.queue, b.id.queue), cmp.Compare(a.id.key, b.id.key))
	})
	for _, t := range timers {
		w.timers.set++
		t.order = w.timers.set
		heap.Push(&w.timers, t)
	}
}

// fireTimer fires one timer that is due, and reports whether there was one.
func (w *World) fireTimer() bool {
	t := w.timers.next()
	if t == nil || t.at > now() {
		return false
	}
	heap.Pop(&w.timers)
	if freeze := t.id.process.freeze.Load(); freeze != nil {
		freeze.timers = append(freeze.timers, t)
		return true
	}
	if !t.background {
		w.progress.noteFiring(t.id)
		w.searchProgress.noteFiring(t.id)
	}
	t.fire()
	return true
}

// Sleep waits on the virtual clock, and reports whether the process is still alive. Unlike time.Sleep it keeps Settle
// waiting, until repeated sleeps for the same reason stop leading to new steps.
func (p *Process) Sleep(reason string, d time.Duration) bool {
	over := make(chan struct{})
	p.world.setTimer(&timer{at: after(d), id: timerID{process: p, key: reason}, fire: func() { close(over) }})
	select {
	case <-over:
		return true
	case <-p.ctx.Done():
		return false
	}
}

// Await makes Settle wait for work that the process does once a period on a timer of its own,
// until stop is called. As with a retry, Settle gives up after a period that brings nothing new.
func (p *Process) Await(reason string, period time.Duration) (stop func()) {
	tick := &timer{at: after(period), id: timerID{process: p, key: reason}}
	tick.fire = func() {
		tick.at += period
		p.world.setTimer(tick)
	}
	p.world.setTimer(tick)
	return func() {
		tick.cancelled = true
		p.world.post(func(m *inboxItems) { m.workEnded = true })
	}
}

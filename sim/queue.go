package sim

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// queue wraps client-go's work queue to make it repeatable. Keys that are added while goroutines run are held back and
// inserted in sorted order. The world then hands them to workers one at a time.
type queue struct {
	workqueue.TypedInterface[string]
	process *Process
	// number tells the queues of one process apart.
	number  int
	limiter workqueue.TypedRateLimiter[string]
	// listed says that the queue is in World.ready.
	listed bool

	mu sync.Mutex
	// added has the keys that are not in the inner queue yet.
	added   []string
	workers workerPool
	closed  bool
	delayed map[string]*timer
}

// NewQueue makes a work queue that is shut down with the process. Settle waits for its
// delayed keys.
func (p *Process) NewQueue(limiter workqueue.TypedRateLimiter[string]) workqueue.TypedRateLimitingInterface[string] {
	q := &queue{
		TypedInterface: workqueue.NewTyped[string](), process: p, number: p.countQueue(), limiter: limiter,
		delayed: map[string]*timer{},
	}
	p.atExit(q.ShutDown)
	return q
}

// countQueue returns the number of a new queue.
func (p *Process) countQueue() int {
	p.spec.hasQueues.Store(true)
	return int(p.queues.Add(1))
}

func (q *queue) notifyWorld() {
	q.process.world.post(func(m *inboxItems) { m.queues = append(m.queues, q) })
}

func (q *queue) Add(key string) {
	q.mu.Lock()
	q.added = append(q.added, key)
	q.mu.Unlock()
	q.notifyWorld()
}

// Done puts the key back if it was added meanwhile.
func (q *queue) Done(key string) {
	q.TypedInterface.Done(key)
	q.notifyWorld()
}

func (q *queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.TypedInterface.Len() + len(q.added)
}

func (q *queue) ShutDown() {
	q.mu.Lock()
	q.closed = true
	q.workers.stop()
	q.mu.Unlock()
	q.TypedInterface.ShutDown()
}

// AddAfter keeps only a key's earliest time, as client-go's does.
func (q *queue) AddAfter(key string, delay time.Duration) {
	if delay <= 0 {
		q.Add(key)
		return
	}
	t := &timer{at: after(delay), id: timerID{q.process, q.number, key}, fire: func() {
		q.mu.Lock()
		delete(q.delayed, key)
		q.mu.Unlock()
		q.Add(key)
	}}
	q.mu.Lock()
	defer q.mu.Unlock()
	if earlier := q.delayed[key]; earlier != nil {
		if earlier.at <= t.at {
			return
		}
		earlier.cancelled = true
	}
	q.delayed[key] = t
	q.process.world.setTimer(t)
}

func (q *queue) AddRateLimited(key string)  { q.AddAfter(key, q.limiter.When(key)) }
func (q *queue) Forget(key string)          { q.limiter.Forget(key) }
func (q *queue) NumRequeues(key string) int { return q.limiter.NumRequeues(key) }

func (w *World) admitItems(queues []*queue) {
	slices.SortFunc(queues, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(a.process.Name(), b.process.Name()), cmp.Compare(a.number, b.number))
	})
	for _, q := range queues {
		q.mu.Lock()
		slices.Sort(q.added)
		for _, key := range q.added {
			q.TypedInterface.Add(key)
		}
		q.added = q.added[:0]
		q.mu.Unlock()
		if !q.listed {
			q.listed, w.ready = true, append(w.ready, q)
		}
	}
}

// dispatch gives one key to one idle worker, and reports whether it could.
func (w *World) dispatch() bool {
	for len(w.ready) > 0 {
		q := w.ready[0]
		frozen := q.process.workersFrozen()
		if frozen {
			q.process.park(q)
		}
		q.mu.Lock()
		canDispatch := !frozen && !q.closed && q.workers.hasFreeWorker() && q.TypedInterface.Len() > 0
		if canDispatch {
			key, _ := q.TypedInterface.Get()
			q.workers.handOut(key, q.process)
		}
		q.mu.Unlock()
		if canDispatch {
			w.syncs++
			// Resyncs fill the heap with logs without taking a step, so they count for the GC too.
			limitGarbage(w.syncs)
			return true
		}
		q.listed, w.ready = false, w.ready[1:]
	}
	return false
}

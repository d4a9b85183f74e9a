package sim

import (
	"context"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// A cluster has hundreds of workers, and most runs never keep two of one queue busy. So a model's worker starts when a key
// finds none idle, and the worker that was busy last gets the next key, since its stack has already grown.

// workerPool is the workers of one queue. The queue's lock guards it.
type workerPool struct {
	// idle has a channel for each worker that waits in Get, the latest last.
	idle []chan string
	// reserve has the workers that have not started yet.
	reserve []reserveWorkers
	// firstKey is for the worker that is starting.
	firstKey *string
}

type reserveWorkers struct {
	count int
	work  func()
}

// Work has workers call sync for each key of a queue from NewQueue, and retry it with back-off if it fails.
func (p *Process) Work(q workqueue.TypedRateLimitingInterface[string], workers int,
	sync func(ctx context.Context, key string) error) {
	work := func() {
		for key, closed := q.Get(); !closed; key, closed = q.Get() {
			if err := sync(p.ctx, key); err != nil {
				klog.FromContext(p.ctx).Error(err, "Sync failed, will retry", "key", key)
				q.AddRateLimited(key)
			} else {
				q.Forget(key)
			}
			q.Done(key)
		}
	}
	if workers > 0 {
		q.(*queue).addReserve(reserveWorkers{workers, work})
	}
}

func (q *queue) addReserve(workers reserveWorkers) {
	q.mu.Lock()
	q.workers.reserve = append(q.workers.reserve, workers)
	q.mu.Unlock()
	q.offerKeys()
}

func (q *queue) offerKeys() {
	if q.TypedInterface.Len() > 0 {
		q.notifyWorld()
	}
}

func (q *queue) Get() (key string, closed bool) {
	q.mu.Lock()
	pool := &q.workers
	if first := pool.firstKey; first != nil {
		pool.firstKey = nil
		q.mu.Unlock()
		return *first, false
	}
	if q.closed {
		q.mu.Unlock()
		return "", true
	}
	keys := make(chan string)
	pool.idle = append(pool.idle, keys)
	q.mu.Unlock()
	q.offerKeys()
	key, open := <-keys
	return key, !open
}

func (pool *workerPool) hasFreeWorker() bool {
	return len(pool.idle) > 0 || len(pool.reserve) > 0
}

// handOut gives a key to a free worker. The world is quiescent, so an idle one is already waiting for it.
func (pool *workerPool) handOut(key string, p *Process) {
	if last := len(pool.idle) - 1; last >= 0 {
		pool.idle[last] <- key
		pool.idle = pool.idle[:last]
		return
	}
	next := &pool.reserve[0]
	next.count--
	if next.count == 0 {
		pool.reserve = pool.reserve[1:]
	}
	pool.firstKey = new(key)
	p.Go(next.work)
}

func (pool *workerPool) stop() {
	for _, keys := range pool.idle {
		close(keys)
	}
	pool.idle, pool.reserve = nil, nil
}

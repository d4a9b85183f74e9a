package kubelet

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/util/goroutinemap/exponentialbackoff/exponential_backoff.go: Update
//   - pkg/kubelet/pod_workers.go: podWorkerLoop
//
// Differs on purpose: upstream starts a goroutine for each pod and each volume operation. Here they go through work
// queues, so that their order does not depend on the Go scheduler. All parts of the model share the back-off of
// volume operations, without jitter.

// The bounds of the back-off after a failure.
const (
	initialBackoff = 500 * time.Millisecond
	maximumBackoff = 2*time.Minute + 2*time.Second
)

// syncFunc does what is due for a key. If more falls due later, it says how much later.
type syncFunc func(ctx context.Context, key string) (again time.Duration, err error)

// workers is a queue with a worker for every key that is being synced, so that a slow volume
// delays no other.
type workers struct {
	process *sim.Process
	queue   workqueue.TypedRateLimitingInterface[string]
	backoff workqueue.TypedRateLimiter[string]
	sync    syncFunc
	idle    int
	timers  map[string]time.Time
}

func newWorkers(p *sim.Process, sync syncFunc) *workers {
	return &workers{
		process: p, sync: sync, timers: map[string]time.Time{},
		queue:   p.NewQueue(newBackoff()),
		backoff: newBackoff(),
	}
}

func newBackoff() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](initialBackoff, maximumBackoff)
}

func (w *workers) add(key string) { w.queue.Add(key) }

func (w *workers) addWorker() {
	w.idle++
	w.process.Work(w.queue, 1, w.run)
}

func (w *workers) run(ctx context.Context, key string) error {
	w.idle--
	if w.idle == 0 {
		w.addWorker()
	}
	again, err := w.sync(ctx, key)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	w.idle++
	if err != nil {
		again = w.backoff.When(key)
		klog.FromContext(ctx).Error(err, "Could not sync", "key", key, "durationBeforeRetry", again)
	} else {
		w.backoff.Forget(key)
	}
	if again > 0 {
		w.timers[key] = time.Now().Add(again)
		w.queue.AddAfter(key, again)
		return nil
	}
	// Settle would wait for a timer that is no longer needed. A queue cannot cancel a timer, but an earlier timer for
	// the same key replaces it.
	if w.timers[key].After(time.Now()) {
		w.queue.AddAfter(key, time.Nanosecond)
	}
	delete(w.timers, key)
	return nil
}

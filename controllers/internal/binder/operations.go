package binder

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: scheduleOperation
//   - pkg/util/goroutinemap/goroutinemap.go: Run, operationComplete
//
// Differs on purpose: upstream starts a goroutine for each operation. Here operations go through a work queue, so
// that their order does not depend on the Go scheduler.

// The bounds of the back-off after a failed operation.
const (
	initialBackoff = 500 * time.Millisecond
	maximumBackoff = 2*time.Minute + 2*time.Second
)

const maxIdleWorkers = 4

// operations runs provisioning and reclaiming concurrently with the two workers. Upstream does so because an in-tree
// plugin could take minutes. As a result, a claim can be deleted, and its deletion handled, while the write that asks
// for its volume is still in flight.
type operations struct {
	process *sim.Process
	resync  *resync
	// The queue has at least one worker for each running operation, so no operation waits for another.
	queue   queue
	workers int
	running map[string]func(context.Context) error
	failed  map[string]backoff
}

type backoff struct {
	pause time.Duration
	until time.Time
}

func newOperations(p *sim.Process, resync *resync) *operations {
	return &operations{
		process: p,
		resync:  resync,
		queue:   newQueue(p),
		running: map[string]func(context.Context) error{},
		failed:  map[string]backoff{},
	}
}

// schedule starts an operation. If one of that name is running or is in back-off, the request is dropped and not
// delayed: a later sync will make it again.
func (o *operations) schedule(name string, operation func(context.Context) error) {
	if o.running[name] != nil {
		return
	}
	if time.Now().Before(o.failed[name].until) {
		o.resync.await(name)
		return
	}
	o.running[name] = operation
	if len(o.running) > o.workers {
		o.workers++
		o.process.Go(o.work)
	}
	o.queue.Add(name)
}

// work returns once enough other workers are idle, so that a burst of claims does not leave many goroutines behind.
func (o *operations) work() {
	ctx := o.process.Context()
	for name, closed := o.queue.Get(); !closed; name, closed = o.queue.Get() {
		o.run(ctx, name)
		o.queue.Done(name)
		if ctx.Err() == nil && o.workers > len(o.running)+maxIdleWorkers {
			o.workers--
			return
		}
	}
}

func (o *operations) run(ctx context.Context, name string) {
	err := o.running[name](ctx)
	if ctx.Err() != nil {
		return
	}
	delete(o.running, name)
	if err == nil {
		delete(o.failed, name)
		return
	}
	pause := min(max(2*o.failed[name].pause, initialBackoff), maximumBackoff)
	o.failed[name] = backoff{pause: pause, until: time.Now().Add(pause)}
	klog.FromContext(ctx).Error(err, "Operation failed", "operation", name, "durationBeforeRetry", pause)
	o.resync.await(name)
}

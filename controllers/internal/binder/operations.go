package binder

import (
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// The bounds of the pause after a failed operation.
const (
	initialBackoff = 500 * time.Millisecond
	maximumBackoff = 2*time.Minute + 2*time.Second
)

const spareWorkers = 4

// operations runs provisioning and reclaiming beside the two workers, as the real controller
// does because in-tree plugins could take minutes. So a claim can be deleted, and its
// deletion handled, while the write that asks for its volume is still in flight.
type operations struct {
	process *sim.Process
	resync  *resync
	// Each operation has a worker to itself. Going through a queue, rather than starting a
	// goroutine, keeps their order out of the Go scheduler's hands.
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

// start drops the request, rather than delaying it, if an operation of that name is running
// or has just failed.
func (o *operations) start(name string, operation func(context.Context) error) {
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

// work ends when enough others are idle, so that a burst of claims leaves no crowd of goroutines.
func (o *operations) work() {
	ctx := o.process.Context()
	for name, closed := o.queue.Get(); !closed; name, closed = o.queue.Get() {
		o.run(ctx, name)
		o.queue.Done(name)
		if ctx.Err() == nil && o.workers > len(o.running)+spareWorkers {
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

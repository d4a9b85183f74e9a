package attachdetach

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// The bounds of the pause after a failed operation.
const (
	initialBackoff = 500 * time.Millisecond
	maximumBackoff = 2*time.Minute + 2*time.Second
)

const failedAttachVolume = "FailedAttachVolume"

type verb string

const (
	attach verb = "attach"
	detach verb = "detach"
)

// operation is one attempt to attach or detach: a request, then a wait for the attacher. One
// that has failed is kept for its back-off.
type operation struct {
	verb        verb
	node, scope string
	// spec and pods are those of an attach when it began. Only these pods get its Event.
	spec *v1.PersistentVolume
	pods []*v1.Pod
	// force spares a detach the last look at volumesInUse.
	force bool

	running bool
	// waitingSince is zero until the request is through. pollAt is the poll that will find an answer.
	waitingSince, pollAt time.Time
	backoff              time.Duration
	retryAt              time.Time
}

// wholeVolume is the scope that overlaps every other.
const wholeVolume = ""

// scopeOf says what an operation has to itself: the volume on one node, or everywhere.
func scopeOf(pv *v1.PersistentVolume, node string) string {
	if multiAttachAllowed(pv) {
		return node
	}
	return wholeVolume
}

func (v *volume) busy(scope string) bool {
	for other, op := range v.operations {
		if op.running && (other == scope || other == wholeVolume || scope == wholeVolume) {
			return true
		}
	}
	return false
}

// backingOff is true while a failure keeps an operation from starting. A failed detach holds
// back the next detach, but an attach only until the reconciler's next pass, and the reverse.
func (v *volume) backingOff(scope string, intended verb, next alarms) bool {
	last := v.operations[scope]
	if last != nil && last.verb == intended {
		return next.pending(backoffAlarm, last.retryAt)
	}
	return last != nil && next.pending(loopAlarm, v.failedAt.Add(loopPeriod))
}

func (c *controller) start(ctx context.Context, v *volume, scope string, op *operation) {
	if last := v.operations[scope]; last != nil && last.verb == op.verb {
		op.backoff = last.backoff
	}
	op.scope, op.running = scope, true
	v.operations[scope] = op
	name := v.attachmentName(op.node)
	c.byAttachment[name] = v
	klog.FromContext(ctx).V(2).Info("Operation started", "operation", op.verb, "node", op.node, "volumeName", v.name)

	c.requests.send(name, func(ctx context.Context) {
		request := c.createAttachment
		if op.verb == detach {
			request = c.deleteAttachment
		}
		done, err := request(ctx, v, op)
		switch {
		case ctx.Err() != nil:
			// A crash releases all workers at once, and they must leave the state alone.
			return
		case done:
			c.finish(ctx, v, op, err)
		default:
			op.waitingSince = time.Now()
		}
		c.wake(v)
	})
}

func (c *controller) finish(ctx context.Context, v *volume, op *operation, err error) {
	op.running = false
	if op.verb == attach {
		v.spec = op.spec
	}
	logger := klog.FromContext(ctx).WithValues("operation", op.verb, "node", op.node, "volumeName", v.name)
	if err != nil {
		c.markUncertain(v, op.node)
		v.failedAt = time.Now()
		op.backoff = min(max(2*op.backoff, initialBackoff), maximumBackoff)
		op.retryAt = v.failedAt.Add(op.backoff)
		logger.Error(err, "Operation failed", "durationBeforeRetry", op.backoff)
		for _, pod := range op.pods {
			c.recorder.Eventf(pod, v1.EventTypeWarning, failedAttachVolume, "AttachVolume.Attach failed for volume %q : %v", op.spec.Name, err)
		}
		return
	}

	delete(v.operations, op.scope)
	logger.Info("Operation succeeded")
	if op.verb == detach {
		c.markDetached(v, op.node)
		return
	}
	for _, pod := range op.pods {
		c.recorder.Eventf(pod, v1.EventTypeNormal, "SuccessfulAttachVolume", "AttachVolume.Attach succeeded for volume %q ", op.spec.Name)
	}
	c.markAttached(v, op.node)
}

// requests runs the API calls of operations beside the reconciler. Going through a queue,
// rather than starting goroutines, keeps their order out of the Go scheduler's hands.
type requests struct {
	process  *sim.Process
	queue    queue
	workers  int
	inFlight map[string]func(context.Context)
}

func newRequests(p *sim.Process) *requests {
	return &requests{process: p, queue: newQueue(p), inFlight: map[string]func(context.Context){}}
}

func (r *requests) send(attachment string, request func(context.Context)) {
	r.inFlight[attachment] = request
	if len(r.inFlight) > r.workers {
		r.workers++
		r.process.Work(r.queue, 1, r.run)
	}
	r.queue.Add(attachment)
}

func (r *requests) run(ctx context.Context, attachment string) error {
	r.inFlight[attachment](ctx)
	if ctx.Err() == nil {
		delete(r.inFlight, attachment)
	}
	return nil
}

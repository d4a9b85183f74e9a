package attachdetach

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/volume/util/operationexecutor/operation_executor.go: AttachVolume, DetachVolume
//   - pkg/volume/util/operationexecutor/operation_generator.go: GenerateAttachVolumeFunc, GenerateDetachVolumeFunc
//   - pkg/volume/util/nestedpendingoperations/nestedpendingoperations.go: Run, IsOperationPending,
//     IsOperationSafeToRetry
//
// Differs on purpose: upstream gives each operation a goroutine that blocks while it waits for the attacher. Here the
// API requests go through a work queue, so that their order does not depend on the Go scheduler, and the reconciler
// does the waiting.

// The bounds of the back-off after a failed operation.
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
	// unverified makes a detach skip the final check of volumesInUse.
	unverified bool

	running bool
	// waitingSince is zero until the API request has succeeded. pollAt is the time of the poll that will find a
	// result.
	waitingSince, pollAt time.Time
	backoff              time.Duration
	retryAt              time.Time
}

// wholeVolume is the scope that overlaps every other.
const wholeVolume = ""

// scopeOf says which other operations one excludes: those for the volume on the same node if the volume can be
// attached to many nodes, and otherwise all those for the volume.
func scopeOf(pv *v1.PersistentVolume, node string) string {
	if multiAttachAllowed(pv) {
		return node
	}
	return wholeVolume
}

func (v *volume) operationPending(scope string) bool {
	for other, op := range v.operations {
		if op.running && (other == scope || other == wholeVolume || scope == wholeVolume) {
			return true
		}
	}
	return false
}

// waitForBackoff reports whether an earlier failure keeps an operation from starting, and if so sets a timer. The
// back-off applies only to an operation with the same verb. The opposite operation waits only for the reconciler's
// next pass.
func (v *volume) waitForBackoff(scope string, intended verb, next wakeups) bool {
	last := v.operations[scope]
	if last != nil && last.verb == intended {
		return next.waitUntil(backoffTimer, last.retryAt)
	}
	return last != nil && next.waitUntil(loopTimer, v.failedAt.Add(loopPeriod))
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
			// A crash unblocks all workers at once, so they must not touch shared state.
			return
		case done:
			c.finish(ctx, v, op, err)
		default:
			op.waitingSince = time.Now()
		}
		c.enqueue(v)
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
			c.recorder.Eventf(pod, v1.EventTypeWarning, failedAttachVolume,
				"AttachVolume.Attach failed for volume %q : %v", op.spec.Name, err)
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
		c.recorder.Eventf(pod, v1.EventTypeNormal, "SuccessfulAttachVolume",
			"AttachVolume.Attach succeeded for volume %q ", op.spec.Name)
	}
	c.markAttached(v, op.node)
}

// requests runs the API requests of operations concurrently with the reconciler, with a worker for each.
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

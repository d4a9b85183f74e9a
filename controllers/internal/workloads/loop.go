package workloads

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Upstream: none. Each upstream controller has a worker loop of its own. This one serves them all, and cancels timers
// that Settle would otherwise wait for.

const workers = 5

// loop is a controller's work queue, with timers that end when they are no longer needed.
type loop struct {
	queue workqueue.TypedRateLimitingInterface[string]
	sync  func(ctx context.Context, key string) error
	// wanted holds the keys whose sync in progress has called after, and armed those that
	// may have a timer from an earlier sync.
	wanted, armed map[string]bool
}

func (c *shared) newLoop(sync func(ctx context.Context, key string) error) *loop {
	l := &loop{
		queue: c.process.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
		sync:  sync, wanted: map[string]bool{}, armed: map[string]bool{},
	}
	c.loops = append(c.loops, l)
	return l
}

func (l *loop) add(object metav1.Object) { l.queue.Add(keyOf(object)) }

// after asks for another sync. Each sync that still needs it must ask again.
func (l *loop) after(key string, delay time.Duration) {
	l.wanted[key] = true
	l.queue.AddAfter(key, delay)
}

func (l *loop) process(ctx context.Context, key string) error {
	err := l.sync(ctx, key)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		err = nil // The object is about to be deleted itself.
	}
	switch {
	case err != nil || l.wanted[key]:
		l.armed[key] = true
	case l.armed[key]:
		// A queue cannot cancel a timer, but an earlier one replaces it.
		delete(l.armed, key)
		l.queue.AddAfter(key, time.Nanosecond)
	}
	delete(l.wanted, key)
	return err
}

func keyOf(object metav1.Object) string { return cache.MetaObjectToName(object).String() }

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

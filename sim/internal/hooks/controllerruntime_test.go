package hooks

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// The self-check can only look at controller-runtime's version. These tests try out, on the version in go.mod, each
// thing that the version stands for.

func TestOnlyTheTestedMinorOfControllerRuntimeIsAccepted(t *testing.T) {
	for version, accepted := range map[string]bool{
		testedControllerRuntime + ".9": true, "(devel)": true,
		testedControllerRuntime + "0.0": false, "v0.24.1": false, "v1.0.0": false,
	} {
		err := checkControllerDependencies(func(string, uintptr) string { return version })
		if accepted {
			assert.NoError(t, err, version)
		} else {
			assert.ErrorContains(t, err, "does not support this version of sigs.k8s.io/controller-runtime", version)
		}
	}
}

func TestTheLinknamesReachControllerRuntime(t *testing.T) {
	assert.Same(t, &metricsserver.DefaultBindAddress, &metricsAddress)
	assert.Same(t, &log.Log, &rootLogger)
	assert.Implements(t, (*interface{ Fulfill(logr.LogSink) })(nil), rootLogger.GetSink())

	register := func() error {
		_, err := controller.NewUnmanaged("twice", controller.Options{Reconciler: reconcile.Func(nil)})
		return err
	}
	require.NoError(t, register())
	require.ErrorContains(t, register(), "already exists")
	assert.True(t, controllerNames.Has("twice"))
	clear(controllerNames)
}

// valueSink notes the two moments that are recognised by their log values.
type valueSink struct {
	logr.LogSink
	reconcile, kindSource *atomic.Bool
}

func (s valueSink) WithValues(values ...any) logr.LogSink {
	s.reconcile.CompareAndSwap(false, BeginsReconcile(values))
	s.kindSource.CompareAndSwap(false, BeginsKindSource(values))
	return s
}

// oneRequest has the description of a kind source, but needs no cache.
type oneRequest struct{}

func (oneRequest) String() string {
	kind := source.Kind(nil, &corev1.Pod{}, &handler.TypedEnqueueRequestForObject[*corev1.Pod]{})
	return kind.(interface{ String() string }).String()
}

func (oneRequest) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	queue.Add(reconcile.Request{})
	return nil
}

func TestTheLogValuesMarkSourcesAndReconciles(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sink := valueSink{log.NullLogSink{}, new(atomic.Bool), new(atomic.Bool)}
	c, err := controller.NewUnmanaged("logging", controller.Options{
		SkipNameValidation: new(true), Logger: logr.New(sink),
		Reconciler: reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
			assert.True(t, sink.reconcile.Load(), "the value is added before Reconcile is called")
			cancel()
			return reconcile.Result{}, nil
		}),
	})
	require.NoError(t, err)
	require.NoError(t, c.Watch(oneRequest{}))
	require.NoError(t, c.Start(ctx))
	assert.True(t, sink.kindSource.Load())
}

// slowCache does not fill until its channel is closed.
type slowCache struct {
	cache.Cache
	waiting func()
	filled  chan struct{}
}

func (slowCache) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (c slowCache) WaitForCacheSync(context.Context) bool {
	c.waiting()
	<-c.filled
	return true
}

// observedContext ends with an error that calls a function whenever errors.Is looks at it, as sim's context does.
type observedContext struct {
	context.Context
	err *observedError
}

// Value hides the inner context, so that derived contexts get this one's error.
func (observedContext) Value(any) any { return nil }

func (c observedContext) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return c.err
}

type observedError struct{ compared func() }

func (*observedError) Error() string { return context.Canceled.Error() }

func (e *observedError) Is(target error) bool {
	e.compared()
	return target == context.Canceled //nolint:errorlint // This method is what errors.Is compares with.
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("this test has no API server")
}

func TestTheManagersStartLoopIsRecognised(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	slow := slowCache{waiting: cancel, filled: make(chan struct{})}
	m, err := manager.New(&rest.Config{Host: "http://csisim.invalid", Transport: noNetwork{}}, manager.Options{
		Logger: logr.New(log.NullLogSink{}), Metrics: metricsserver.Options{BindAddress: "0"},
		NewCache: func(*rest.Config, cache.Options) (cache.Cache, error) { return slow, nil },
	})
	require.NoError(t, err)

	fill := sync.OnceFunc(func() { close(slow.filled) })
	// If the loop is never recognised, this ends its spinning so that the test can fail.
	defer time.AfterFunc(10*time.Second, fill).Stop()
	var recognised atomic.Bool
	assert.NoError(t, m.Start(observedContext{ctx, &observedError{func() {
		if InManagerStartLoop() {
			recognised.Store(true)
			fill()
		}
	}}}))
	assert.True(t, recognised.Load())
	assert.False(t, InManagerStartLoop())
}

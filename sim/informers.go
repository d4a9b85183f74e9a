package sim

import (
	"context"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/internal/informer"
)

// Informers is a shared informer factory whose informers behave the same in every run:
// handlers are called one at a time, and listers give sorted results.
type Informers struct {
	process *Process
	resync  time.Duration
	started time.Duration
	// fields has the field selectors of Select.
	fields map[reflect.Type]string
	byType map[informerKey]cache.SharedIndexInformer
	all    []cache.SharedIndexInformer
	// running is how many of all have been started.
	running  int
	guarded  bool
	skipIdle bool
}

type informerKey struct {
	goType reflect.Type
	// gvk tells unstructured kinds apart.
	gvk schema.GroupVersionKind
}

// Informers makes a factory with a default resync period; zero is none.
func (p *Process) Informers(resync time.Duration) *Informers {
	return &Informers{
		process: p, resync: resync,
		fields: map[reflect.Type]string{}, byType: map[informerKey]cache.SharedIndexInformer{},
	}
}

// Core gives the informers of the core group.
func (f *Informers) Core() core.Interface { return core.New(factory{f}, metav1.NamespaceAll, nil) }

// Select narrows the informer for a kind, before its first use, by a field selector.
func (f *Informers) Select(example runtime.Object, fieldSelector string) {
	f.fields[reflect.TypeOf(example)] = fieldSelector
}

// SkipIdleResyncs declares that what the process does on a resync depends only on its caches, and not on the time. A
// resync that led to nothing is then skipped until something happens. Call it before the first informer is made.
func (f *Informers) SkipIdleResyncs() { f.skipIdle = true }

// For is the informer for the kind of example, which for a custom kind is unstructured.
func (f *Informers) For(example runtime.Object) cache.SharedIndexInformer {
	kind := informerKey{reflect.TypeOf(example), example.GetObjectKind().GroupVersionKind()}
	if _, untyped := example.(runtime.Unstructured); !untyped {
		kind.gvk = schema.GroupVersionKind{}
	}
	if existing := f.byType[kind]; existing != nil {
		return existing
	}
	p := f.process
	kinds, _, err := builtin.Scheme.ObjectKinds(example)
	if err != nil {
		p.Exit(err.Error())
	}
	resource, ok := p.world.server.ResourceForKind(kinds[0])
	if !ok {
		p.Exit("the API server does not serve " + kinds[0].String())
	}
	fields := f.fields[kind.goType]
	request := func(verb apiserver.Verb, options metav1.ListOptions) apiserver.Request {
		options.FieldSelector = fields
		return apiserver.Request{Verb: verb, Resource: resource.GroupVersionResource, ListOptions: options}
	}
	made := p.newInformer(informerClock{Process: p, skipIdle: f.skipIdle}, resource.Short, f.resync, &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			response := transport{p}.Do(ctx, p.fromWatchCache(request(apiserver.List, options)))
			if resource.Custom && apierrors.IsNotFound(response.Err) {
				return &unstructured.UnstructuredList{}, nil // Its objects went with its definition.
			}
			return response.Object, response.Err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return transport{p}.Watch(ctx, request(apiserver.Watch, options))
		},
	})
	if f.guarded {
		p.detectMutations(made, resource.Short)
	}
	f.byType[kind], f.all = made, append(f.all, made)
	return made
}

func (p *Process) newInformer(
	clock informer.Clock, kind string, resync time.Duration, source cache.ListerWatcherWithContext,
) cache.SharedIndexInformer {
	made := informer.New(clock, kind, resync, source)
	informer.UseBacklog(made, &p.notifications)
	p.spec.hasInformers.Store(true)
	return made
}

// Start starts the informers that have been asked for and are not running yet.
func (f *Informers) Start() {
	if f.running == 0 {
		f.started = now()
	}
	for _, each := range f.all[f.running:] {
		f.process.Go(func() { each.RunWithContext(f.process.ctx) })
	}
	f.running = len(f.all)
}

// Sync starts the informers and waits for their caches. It reports false if the process died.
func (f *Informers) Sync() bool {
	f.Start()
	for _, each := range f.all {
		select {
		case <-each.HasSyncedChecker().Done():
		case <-f.process.ctx.Done():
			return false
		}
	}
	return true
}

// NextResync is the time until the informers next resync.
func (f *Informers) NextResync() time.Duration {
	if f.resync == 0 {
		return 0
	}
	return f.resync - (now()-f.started)%f.resync
}

// factory implements the interface that client-go's typed informers need.
type factory struct{ informers *Informers }

func (f factory) Start(<-chan struct{})             { f.informers.Start() }
func (f factory) InformerName() *cache.InformerName { return nil }
func (f factory) InformerFor(example runtime.Object, _ internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	return f.informers.For(example)
}

// informerClock puts an informer's timers among the world's.
type informerClock struct {
	*Process
	skipIdle bool
}

func (c informerClock) Every(name string, period time.Duration, f func()) {
	tick := &timer{at: after(period), id: timerID{process: c.Process, key: name}, background: true}
	// Both counts only grow, so their sum stays the same only while nothing happens.
	lastActivity := -1
	tick.fire = func() {
		activity := c.world.activity + len(c.world.trace)
		if !c.skipIdle || activity != lastActivity {
			f()
		}
		lastActivity = activity
		tick.at += period
		c.world.setTimer(tick)
	}
	c.world.setTimer(tick)
}

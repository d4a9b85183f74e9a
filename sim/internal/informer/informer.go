// Package informer is a cache.SharedIndexInformer that behaves the same in every run.
//
// client-go's informer resyncs and relists in map order, adds jitter to its back-off, and runs each handler on a
// goroutine that races with the cache. This one keeps client-go's indexer and its protocol with the server, and does
// everything on one goroutine in key order.
package informer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// Clock is where an informer gets its timers.
type Clock interface {
	// Sleep blocks for d, and reports false if the informer should stop.
	Sleep(name string, d time.Duration) bool
	// Every calls f, which must not block, once a period.
	Every(name string, period time.Duration, f func())
}

type informer struct {
	name     string
	clock    Clock
	source   cache.ListerWatcherWithContext
	resync   time.Duration
	store    sortedIndexer
	detector *mutationDetector
	// beforeNotify, if set, is called before the handlers are notified of each change.
	beforeNotify func()
	backlog      Backlog
	// deferred holds the notifications of a list until all of the list is in the cache.
	deferred *[]func(cache.ResourceEventHandler)
	synced   chan struct{}
	// resyncDue tells the loop that some handler's due flag is set.
	resyncDue chan struct{}
	stopped   atomic.Bool

	mu        sync.Mutex
	started   bool
	handlers  []*registration
	version   string
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext
}

type registration struct {
	cache.ResourceEventHandler
	*informer
	period time.Duration
	due    atomic.Bool
}

// New makes an informer. With a resync of zero no handler is ever resynced.
func New(clock Clock, name string, resync time.Duration, source cache.ListerWatcherWithContext) cache.SharedIndexInformer {
	indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	return &informer{
		name: name, clock: clock, source: source, resync: resync,
		synced: make(chan struct{}), resyncDue: make(chan struct{}, 1),
		store: sortedIndexer{cache.NewIndexer(cache.DeletionHandlingMetaNamespaceKeyFunc, indexers)},
	}
}

// BeforeNotify makes an informer call wait before it notifies its handlers of each change. The handlers then learn of a
// list only once all of it is in the cache. The informer must come from New and must not have started.
func BeforeNotify(made cache.SharedIndexInformer, wait func()) { made.(*informer).beforeNotify = wait }

func (i *informer) notify(handlers []*registration, notification func(cache.ResourceEventHandler)) {
	if i.beforeNotify != nil && len(handlers) > 0 {
		defer utilruntime.HandleCrash()
		i.beforeNotify()
	}
	for _, handler := range handlers {
		notification(handler)
	}
}

// notifyAll must be called from the informer's own goroutine.
func (i *informer) notifyAll(notification func(cache.ResourceEventHandler)) {
	if i.deferred != nil {
		*i.deferred = append(*i.deferred, notification)
	} else {
		i.notifyInTurn(i.currentHandlers(), notification)
	}
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithResyncPeriod(handler, i.resync)
}

func (i *informer) AddEventHandlerWithOptions(
	handler cache.ResourceEventHandler, options cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	if options.ResyncPeriod == nil {
		return i.AddEventHandler(handler)
	}
	return i.AddEventHandlerWithResyncPeriod(handler, *options.ResyncPeriod)
}

func (i *informer) AddEventHandlerWithResyncPeriod(
	handler cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	added := &registration{ResourceEventHandler: handler, informer: i}
	if i.resync > 0 && period > 0 {
		added.period = max(period, time.Second)
	}
	i.mu.Lock()
	i.handlers = append(slices.Clip(i.handlers), added)
	started := i.started
	i.mu.Unlock()
	if started {
		added.scheduleResync()
		// These skip the backlog, because the registration counts as synced as soon as it is returned.
		for _, object := range i.store.List() {
			i.notify([]*registration{added}, func(h cache.ResourceEventHandler) { h.OnAdd(object, true) })
		}
	}
	return added, nil
}

func (i *informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.handlers = slices.DeleteFunc(slices.Clone(i.handlers), func(r *registration) bool { return r == handle })
	return nil
}

func (i *informer) currentHandlers() []*registration {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.handlers
}

func (r *registration) scheduleResync() {
	if r.period == 0 {
		return
	}
	r.clock.Every(r.name, r.period, func() {
		r.due.Store(true)
		select {
		case r.resyncDue <- struct{}{}:
		default:
		}
	})
}

func (i *informer) GetStore() cache.Store                 { return i.store }
func (i *informer) GetIndexer() cache.Indexer             { return i.store }
func (i *informer) AddIndexers(more cache.Indexers) error { return i.store.AddIndexers(more) }
func (i *informer) GetController() cache.Controller       { return i }
func (i *informer) Run(stop <-chan struct{})              { i.RunWithContext(wait.ContextForChannel(stop)) }
func (i *informer) IsStopped() bool                       { return i.stopped.Load() }
func (i *informer) HasSynced() bool                       { return cache.IsDone(i) }
func (i *informer) HasSyncedChecker() cache.DoneChecker   { return i }
func (i *informer) Name() string                          { return i.name }
func (i *informer) Done() <-chan struct{}                 { return i.synced }

func (i *informer) LastSyncResourceVersion() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.version
}

func (i *informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

func (i *informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	return i.beforeStart(func() { i.onError = handler })
}

func (i *informer) SetTransform(transform cache.TransformFunc) error {
	return i.beforeStart(func() { i.transform = transform })
}

func (i *informer) beforeStart(change func()) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.started {
		return errors.New("informer has already started")
	}
	change()
	return nil
}

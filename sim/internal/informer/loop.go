package informer

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// These are the back-off of client-go's reflector, without the jitter.
const (
	firstBackoff = 800 * time.Millisecond
	maxBackoff   = 30 * time.Second
	resetBackoff = 2 * time.Minute
)

// errShortWatch keeps an informer from spinning on a server that closes watches at once.
var errShortWatch = errors.New("very short watch: it lasted less than a second and brought no events")

func (i *informer) RunWithContext(ctx context.Context) {
	if err := i.beforeStart(func() { i.started = true }); err != nil {
		return
	}
	defer i.stopped.Store(true)
	for _, handler := range i.currentHandlers() {
		handler.scheduleResync()
	}
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := i.list(ctx)
		for err == nil {
			err = i.watch(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		i.handleError(ctx, err)
		if time.Since(began) > resetBackoff {
			backoff = firstBackoff
		}
		if alive := i.clock.Sleep("relist "+i.name, backoff); !alive {
			return
		}
	}
}

func (i *informer) handleError(ctx context.Context, err error) {
	if i.onError != nil {
		// Handlers read only the reflector's name.
		i.onError(ctx, cache.NewNamedReflector(i.name, &cache.ListWatch{}, nil, i.store, 0), err)
		return
	}
	klog.FromContext(ctx).V(2).Info("Watch ended, will list again", "type", i.name, "err", err)
}

// list makes the cache equal to the server's state, and tells the handlers the difference.
func (i *informer) list(ctx context.Context) error {
	var options metav1.ListOptions
	if i.LastSyncResourceVersion() == "" {
		// Like a reflector's, the first list accepts whatever a watch cache has.
		options.ResourceVersion = "0"
	}
	list, err := i.source.ListWithContext(ctx, options)
	if err != nil {
		return err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, item := range items {
		key, err := cache.MetaNamespaceKeyFunc(item)
		if err != nil {
			return err
		}
		listed[key] = true
	}
	var deferred []func(cache.ResourceEventHandler)
	if i.beforeNotify != nil {
		i.deferred = &deferred
		defer func() { i.deferred = nil }()
	}
	for _, key := range i.store.ListKeys() {
		if last, _, _ := i.store.GetByKey(key); !listed[key] {
			if err := i.remove(cache.DeletedFinalStateUnknown{Key: key, Obj: last}); err != nil {
				return err
			}
		}
	}
	for _, item := range items {
		if err := i.apply(watch.Modified, item); err != nil {
			return err
		}
	}
	i.setVersion(list)
	handlers := i.currentHandlers()
	for _, notification := range deferred {
		i.notifyInTurn(handlers, notification)
	}
	i.markSyncedInTurn()
	return nil
}

// watch follows one watch. It gives nil if a new watch can resume where this one ended, without a list.
func (i *informer) watch(ctx context.Context) error {
	began := time.Now()
	opened, err := i.source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: i.LastSyncResourceVersion(), Watch: true})
	if err != nil {
		return err
	}
	defer opened.Stop()
	for events := 0; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-i.resyncDue:
			i.resyncHandlers()
		case event, open := <-opened.ResultChan():
			switch {
			case !open && events == 0 && time.Since(began) < time.Second:
				return errShortWatch
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			}
			if err := i.apply(event.Type, event.Object); err != nil {
				return err
			}
			i.setVersion(event.Object)
			events++
		}
	}
}

func (i *informer) setVersion(object runtime.Object) {
	if versioned, err := meta.CommonAccessor(object); err == nil {
		i.mu.Lock()
		i.version = versioned.GetResourceVersion()
		i.mu.Unlock()
		i.store.Bookmark(versioned.GetResourceVersion())
	}
}

func (i *informer) apply(change watch.EventType, received runtime.Object) (err error) {
	if change == watch.Bookmark {
		return nil
	}
	var object any = received
	if i.transform != nil {
		if object, err = i.transform(object); err != nil {
			return err
		}
	}
	if change == watch.Deleted {
		return i.remove(object)
	}
	old, known, err := i.store.Get(object)
	if err != nil {
		return err
	}
	if err := i.store.Update(object); err != nil {
		return err
	}
	i.detector.replace(object, true)
	i.notifyAll(func(handler cache.ResourceEventHandler) {
		if known {
			handler.OnUpdate(old, object)
		} else {
			handler.OnAdd(object, !i.HasSynced())
		}
	})
	return nil
}

func (i *informer) remove(object any) error {
	if err := i.store.Delete(object); err != nil {
		return err
	}
	i.detector.replace(object, false)
	i.notifyAll(func(handler cache.ResourceEventHandler) { handler.OnDelete(object) })
	return nil
}

func (i *informer) resyncHandlers() {
	for _, handler := range i.currentHandlers() {
		if due := handler.due.Swap(false); due {
			for _, object := range i.store.List() {
				i.notifyInTurn([]*registration{handler}, func(h cache.ResourceEventHandler) { h.OnUpdate(object, object) })
			}
		}
	}
}

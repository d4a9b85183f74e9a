package informer

import (
	"slices"

	"k8s.io/client-go/tools/cache"
)

// Backlog lets handlers fall behind the cache. It runs what is added to it later, one at a time and in order.
type Backlog interface {
	// Active reports whether notifications must be added to the backlog, and not be delivered at once.
	Active() bool
	Add(notify func())
}

// UseBacklog gives an informer a backlog. The informer must come from New and must not have started.
func UseBacklog(made cache.SharedIndexInformer, backlog Backlog) { made.(*informer).backlog = backlog }

func (i *informer) behind() bool { return i.backlog != nil && i.backlog.Active() }

// notifyInTurn notifies handlers now, or after the backlog if there is one.
func (i *informer) notifyInTurn(handlers []*registration, notification func(cache.ResourceEventHandler)) {
	if !i.behind() {
		i.notify(handlers, notification)
		return
	}
	i.backlog.Add(func() {
		current := i.currentHandlers()
		removed := func(handler *registration) bool { return !slices.Contains(current, handler) }
		i.notify(slices.DeleteFunc(slices.Clone(handlers), removed), notification)
	})
}

// markSyncedInTurn waits for the backlog too. A handler's registration counts as synced when its informer does, and
// client-go promises that the handler has by then been told of the first list.
func (i *informer) markSyncedInTurn() {
	mark := func() {
		if !i.HasSynced() {
			close(i.synced)
		}
	}
	if i.behind() {
		i.backlog.Add(mark)
	} else {
		mark()
	}
}

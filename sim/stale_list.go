package sim

import (
	"slices"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/apiserver"
)

// pastState is an earlier state of the store.
type pastState struct {
	revision uint64
	// step is the last step whose writes are all part of the state.
	step int
}

// StartStale is Start for a process that reaches an API server whose watch cache lags. The first list of each of its
// informers lacks the latest writes, and its watch then brings them. Each trace.Change counts as one write. The lists
// lack no write of the set-up, nor any before it.
func (w *World) StartStale(name string, writes int) bool { return w.start(name, w.stateBefore(writes)) }

// stateBefore undoes the latest writes. It returns zero if there is none to undo.
func (w *World) stateBefore(writes int) (past pastState) {
	revision := w.server.Revision()
	for i := len(w.trace) - 1; i >= 0 && writes > 0 && !w.trace[i].Setup; i-- {
		for _, change := range slices.Backward(w.trace[i].Changes) {
			// Events have a revision counter of their own.
			if writes > 0 && change.Object.Kind != names.Event {
				revision--
				past = pastState{revision: revision, step: i}
			}
			writes--
		}
	}
	return past
}

// fromWatchCache makes a list stale if the process was started so, and the list accepts any resourceVersion.
func (p *Process) fromWatchCache(request apiserver.Request) apiserver.Request {
	if request.Verb == apiserver.List && request.ListOptions.ResourceVersion == "0" && request.Resource.Resource != "events" {
		request.CachedRevision = p.stale.revision
	}
	return request
}

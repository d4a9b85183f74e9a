package sim

import (
	"iter"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"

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
	for step, revision := range w.writesSinceSetup() {
		if writes <= 0 {
			break
		}
		writes--
		if revision > 0 {
			past = pastState{revision: revision - 1, step: step - 1}
		}
	}
	return past
}

// writesSinceSetup yields the step and the revision of each trace.Change, latest first. The revision is zero for an
// Event, since Events have a counter of their own.
func (w *World) writesSinceSetup() iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		latest := w.server.Revision()
		for i := len(w.trace) - 1; i >= 0 && !w.trace[i].Setup; i-- {
			for _, change := range slices.Backward(w.trace[i].Changes) {
				var revision uint64
				if change.Object.Kind != names.Event {
					revision, latest = latest, latest-1
				}
				if !yield(w.trace[i].N, revision) {
					return
				}
			}
		}
	}
}

// findCauses names the write behind each event that a new watch replays. After a stale list these may be all that a
// process ever hears of a write, and the checks follow a write into a cache by its cause.
func (s *stream) findCauses() {
	if s.process.stale.revision == 0 || s.kind == names.Event {
		return
	}
	steps := map[string]int{}
	for step, revision := range s.process.world.writesSinceSetup() {
		if step <= s.process.stale.step {
			break
		}
		steps[strconv.FormatUint(revision, 10)] = step
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, event := range s.backlog {
		if accessor, err := meta.Accessor(event.Object); err == nil {
			s.backlog[i].cause = steps[accessor.GetResourceVersion()]
		}
	}
}

// fromWatchCache makes a list stale if the process was started so, and the list accepts any resourceVersion.
func (p *Process) fromWatchCache(request apiserver.Request) apiserver.Request {
	if request.Verb == apiserver.List && request.ListOptions.ResourceVersion == "0" && request.Resource.Resource != "events" {
		request.CachedRevision = p.stale.revision
	}
	return request
}

package sim

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// stream is one open watch. Its events queue without limit, and only the first is a
// waiting step, so a watch lags by itself and never drops or reorders.
type stream struct {
	process *Process
	kind    string
	result  chan watch.Event
	// ticket is withdrawn when the watch stops.
	ticket      *ticket
	unsubscribe func()

	mu      sync.Mutex
	backlog []pendingEvent
	offered bool
}

type pendingEvent struct {
	watch.Event
	cause, born int
}

// ShareWatchedObjects promises that the process never changes an object that a watch has brought
// it. It then gets the API server's own, and a big world need not hold a copy for each cache.
func (p *Process) ShareWatchedObjects() { p.sharing.Store(true) }

func (t transport) Watch(ctx context.Context, request apiserver.Request) (watch.Interface, error) {
	p, w := t.process, t.process.world
	if p == w.user {
		return w.server.Transport().Watch(ctx, request)
	}
	// Opening is a single step: a late reply would look just like a lagging watch.
	open := &waiting{step: w.describe(request), ticket: newTicket(ctx)}
	s := &stream{process: p, kind: open.step.Object.Kind, result: make(chan watch.Event, 1), ticket: &ticket{}}
	var err error
	open.apply = func(fault *trace.Failure) {
		if fault != nil {
			err = apiFault(fault)
		} else {
			w.writing.Store(0)
			s.unsubscribe, err = w.server.Subscribe(request, s.enqueue)
		}
		open.step.Failure = apiFailure(err)
		if err == nil {
			context.AfterFunc(p.ctx, s.Stop)
		}
		close(open.ticket.done)
	}
	if err := p.park(ctx, open); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *stream) enqueue(event watch.Event) {
	w := s.process.world
	s.mu.Lock()
	s.backlog = append(s.backlog, pendingEvent{event, int(w.writing.Load()), int(w.batch.Load()) + 1})
	s.mu.Unlock()
	s.touch()
}

func (s *stream) touch() { s.process.world.post(func(m *mail) { m.watches = append(m.watches, s) }) }

// offer makes a step of the first event, unless that has been done.
func (s *stream) offer() *waiting {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offered || len(s.backlog) == 0 {
		return nil
	}
	event := s.backlog[0]
	s.offered, s.backlog = true, s.backlog[1:]
	head := &waiting{
		process: s.process, born: event.born, ticket: s.ticket, ready: s.hasRoom,
		step: trace.Step{
			Kind: trace.Watch, Process: s.process.Name(), Verb: "watch", Object: refTo(s.kind, event.Object),
			Cause: event.cause, Detail: string(event.Type),
		},
	}
	if accessor, err := meta.Accessor(event.Object); err == nil {
		head.step.Version = accessor.GetResourceVersion()
	}
	head.apply = func(fault *trace.Failure) {
		if fault != nil {
			head.step.Failure = s.breakOff(fault.Code)
			return
		}
		if !s.process.sharing.Load() {
			event.Object = event.Object.DeepCopyObject()
		}
		s.result <- event.Event
		s.mu.Lock()
		s.offered = false
		s.mu.Unlock()
		s.touch()
	}
	return head
}

func (s *stream) hasRoom() bool { return len(s.result) == 0 }

// breakOff ends the watch in place of delivering an event.
func (s *stream) breakOff(code string) *trace.Failure {
	defer close(s.result)
	s.Stop()
	if code == watchClosed {
		return &trace.Failure{Code: watchClosed, Message: "the server closed the watch"}
	}
	expired := apierrors.NewResourceExpired("too old resource version")
	s.result <- watch.Event{Type: watch.Error, Object: expired.ErrStatus.DeepCopy()}
	return apiFailure(expired)
}

func (s *stream) ResultChan() <-chan watch.Event { return s.result }

func (s *stream) Stop() {
	if !s.ticket.withdrawn.Swap(true) {
		s.unsubscribe()
		s.process.withdraw(s.ticket)
	}
}

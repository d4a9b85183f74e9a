package sim

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// stream is one open watch. Its events queue without limit, and only the first is a waiting step, so each watch lags
// independently and never drops or reorders events.
type stream struct {
	process *Process
	kind    string
	result  chan watch.Event
	// caller is withdrawn when the watch stops, which removes its waiting step.
	caller      *blockedCaller
	unsubscribe func()

	mu      sync.Mutex
	backlog []pendingEvent
	offered bool
}

type pendingEvent struct {
	watch.Event
	// cause is the number of the step that made the write, and batch is as in waitingStep.
	cause, batch int
}

// ShareWatchedObjects declares that the process never changes an object that it got from a watch. It then gets the API
// server's own objects and not copies, which saves memory in a large world.
func (p *Process) ShareWatchedObjects() { p.sharesObjects.Store(true) }

func (t transport) Watch(ctx context.Context, request apiserver.Request) (watch.Interface, error) {
	p, w := t.process, t.process.world
	if p == w.user {
		return w.server.Transport().Watch(ctx, request)
	}
	// Opening a watch has no reply step, because a late reply would look just like a lagging watch.
	open := &waitingStep{step: w.describe(request), caller: newBlockedCaller(ctx)}
	s := &stream{process: p, kind: open.step.Object.Kind, result: make(chan watch.Event, 1), caller: &blockedCaller{}}
	var err error
	open.apply = func(fault *trace.Failure) {
		if fault != nil {
			err = apiFault(fault)
		} else {
			w.writing.Store(0)
			s.unsubscribe, err = w.server.Subscribe(request, s.enqueue)
			s.findCauses()
		}
		open.step.Failure = apiFailure(err)
		if err == nil {
			p.atExit(s.Stop)
		}
		close(open.caller.done)
	}
	if err := p.block(ctx, open); err != nil {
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
	s.notifyWorld()
}

func (s *stream) notifyWorld() {
	s.process.world.post(func(m *inboxItems) { m.watches = append(m.watches, s) })
}

// offer makes a step of the first event, unless that has been done.
func (s *stream) offer() *waitingStep {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offered || len(s.backlog) == 0 {
		return nil
	}
	event := s.backlog[0]
	s.offered, s.backlog = true, s.backlog[1:]
	head := &waitingStep{
		process: s.process, batch: event.batch, caller: s.caller, ready: s.hasRoom,
		step: trace.Step{
			Kind: trace.Watch, Process: s.process.Name(), Verb: names.WatchVerb, Object: refTo(s.kind, event.Object),
			Cause: event.cause, Detail: string(event.Type),
		},
	}
	if accessor, err := meta.Accessor(event.Object); err == nil {
		head.step.Version = accessor.GetResourceVersion()
	}
	head.apply = func(fault *trace.Failure) {
		if fault != nil {
			head.step.Failure = s.fail(fault.Code)
			return
		}
		if !s.process.sharesObjects.Load() {
			event.Object = event.Object.DeepCopyObject()
		}
		s.result <- event.Event
		s.mu.Lock()
		s.offered = false
		s.mu.Unlock()
		s.notifyWorld()
	}
	return head
}

func (s *stream) hasRoom() bool { return len(s.result) == 0 }

// fail ends the watch instead of delivering an event.
func (s *stream) fail(code string) *trace.Failure {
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
	if stopped := s.caller.withdrawn.Swap(true); !stopped {
		s.unsubscribe()
		s.process.withdraw(s.caller)
	}
}

package plane

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Link is the network between a deployment and the API server. It can delay or lose a request, an answer or a watch,
// deliver a write late, and stand for a server that lags. It never changes or reorders what one answer or watch
// carries. The zero value lets everything pass.
type Link struct {
	mutex sync.Mutex
	holds []*Hold
	late  []*LateWrite
	// lags maps a resource to the resourceVersion at which it is listed.
	lags map[string]string
}

// holdPoint is where in an exchange with the API server a hold applies.
type holdPoint int

const (
	atRequest holdPoint = iota
	atAnswer
	atEvents
)

// Hold delays a request, an answer or watch events until it is released.
type Hold struct {
	point            holdPoint
	method, resource string
	reached          atomic.Bool
	status           atomic.Int32
	released         context.Context
	release          context.CancelCauseFunc
}

var errLost = errors.New("the link lost it")

// HoldRequest keeps the next such request from the API server. A resource is plural, as in a path.
func (l *Link) HoldRequest(method, resource string) *Hold { return l.add(atRequest, method, resource) }

// HoldAnswer lets the next such request take effect, and keeps its answer back.
func (l *Link) HoldAnswer(method, resource string) *Hold { return l.add(atAnswer, method, resource) }

// HoldWatch keeps back all events of a resource, even on a watch that is already open. If a second hold is added before
// the first is released, the events that had reached the first go on, and the second keeps back the rest.
func (l *Link) HoldWatch(resource string) *Hold { return l.add(atEvents, http.MethodGet, resource) }

// Reached reports whether anything has arrived at the hold.
func (h *Hold) Reached() bool { return h.reached.Load() }

// Status is the HTTP status code of the answer that has reached the hold, or zero.
func (h *Hold) Status() int { return int(h.status.Load()) }

// Release lets what is held go on. Only the first Release or Lose counts.
func (h *Hold) Release() { h.release(nil) }

// Lose drops what is held, and the caller gets 502 Bad Gateway. A watch breaks, so that its informer lists again. Later
// watches are not affected.
func (h *Hold) Lose() { h.release(errLost) }

func (l *Link) add(point holdPoint, method, resource string) *Hold {
	h := &Hold{point: point, method: method, resource: resource}
	h.released, h.release = context.WithCancelCause(context.Background())
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.holds = append(l.holds, h)
	return h
}

func (l *Link) currentHolds() []*Hold {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.holds)
}

// pass waits at each of the holds that applies. The status is that of the answer, if there is one yet.
func pass(holds []*Hold, point holdPoint, request *http.Request, status int) error {
	for _, h := range holds {
		if h.point != point || h.method != request.Method || !slices.Contains(strings.Split(request.URL.Path, "/"), h.resource) {
			continue
		}
		if again := h.reached.Swap(true); again && point != atEvents {
			continue
		}
		h.status.Store(int32(status))
		select {
		case <-request.Context().Done():
			return request.Context().Err()
		case <-h.released.Done():
			if errors.Is(context.Cause(h.released), errLost) {
				return errLost
			}
		}
	}
	return nil
}

type linkTransport struct {
	link *Link
	next http.RoundTripper
}

func (l linkTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := pass(l.link.currentHolds(), atRequest, request, 0); err != nil {
		return nil, err
	}
	if err := l.link.keepIfLate(request, l.next); err != nil {
		return nil, err
	}
	request, err := l.link.lagged(request)
	if err != nil {
		return nil, err
	}
	over := slices.DeleteFunc(l.link.currentHolds(), func(h *Hold) bool { return h.released.Err() == nil })
	response, err := l.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if request.URL.Query().Has("watch") {
		response.Body = heldEvents{response.Body, l.link, request, over}
	} else if err := pass(l.link.currentHolds(), atAnswer, request, response.StatusCode); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// heldEvents is the body of a watch. It checks for a hold after each read, because the read may have begun before the
// hold did.
type heldEvents struct {
	io.ReadCloser
	link  *Link
	watch *http.Request
	// over lists the holds that had ended before the watch began.
	over []*Hold
}

func (e heldEvents) Read(buffer []byte) (int, error) {
	count, err := e.ReadCloser.Read(buffer)
	holds := slices.DeleteFunc(e.link.currentHolds(), func(h *Hold) bool { return slices.Contains(e.over, h) })
	if err := pass(holds, atEvents, e.watch, 0); err != nil {
		return 0, err
	}
	return count, err
}

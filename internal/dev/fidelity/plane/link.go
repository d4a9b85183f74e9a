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

// Link is the network between a deployment and the API server. It can delay a request, an answer or a watch, and lose
// an answer. It never changes or reorders what one request or watch carries. The zero value lets everything pass.
type Link struct {
	mutex sync.Mutex
	holds []*Hold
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
	released         context.Context
	release          context.CancelCauseFunc
}

var errLost = errors.New("the link lost it")

// HoldRequest keeps the next such request from the API server. A resource is plural, as in a path.
func (l *Link) HoldRequest(method, resource string) *Hold { return l.add(atRequest, method, resource) }

// HoldAnswer lets the next such request take effect, and keeps its answer back.
func (l *Link) HoldAnswer(method, resource string) *Hold { return l.add(atAnswer, method, resource) }

// HoldWatch keeps back all events of a resource, even on a watch that is already open.
func (l *Link) HoldWatch(resource string) *Hold { return l.add(atEvents, http.MethodGet, resource) }

// Reached reports whether anything has arrived at the hold.
func (h *Hold) Reached() bool { return h.reached.Load() }

// Release lets what is held go on. Only the first Release or Lose counts.
func (h *Hold) Release() { h.release(nil) }

// Lose drops what is held, and the caller gets 502 Bad Gateway.
func (h *Hold) Lose() { h.release(errLost) }

func (l *Link) add(point holdPoint, method, resource string) *Hold {
	h := &Hold{point: point, method: method, resource: resource}
	h.released, h.release = context.WithCancelCause(context.Background())
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.holds = append(l.holds, h)
	return h
}

func (l *Link) pass(point holdPoint, request *http.Request) error {
	l.mutex.Lock()
	holds := l.holds
	l.mutex.Unlock()
	for _, h := range holds {
		if h.point != point || h.method != request.Method || !slices.Contains(strings.Split(request.URL.Path, "/"), h.resource) {
			continue
		}
		if again := h.reached.Swap(true); again && point != atEvents {
			continue
		}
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
	if err := l.link.pass(atRequest, request); err != nil {
		return nil, err
	}
	response, err := l.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if request.URL.Query().Has("watch") {
		response.Body = heldEvents{response.Body, l.link, request}
	} else if err := l.link.pass(atAnswer, request); err != nil {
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
}

func (e heldEvents) Read(buffer []byte) (int, error) {
	count, err := e.ReadCloser.Read(buffer)
	if err := e.link.pass(atEvents, e.watch); err != nil {
		return 0, err
	}
	return count, err
}

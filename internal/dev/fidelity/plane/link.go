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

// Link is a network between a deployment and the API server that can be slow or lose an answer.
// It never changes or reorders what one request or watch carries. The zero value lets everything pass.
type Link struct {
	mutex sync.Mutex
	holds []*Hold
}

// leg is a part of an exchange with the API server.
type leg int

const (
	requestLeg leg = iota
	answerLeg
	eventLeg
)

// Hold keeps something back until it is released.
type Hold struct {
	leg              leg
	method, resource string
	reached          atomic.Bool
	released         context.Context
	release          context.CancelCauseFunc
}

var errLost = errors.New("the link lost it")

// HoldRequest keeps the next such request from the API server. A resource is plural, as in a path.
func (l *Link) HoldRequest(method, resource string) *Hold { return l.add(requestLeg, method, resource) }

// HoldAnswer lets the next such request take effect, and keeps its answer back.
func (l *Link) HoldAnswer(method, resource string) *Hold { return l.add(answerLeg, method, resource) }

// HoldWatch keeps back all events of a resource, even on a watch that is already open.
func (l *Link) HoldWatch(resource string) *Hold { return l.add(eventLeg, http.MethodGet, resource) }

// Reached reports whether the hold has met anything.
func (h *Hold) Reached() bool { return h.reached.Load() }

// Release lets what is held go on. Only the first Release or Lose counts.
func (h *Hold) Release() { h.release(nil) }

// Lose drops what is held, and the caller gets 502 Bad Gateway.
func (h *Hold) Lose() { h.release(errLost) }

func (l *Link) add(leg leg, method, resource string) *Hold {
	h := &Hold{leg: leg, method: method, resource: resource}
	h.released, h.release = context.WithCancelCause(context.Background())
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.holds = append(l.holds, h)
	return h
}

func (l *Link) pass(leg leg, request *http.Request) error {
	l.mutex.Lock()
	holds := l.holds
	l.mutex.Unlock()
	for _, h := range holds {
		if h.leg != leg || h.method != request.Method || !slices.Contains(strings.Split(request.URL.Path, "/"), h.resource) {
			continue
		}
		if again := h.reached.Swap(true); again && leg != eventLeg {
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

type linked struct {
	link *Link
	next http.RoundTripper
}

func (l linked) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := l.link.pass(requestLeg, request); err != nil {
		return nil, err
	}
	response, err := l.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if request.URL.Query().Has("watch") {
		response.Body = events{response.Body, l.link, request}
	} else if err := l.link.pass(answerLeg, request); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// events waits after a read, since one may have been under way when the hold began.
type events struct {
	io.ReadCloser
	link  *Link
	watch *http.Request
}

func (e events) Read(buffer []byte) (int, error) {
	count, err := e.ReadCloser.Read(buffer)
	if err := e.link.pass(eventLeg, e.watch); err != nil {
		return 0, err
	}
	return count, err
}

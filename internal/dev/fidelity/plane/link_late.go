package plane

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"path"
	"sync/atomic"
)

// LateWrite is a write that has failed for its sender, but is still on its way to the API server.
type LateWrite struct {
	method, resource string
	kept             atomic.Pointer[keptRequest]
}

type keptRequest struct {
	request *http.Request
	body    []byte
	next    http.RoundTripper
}

// DelayWrite answers the next such request with 502 Bad Gateway, and keeps it for Deliver. It lets the writes of
// subresources pass.
func (l *Link) DelayWrite(method, resource string) *LateWrite {
	w := &LateWrite{method: method, resource: resource}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.late = append(l.late, w)
	return w
}

// Deliver sends the write to the API server as it was first sent. Nobody hears the answer.
func (w *LateWrite) Deliver(ctx context.Context) error {
	kept := w.kept.Load()
	if kept == nil {
		return errors.New("no " + w.method + " of " + w.resource + " has been sent")
	}
	request := kept.request.Clone(ctx)
	request.Body = io.NopCloser(bytes.NewReader(kept.body))
	response, err := kept.next.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// keepIfLate returns errLost if a LateWrite has taken the request.
func (l *Link) keepIfLate(request *http.Request, next http.RoundTripper) (err error) {
	collection := request.URL.Path
	if request.Method != http.MethodPost {
		collection = path.Dir(collection)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, w := range l.late {
		if w.method != request.Method || w.resource != path.Base(collection) || w.kept.Load() != nil {
			continue
		}
		kept := &keptRequest{request: request.Clone(context.Background()), next: next}
		if request.Body != nil {
			if kept.body, err = io.ReadAll(request.Body); err != nil {
				return err
			}
		}
		w.kept.Store(kept)
		return errLost
	}
	return nil
}

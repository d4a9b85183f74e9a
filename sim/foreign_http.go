package sim

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver"
)

// foreignTransport is a process's transport as client-go's own reflectors need it.
type foreignTransport struct{ transport }

func (t foreignTransport) Do(ctx context.Context, request apiserver.Request) apiserver.Response {
	f := t.process.foreign.Load()
	if request.Verb == apiserver.List && f.stuck.Load() {
		return t.process.world.server.Do(request)
	}
	response := t.transport.Do(ctx, request)
	// These two are answers, which a reconciler that is at rest may get every time.
	if err := response.Err; err != nil && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
		f.failed()
	}
	return response
}

// Watch refuses a streamed list, as a server without the WatchList feature does. A reflector
// hands one to its handlers in map order, and a plain list in the server's.
func (t foreignTransport) Watch(ctx context.Context, request apiserver.Request) (watch.Interface, error) {
	if request.ListOptions.SendInitialEvents != nil {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "", field.ErrorList{
			field.Forbidden(field.NewPath("sendInitialEvents"), "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled"),
		})
	}
	return t.transport.Watch(ctx, request)
}

// roundTripper serves a process's HTTP requests in memory.
type roundTripper struct {
	process *Process
	handler http.Handler
}

func (t roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	served := request.WithContext(ctx)
	if served.Body == nil {
		served.Body = http.NoBody
	}
	answer := &httpAnswer{header: http.Header{}, code: http.StatusOK, ready: make(chan struct{})}
	reader, writer := io.Pipe()
	answer.stream = writer
	go func() {
		// A watch ends with its process, and must not stay blocked on a reader that has gone.
		defer context.AfterFunc(t.process.ctx, func() {
			if watching, _ := strconv.ParseBool(served.URL.Query().Get("watch")); watching {
				_ = writer.CloseWithError(errDead)
				cancel()
			}
		})()
		t.handler.ServeHTTP(answer, served)
		_ = served.Body.Close()
		_ = writer.CloseWithError(ctx.Err())
		if !answer.streaming {
			close(answer.ready)
		}
	}()
	<-answer.ready

	response := &http.Response{
		StatusCode: answer.code, Status: strconv.Itoa(answer.code) + " " + http.StatusText(answer.code), Header: answer.header, ContentLength: -1,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: request, Body: watchBody{reader, cancel},
	}
	if answer.streaming {
		return response, nil
	}
	defer cancel()
	switch {
	case answer.code >= http.StatusBadRequest && t.process.dead.Load():
		return nil, errDead
	case request.Context().Err() != nil:
		return nil, request.Context().Err()
	}
	response.Body, response.ContentLength = io.NopCloser(&answer.body), int64(answer.body.Len())
	return response, nil
}

// httpAnswer is a response that is whole when its handler returns, or a stream from its first Flush.
type httpAnswer struct {
	header    http.Header
	code      int
	body      bytes.Buffer
	stream    io.Writer
	streaming bool
	ready     chan struct{}
}

func (a *httpAnswer) Header() http.Header  { return a.header }
func (a *httpAnswer) WriteHeader(code int) { a.code = code }

func (a *httpAnswer) Write(data []byte) (int, error) {
	if a.streaming {
		return a.stream.Write(data)
	}
	return a.body.Write(data)
}

func (a *httpAnswer) Flush() {
	if !a.streaming {
		a.streaming = true
		close(a.ready)
	}
}

type watchBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b watchBody) Close() error {
	defer b.cancel()
	return b.PipeReader.Close()
}

package apiserver

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
)

// Watches over HTTP follow k8s.io/apiserver/pkg/endpoints/handlers/watch.go. Unlike there, a client that reads slowly
// is not dropped; only one that has stopped reading is.

// eventTimeout ends the watch of a client that has stopped reading, whose queue would grow forever.
const eventTimeout = time.Minute

func (h handler) serveWatch(w http.ResponseWriter, r *http.Request, request Request, v *view) {
	stream, err := h.transport.Watch(r.Context(), request)
	if err != nil && !apierrors.IsResourceExpired(err) {
		v.writeError(w, err)
		return
	}
	contentType := v.mediaType
	if contentType == runtime.ContentTypeProtobuf {
		contentType += ";stream=watch"
	}
	w.Header().Set("Content-Type", contentType)
	if err != nil {
		// The real server has already sent status 200 when it finds this error, so the error comes as an event.
		_ = v.writeEvent(w, watch.Event{Type: watch.Error, Object: &asStatusError(err).ErrStatus})
		return
	}
	defer stream.Stop()
	connection := http.NewResponseController(w)
	for err = connection.Flush(); err == nil; {
		// Only a network connection supports deadlines, and other writers do not need them.
		_ = connection.SetWriteDeadline(time.Time{})
		select {
		case <-r.Context().Done():
			return
		case event, open := <-stream.ResultChan():
			if !open {
				return
			}
			_ = connection.SetWriteDeadline(time.Now().Add(eventTimeout))
			err = errors.Join(v.writeEvent(w, event), connection.Flush())
		}
	}
}

func (v *view) writeEvent(w http.ResponseWriter, event watch.Event) error {
	object, err := v.show(event.Object)
	if err != nil {
		return err
	}
	wire := metav1.WatchEvent{Type: string(event.Type)}
	if wire.Object.Raw, err = v.encode(object); err != nil {
		return err
	}
	if v.mediaType == runtime.ContentTypeJSON {
		return json.NewEncoder(w).Encode(wire)
	}
	frame, err := wire.Marshal()
	if err == nil {
		_, err = protobuf.LengthDelimitedFramer.NewFrameWriter(w).Write(frame)
	}
	return err
}

package apiserver

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// Handler returns the REST API, in JSON, with its requests going through transport. It does not
// authenticate.
func (s *Server) Handler(transport Transport) http.Handler {
	h := handler{server: s, transport: transport}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{version}/{path...}", h.serveResource)
	mux.HandleFunc("/apis/{group}/{version}/{path...}", h.serveResource)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { writeError(w, errNoSuchPath()) })
	return mux
}

type handler struct {
	server    *Server
	transport Transport
}

func (h handler) serveResource(w http.ResponseWriter, r *http.Request) {
	request, warnings, err := h.parse(r)
	addWarnings(w, warnings)
	if err != nil {
		writeError(w, err)
		return
	}
	if request.Verb == Watch {
		h.serveWatch(w, r, request)
		return
	}
	response := h.transport.Do(r.Context(), request)
	addWarnings(w, response.Warnings)
	orphan := request.DeleteOptions.OrphanDependents //nolint:staticcheck // Old clients still send it.
	switch {
	case response.Err != nil:
		writeError(w, response.Err)
	case response.Created:
		writeObject(w, http.StatusCreated, response.Object)
	case request.Verb == Delete && orphan != nil && !*orphan && !removes(response.Changes):
		writeObject(w, http.StatusAccepted, response.Object)
	default:
		writeObject(w, http.StatusOK, response.Object)
	}
}

func removes(changes []Change) bool { return len(changes) > 0 && changes[len(changes)-1].After == nil }

func (h handler) serveWatch(w http.ResponseWriter, r *http.Request, request Request) {
	stream, err := h.transport.Watch(r.Context(), request)
	if err != nil && !apierrors.IsResourceExpired(err) {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if err != nil {
		// The real server has sent its 200 by the time it finds this out.
		_ = writeEvent(w, watch.Event{Type: watch.Error, Object: &asStatusError(err).ErrStatus})
		return
	}
	defer stream.Stop()
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case event, open := <-stream.ResultChan():
			if !open || writeEvent(w, event) != nil {
				return
			}
		}
	}
}

func writeEvent(w http.ResponseWriter, event watch.Event) error {
	body, err := encodeJSON(event.Object)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: body}})
}

func writeError(w http.ResponseWriter, err error) {
	status := asStatusError(err).ErrStatus
	writeObject(w, int(status.Code), &status)
}

func writeObject(w http.ResponseWriter, code int, object runtime.Object) {
	body, err := encodeJSON(object)
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n')) // A failure means that the client has gone.
}

func encodeJSON(object runtime.Object) ([]byte, error) {
	setTypeMeta(object)
	body, err := json.Marshal(object)
	if strings.HasPrefix(object.GetObjectKind().GroupVersionKind().Kind, "CSINode") {
		// The Go type has gained a status since 1.34, and always prints it.
		body = bytes.ReplaceAll(body, []byte(`,"status":{}`), nil)
	}
	return body, err
}

func setTypeMeta(object runtime.Object) {
	if _, ok := object.(*metav1.Status); ok {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Status"})
	} else if known, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
		object.GetObjectKind().SetGroupVersionKind(known[0])
	}
}

func addWarnings(w http.ResponseWriter, warnings []string) {
	const miscellaneousPersistentWarning = 299
	for _, warning := range warnings {
		if header, err := utilnet.NewWarningHeader(miscellaneousPersistentWarning, "-", warning); err == nil {
			w.Header().Add("Warning", header)
		}
	}
}

package apiserver

import (
	"cmp"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Handler serves the REST API, with discovery and OpenAPI, in JSON, YAML and protobuf. Requests for resources go
// through transport. It does not authenticate.
//
// The ages in tables are measured up to time.Now, unless the transport has a method Now() time.Time.
func (s *Server) Handler(transport Transport) http.Handler {
	h := handler{server: s, transport: transport, now: time.Now}
	if clock, ok := transport.(interface{ Now() time.Time }); ok {
		h.now = clock.Now
	}
	mux := http.NewServeMux()
	h.routeDescriptions(mux)
	mux.HandleFunc("/api/{version}/{path...}", h.serveResource)
	mux.HandleFunc("/apis/{group}/{version}/{path...}", h.serveResource)
	// Without the first two, the mux would redirect them to the patterns above.
	for _, pattern := range []string{"/api/{version}", "/apis/{group}/{version}", "/"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { plainJSON.writeError(w, errNoSuchPath()) })
	}
	return mux
}

type handler struct {
	server    *Server
	transport Transport
	now       func() time.Time
}

func (h handler) serveResource(w http.ResponseWriter, r *http.Request) {
	request, warnings, err := h.parse(r)
	addWarnings(w, warnings)
	v, unacceptable := h.viewFor(r, request)
	if err := cmp.Or(err, unacceptable); err != nil {
		v.writeError(w, err)
		return
	}
	if request.Verb == Watch {
		h.serveWatch(w, r, request, v)
		return
	}
	response := h.transport.Do(r.Context(), request)
	addWarnings(w, response.Warnings)
	if response.Err == nil {
		response.Object, response.Err = v.show(response.Object)
	}
	orphan := request.DeleteOptions.OrphanDependents //nolint:staticcheck // Old clients still send it.
	switch {
	case response.Err != nil:
		v.writeError(w, response.Err)
	case response.Created:
		v.write(w, http.StatusCreated, response.Object)
	case request.Verb == Delete && orphan != nil && !*orphan && !removes(response.Changes):
		v.write(w, http.StatusAccepted, response.Object)
	default:
		v.write(w, http.StatusOK, response.Object)
	}
}

func removes(changes []Change) bool { return len(changes) > 0 && changes[len(changes)-1].After == nil }

func addWarnings(w http.ResponseWriter, warnings []string) {
	const miscellaneousPersistentWarning = 299
	for _, warning := range warnings {
		if header, err := utilnet.NewWarningHeader(miscellaneousPersistentWarning, "-", warning); err == nil {
			w.Header().Add("Warning", header)
		}
	}
}

package apiserver

import (
	"encoding/json"
	"net/http"
	"runtime"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
	"github.com/csisim/csisim/sim/apiserver/internal/openapi"
)

// routeDescriptions serves what the server says about itself. None of it uses the transport.
func (h handler) routeDescriptions(mux *http.ServeMux) {
	get := func(path string, serve http.HandlerFunc) {
		mux.HandleFunc("GET "+path, serve)
		mux.HandleFunc("GET "+path+"/{$}", serve)
	}
	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		get(path, document("text/plain; charset=utf-8", func() ([]byte, error) { return []byte("ok"), nil }))
	}
	get("/version", document(k8sruntime.ContentTypeJSON, func() ([]byte, error) {
		info := release
		info.GoVersion, info.Compiler, info.Platform = runtime.Version(), runtime.Compiler, runtime.GOOS+"/"+runtime.GOARCH
		return json.Marshal(info)
	}))

	var groups []metav1.APIGroup
	for _, list := range h.server.catalog.resourceLists() {
		version := schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion()
		get("/"+openapi.Path(version), description(list))
		if version.Group == "" {
			get("/api", description(&metav1.APIVersions{Versions: []string{version.Version}}))
			continue
		}
		entry := metav1.GroupVersionForDiscovery{GroupVersion: list.GroupVersion, Version: version.Version}
		if len(groups) == 0 || groups[len(groups)-1].Name != version.Group {
			groups = append(groups, metav1.APIGroup{Name: version.Group, PreferredVersion: entry})
		}
		group := &groups[len(groups)-1]
		group.Versions = append(group.Versions, entry)
	}
	get("/apis", description(&metav1.APIGroupList{Groups: groups}))
	for _, group := range groups {
		get("/apis/"+group.Name, description(&group))
	}
	h.routeOpenAPI(mux)
}

func (h handler) routeOpenAPI(mux *http.ServeMux) {
	var all []*kinds.Kind
	byPath := map[string][]*kinds.Kind{}
	for _, resource := range h.server.catalog.resources {
		path := openapi.Path(resource.GroupVersion())
		all, byPath[path] = append(all, resource.rules), append(byPath[path], resource.rules)
	}
	type link struct {
		URL string `json:"serverRelativeURL"`
	}
	index := map[string]link{}
	for path, served := range byPath {
		index[path] = link{"/openapi/v3/" + path}
		mux.Handle("GET "+index[path].URL, document(k8sruntime.ContentTypeJSON, func() ([]byte, error) { return openapi.V3(served, release.GitVersion) }))
	}
	mux.Handle("GET /openapi/v3", document(k8sruntime.ContentTypeJSON, func() ([]byte, error) {
		return json.Marshal(map[string]map[string]link{"paths": index})
	}))

	// kubectl still needs version 2 to check the items of a List.
	text := document(k8sruntime.ContentTypeJSON, func() ([]byte, error) { return openapi.V2(all, release.GitVersion) })
	binary := document("application/com.github.proto-openapi.spec.v2.v1.0+protobuf", func() ([]byte, error) { return openapi.V2Protobuf(all, release.GitVersion) })
	mux.HandleFunc("GET /openapi/v2", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), "+protobuf") {
			binary(w, r)
		} else {
			text(w, r)
		}
	})
}

// document serves bytes that are built when they are first asked for.
func document(contentType string, build func() ([]byte, error)) http.HandlerFunc {
	build = sync.OnceValues(build)
	return func(w http.ResponseWriter, _ *http.Request) {
		body, err := build()
		if err != nil {
			plainJSON.writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body) // A failure means that the client has gone.
	}
}

// description serves a discovery object. A client that prefers aggregated discovery takes this too.
func description(object k8sruntime.Object) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		format, err := negotiate(r, func(f format) bool { return f.as == "" })
		if err != nil {
			format.writeError(w, err)
			return
		}
		format.write(w, http.StatusOK, object.DeepCopyObject())
	}
}

package apiserver

import (
	"encoding/json"
	"net/http"
	"runtime"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
	"github.com/csisim/csisim/sim/apiserver/internal/openapi"
)

// routeDescriptions adds the routes for the version, discovery and OpenAPI. They do not use the transport.
func (h handler) routeDescriptions(mux *http.ServeMux) {
	get := func(path string, serve http.HandlerFunc) {
		mux.HandleFunc("GET "+path, serve)
		mux.HandleFunc("GET "+path+"/{$}", serve)
	}
	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		get(path, document("text/plain; charset=utf-8", func() ([]byte, error) { return []byte("ok"), nil }))
	}
	get("/version", document(k8sruntime.ContentTypeJSON, func() ([]byte, error) {
		info := h.server.version()
		info.GoVersion, info.Compiler, info.Platform = runtime.Version(), runtime.Compiler, runtime.GOOS+"/"+runtime.GOARCH
		return json.Marshal(info)
	}))

	// These read the catalog at each request, because CRDs change it.
	get("/api", description(&metav1.APIVersions{Versions: []string{"v1"}}))
	get("/apis", func(w http.ResponseWriter, r *http.Request) {
		description(&metav1.APIGroupList{Groups: h.server.catalog.Load().groups()})(w, r)
	})
	get("/apis/{group}", func(w http.ResponseWriter, r *http.Request) {
		describeOne(w, r, h.server.catalog.Load().groups(), func(group metav1.APIGroup) (k8sruntime.Object, bool) {
			return &group, group.Name == r.PathValue("group")
		})
	})
	for _, path := range []string{"/api/{version}", "/apis/{group}/{version}"} {
		get(path, func(w http.ResponseWriter, r *http.Request) {
			describeOne(w, r, h.server.catalog.Load().resourceLists(), func(list *metav1.APIResourceList) (k8sruntime.Object, bool) {
				return list, list.GroupVersion == versionOf(r).String()
			})
		})
		mux.HandleFunc("GET /openapi/v3"+path, h.serveOpenAPIV3)
	}
	mux.HandleFunc("GET /openapi/v3", h.serveOpenAPIIndex)
	mux.HandleFunc("GET /openapi/v2", h.serveOpenAPIV2)
}

func versionOf(r *http.Request) schema.GroupVersion {
	return schema.GroupVersion{Group: r.PathValue("group"), Version: r.PathValue("version")}
}

func describeOne[T any](w http.ResponseWriter, r *http.Request, all []T, asked func(T) (k8sruntime.Object, bool)) {
	for _, each := range all {
		if object, ok := asked(each); ok {
			description(object)(w, r)
			return
		}
	}
	plainJSON.writeError(w, errNoSuchPath())
}

// groups lists the named API groups, each with its preferred version first.
func (c *catalog) groups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	for _, resource := range c.resources {
		at := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
		if at < 0 {
			at, groups = len(groups), append(groups, metav1.APIGroup{Name: resource.Group})
		}
		group, entry := &groups[at], metav1.GroupVersionForDiscovery{GroupVersion: resource.GroupVersion().String(),
			Version: resource.Version}
		if !slices.Contains(group.Versions, entry) {
			group.Versions = append(group.Versions, entry)
			slices.SortFunc(group.Versions, func(a, b metav1.GroupVersionForDiscovery) int {
				return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
			})
			group.PreferredVersion = group.Versions[0]
		}
	}
	return groups[1:] // The core group is under /api.
}

func (h handler) serveOpenAPIIndex(w http.ResponseWriter, r *http.Request) {
	type link struct {
		URL string `json:"serverRelativeURL"`
	}
	index := map[string]link{}
	for _, resource := range h.server.Resources() {
		path := openapi.Path(resource.GroupVersion())
		index[path] = link{"/openapi/v3/" + path}
	}
	document(k8sruntime.ContentTypeJSON, func() ([]byte,
		error) {
		return json.Marshal(map[string]map[string]link{"paths": index})
	})(w, r)
}

func (h handler) serveOpenAPIV3(w http.ResponseWriter, r *http.Request) {
	served := slices.DeleteFunc(h.kinds(), func(kind *kinds.Kind) bool { return kind.GroupVersion() != versionOf(r) })
	if len(served) == 0 {
		plainJSON.writeError(w, errNoSuchPath())
		return
	}
	document(k8sruntime.ContentTypeJSON, func() ([]byte, error) { return openapi.V3(served, h.server.Release().GitVersion()) })(w, r)
}

// serveOpenAPIV2 exists for kubectl, which still needs OpenAPI 2 to validate the items of a List.
func (h handler) serveOpenAPIV2(w http.ResponseWriter, r *http.Request) {
	contentType, build := k8sruntime.ContentTypeJSON, openapi.V2
	if strings.Contains(r.Header.Get("Accept"), "+protobuf") {
		contentType, build = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf", openapi.V2Protobuf
	}
	document(contentType, func() ([]byte, error) { return build(h.kinds(), h.server.Release().GitVersion()) })(w, r)
}

func (h handler) kinds() (all []*kinds.Kind) {
	for _, resource := range h.server.Resources() {
		all = append(all, resource.rules)
	}
	return all
}

// document serves a document that is built on request.
func document(contentType string, build func() ([]byte, error)) http.HandlerFunc {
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

// description serves a discovery object. There is no aggregated discovery; clients that prefer it fall back to this.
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

package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// write is a request that makes the change that the user made in the simulator. It uses shared names.
type write struct {
	method, path, body string
	// process is set if this is not a request but the crash or the start of a sidecar. The method is then "crash" or
	// "start".
	process string
	// node is set if this is not a request but a new machine.
	node string
	// summary describes the write in reports.
	summary string
}

// catalog is used only to look up kinds.
var catalog = apiserver.New()

func newWrite(verb string, change trace.Change, n aliasTable) (write, error) {
	ref := change.Object
	resource, ok := catalog.Lookup(ref.Kind)
	if !ok {
		return write{}, fmt.Errorf("unknown kind %s", ref.Kind)
	}
	address := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		address = "/api/v1"
	}
	if resource.Namespaced {
		address = path.Join(address, "namespaces", ref.Namespace)
	}
	address = path.Join(address, resource.Resource)

	verb, subresource, _ := strings.Cut(verb, "-")
	w := write{method: http.MethodPatch, path: path.Join(address, ref.Name, subresource)}
	var body []byte
	var err error
	switch {
	case change.Before == nil:
		w.method, w.path = http.MethodPost, address
		body, err = manifest(resource, change.After)
	case strings.HasPrefix(verb, "delete"):
		w.method = http.MethodDelete
		body, err = json.Marshal(deleteOptions(change))
	case change.After == nil:
		body = []byte(`{"metadata":{"finalizers":null}}`)
	default:
		before, beforeErr := manifest(resource, change.Before)
		after, afterErr := manifest(resource, change.After)
		body, err = jsonpatch.CreateMergePatch(before, after)
		err = cmp.Or(beforeErr, afterErr, err)
	}
	w.path, w.body, w.summary = n.shared(w.path), n.shared(string(body)), n.shared(verb+" "+ref.String())
	return w, err
}

// manifest is an object without the metadata that a server gives it.
func manifest(resource *apiserver.Resource, object runtime.Object) ([]byte, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	content["apiVersion"], content["kind"] = resource.GroupVersion().String(), resource.Kind
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	return json.Marshal(content)
}

// deleteOptions works out a deletion's options from its outcome, since a trace does not hold them.
func deleteOptions(change trace.Change) metav1.DeleteOptions {
	options := metav1.DeleteOptions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}}
	if _, pod := change.Before.(*corev1.Pod); pod {
		options.GracePeriodSeconds = new(int64(0))
	}
	if after, ok := change.After.(metav1.Object); ok {
		options.GracePeriodSeconds = after.GetDeletionGracePeriodSeconds()
		if slices.Contains(after.GetFinalizers(), metav1.FinalizerOrphanDependents) {
			options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		} else if slices.Contains(after.GetFinalizers(), metav1.FinalizerDeleteDependents) {
			options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		}
	}
	return options
}

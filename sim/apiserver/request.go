package apiserver

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// Verb is an API verb, spelled as in RBAC.
type Verb string

// The API's verbs.
const (
	Get              Verb = "get"
	List             Verb = "list"
	Watch            Verb = "watch"
	Create           Verb = "create"
	Update           Verb = "update"
	Patch            Verb = "patch"
	Delete           Verb = "delete"
	DeleteCollection Verb = "deletecollection"
)

// Request is one API call, whichever adapter it came through.
type Request struct {
	Verb        Verb
	Resource    schema.GroupVersionResource
	Subresource string
	Namespace   string
	// Name is empty for a create and for collections.
	Name string
	// Object is the body of a create or update. The server neither keeps nor changes it.
	Object    runtime.Object
	PatchType types.PatchType
	Patch     []byte

	ListOptions   metav1.ListOptions
	DeleteOptions metav1.DeleteOptions
	DryRun        bool
	FieldManager  string
	// Force takes over conflicting fields in a server-side apply.
	Force bool
	// FieldValidation says what unknown fields in a patch or a custom object cause: Ignore, Warn (the default) or Strict.
	FieldValidation string
}

// Response is the outcome of a Request.
type Response struct {
	// Object is the caller's own copy. It is nil when Err is set. A binding, an eviction
	// and the removal of most kinds outside storage answer with a *metav1.Status.
	Object runtime.Object
	// Err is always an API status error.
	Err error
	// Created tells 201 from 200.
	Created  bool
	Warnings []string
	// Changes are the writes that took place. Their objects are the store's: read only.
	Changes []Change
	// Attempted is what a refused update or patch would have stored, if it got that far.
	Attempted runtime.Object
}

// Change is one write to the store. Before is nil for a creation and After for a removal.
type Change struct {
	Resource      *Resource
	Before, After runtime.Object
}

// Resource describes a kind that the server stores.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// Short is the name that traces and scripts use: "pv", "pvc", "sc", "va", "vac", "vs", "vsc", "vsclass", and
	// otherwise the lower-case kind.
	Short string
	// Custom says that a CustomResourceDefinition defines it. Its objects are unstructured. If another
	// resource has its lower-case kind as a name, its Short name ends in its group.
	Custom bool

	rules *kinds.Kind
}

// Transport carries requests from an adapter to a Server. The engine's makes each a step.
type Transport interface {
	Do(ctx context.Context, request Request) Response
	// Watch hands out events whose objects are the receiver's own copies.
	Watch(ctx context.Context, request Request) (watch.Interface, error)
}

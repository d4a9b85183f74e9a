package apiserver

import (
	"context"
	"errors"

	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	snapshotfake "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/fake"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// Clientset returns a typed client whose calls go through transport. It is client-go's fake
// clientset, which drops contexts: the transport always gets context.Background(). Discovery
// does not use the transport.
func (s *Server) Clientset(transport Transport) kubernetes.Interface {
	c := &clientset{server: s}
	reactor{&c.Fake, s, transport}.install()
	return c
}

// SnapshotClientset is Clientset for the kinds of volume snapshots.
func (s *Server) SnapshotClientset(transport Transport) snapshots.Interface {
	c := &snapshotClientset{server: s}
	reactor{&c.Fake, s, transport}.install()
	return c
}

type clientset struct {
	fake.Clientset
	server *Server
}

func (c *clientset) Discovery() discovery.DiscoveryInterfaces {
	return newDiscoveryClient(c.server)
}

type snapshotClientset struct {
	snapshotfake.Clientset
	server *Server
}

func (c *snapshotClientset) Discovery() discovery.DiscoveryInterface {
	return newDiscoveryClient(c.server)
}

// reactor turns the actions of a fake clientset into requests.
type reactor struct {
	*clienttesting.Fake
	server    *Server
	transport Transport
}

func (c reactor) install() {
	c.AddReactor("*", "*", c.react)
	c.AddWatchReactor("*", c.reactToWatch)
}

// release unlocks the mutex that the fake holds while a reactor runs, and returns a function that locks it again. A
// transport may block for a long time, and virtual time cannot advance while a second caller waits on a mutex.
func (c reactor) release() (retake func()) {
	c.Unlock()
	c.ClearActions() // Otherwise the fake keeps every action forever.
	return c.Lock
}

func (c reactor) react(action clienttesting.Action) (bool, runtime.Object, error) {
	defer c.release()()
	request, err := requestFor(action)
	resource, known := c.server.ResourceFor(request.Resource)
	if err == nil && known {
		err = checkPath(request, resource)
	}
	if err == nil {
		response := c.transport.Do(context.Background(), request)
		if err = response.Err; err == nil {
			return true, response.Object, nil
		}
	}
	// The real client returns an empty object with its error. The fake's generated methods do the same for a nil
	// result, but its hand-written methods do not.
	if known && request.Verb != List && request.Subresource != "scale" && request.Subresource != "token" {
		return true, resource.rules.New(), err
	}
	return true, nil, err
}

func (c reactor) reactToWatch(action clienttesting.Action) (bool, watch.Interface, error) {
	defer c.release()()
	request, err := requestFor(action)
	if err != nil {
		return true, nil, err
	}
	stream, err := c.transport.Watch(context.Background(), request)
	return true, stream, err
}

func requestFor(action clienttesting.Action) (Request, error) {
	request := Request{Resource: action.GetResource(), Subresource: action.GetSubresource(), Namespace: action.GetNamespace()}
	switch action := action.(type) {
	case clienttesting.GetActionImpl:
		request.Verb, request.Name = Get, action.Name
	case clienttesting.ListActionImpl:
		request.Verb, request.ListOptions = List, action.ListOptions
	case clienttesting.WatchActionImpl:
		request.Verb, request.ListOptions = Watch, action.ListOptions
	case clienttesting.CreateActionImpl:
		options := action.CreateOptions
		request.Verb, request.Object = Create, action.Object
		request.DryRun, request.FieldManager = len(options.DryRun) > 0, options.FieldManager
		if request.Subresource != "" {
			request.Name = action.Name
			if request.Name == "" {
				request.Name = nameOf(action.Object)
			}
		}
		if request.Subresource == "finalize" {
			request.Verb = Update // The fake reports this call with the wrong verb.
		}
	case clienttesting.UpdateActionImpl:
		options := action.UpdateOptions
		request.Verb, request.Name, request.Object = Update, nameOf(action.Object), action.Object
		request.DryRun, request.FieldManager = len(options.DryRun) > 0, options.FieldManager
	case clienttesting.PatchActionImpl:
		options := action.PatchOptions
		request.Verb, request.Name, request.PatchType, request.Patch = Patch, action.Name, action.PatchType, action.Patch
		request.DryRun, request.FieldManager = len(options.DryRun) > 0, options.FieldManager
		request.Force, request.FieldValidation = options.Force != nil && *options.Force, options.FieldValidation
	case clienttesting.DeleteActionImpl:
		request.Verb, request.Name, request.DeleteOptions = Delete, action.Name, action.DeleteOptions
		request.DryRun = len(action.DeleteOptions.DryRun) > 0
	case clienttesting.DeleteCollectionActionImpl:
		request.Verb, request.ListOptions, request.DeleteOptions = DeleteCollection, action.ListOptions, action.DeleteOptions
		request.DryRun = len(action.DeleteOptions.DryRun) > 0
	default:
		return request, errMethodNotAllowed()
	}
	if object, ok := request.Object.(metav1.Object); ok && request.Namespace == "" && request.Resource.Resource == "events" {
		request.Namespace = object.GetNamespace()
	}
	return request, nil
}

func nameOf(object runtime.Object) string {
	if named, ok := object.(metav1.Object); ok {
		return named.GetName()
	}
	return ""
}

// checkPath returns the errors that the real client returns before it sends a request.
func checkPath(request Request, resource *Resource) error {
	homeless := resource.Namespaced && request.Namespace == ""
	switch {
	case request.Verb == List, request.Verb == DeleteCollection:
	case request.Verb == Create && homeless:
		return errors.New("an empty namespace may not be set during creation")
	case request.Verb == Create:
	case request.Name == "":
		return errors.New("resource name may not be empty")
	case homeless:
		return errors.New("an empty namespace may not be set when a resource name is provided")
	}
	return nil
}

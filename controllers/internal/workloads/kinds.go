package workloads

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/garbagecollector/garbagecollector.go: GetDeletableResources, Sync
//   - pkg/controller/garbagecollector/graph_builder.go: syncMonitors
//   - pkg/controller/garbagecollector/operations.go: getObject, patchObject, deleteObject
//
// Differs on purpose: upstream watches every kind from the start. The model begins to watch most of them only when
// they have an owner or a dependent, because every informer costs steps.

const (
	byOwner = "owner"
	// uncontrolled indexes, by namespace, the objects that a controller could adopt.
	uncontrolled = "uncontrolled"
)

// invoker sends untyped requests through a process's client. It stands in for upstream's metadata client.
type invoker interface {
	Invokes(action clienttesting.Action, fallback runtime.Object) (runtime.Object, error)
}

// kind reads and writes the objects of one kind by their metadata alone.
type kind struct {
	schema.GroupVersionKind
	resource   schema.GroupVersionResource
	namespaced bool
	client     invoker
	// informer is nil unless the kind is watched.
	informer cache.SharedIndexInformer
	// reportsRemovals says that the namespace controller is told when an object of this kind is removed.
	reportsRemovals bool
	// observed says that onFirstRelation sees its writes.
	observed bool
}

func (c *shared) discover() error {
	client, ok := c.client.(invoker)
	if !ok {
		return errors.New("the API client takes no untyped requests")
	}
	_, lists, err := c.client.Discovery().ServerGroupsAndResources()
	if err != nil {
		return err
	}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return err
		}
		for _, resource := range list.APIResources {
			known := slices.ContainsFunc(c.kinds, func(k *kind) bool {
				return k.GroupVersionKind == version.WithKind(resource.Kind)
			})
			if !strings.Contains(resource.Name, "/") && !known {
				c.kinds = append(c.kinds, &kind{
					GroupVersionKind: version.WithKind(resource.Kind), resource: version.WithResource(resource.Name),
					namespaced: resource.Namespaced, client: client,
				})
			}
		}
	}
	// The namespace controller may be in the middle of iterating over the old slice.
	c.kinds = slices.Clone(c.kinds)
	slices.SortFunc(c.kinds, func(a, b *kind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Kind, b.Kind))
	})
	return nil
}

// watchKinds makes the informers for built-in kinds.
func (c *shared) watchKinds(informers *sim.Informers) {
	watch := func(example runtime.Object) *kind {
		names, _, err := scheme.Scheme.ObjectKinds(example)
		utilruntime.Must(err)
		return c.watch(c.kindNamed(names[0]), informers.For(example))
	}
	c.pods, c.claims, c.namespaces = watch(&v1.Pod{}), watch(&v1.PersistentVolumeClaim{}), watch(&v1.Namespace{})
	c.statefulSets, c.revisions = watch(&appsv1.StatefulSet{}), watch(&appsv1.ControllerRevision{})
	c.deployments, c.replicaSets = watch(&appsv1.Deployment{}), watch(&appsv1.ReplicaSet{})
	c.nodes, c.daemonSets = watch(&v1.Node{}), watch(&appsv1.DaemonSet{})
	c.jobs, c.cronJobs = watch(&batchv1.Job{}), watch(&batchv1.CronJob{})
	watch(&storagev1.CSINode{})
}

func (c *shared) watch(k *kind, informer cache.SharedIndexInformer) *kind {
	k.informer = informer
	utilruntime.Must(k.informer.AddIndexers(cache.Indexers{byOwner: ownerUIDs, uncontrolled: namespaceIfUncontrolled}))
	c.watched = append(c.watched, k)
	return k
}

// watchMoreKinds makes the informers for custom kinds and related kinds that have none yet, and returns those kinds.
func (c *shared) watchMoreKinds(informers *sim.Informers) (added []*kind) {
	for _, name := range c.process.CustomKinds() {
		if k := c.kindNamed(name); k.informer == nil {
			example := &unstructured.Unstructured{}
			example.SetGroupVersionKind(name)
			added = append(added, c.watch(k, informers.For(example)))
		}
	}
	for _, k := range c.kinds {
		if _, related := c.related.Load(k.GroupVersionKind); !related || c.kindNamed(k.GroupVersionKind).informer != nil {
			continue
		}
		if example, err := builtin.Scheme.New(k.GroupVersionKind); err == nil {
			added = append(added, c.watch(k, informers.For(example)))
		}
	}
	return added
}

// onFirstRelation calls notice when a kind that is not watched from the start first has an owner or a dependent, or waits
// for the garbage collector.
func (c *shared) onFirstRelation(notice func()) {
	known := map[schema.GroupVersionKind]bool{}
	for _, k := range c.watched {
		known[k.GroupVersionKind] = true
	}
	relate := func(name schema.GroupVersionKind) {
		if _, seen := c.related.LoadOrStore(name, true); !seen && !known[name] {
			notice()
		}
	}
	for _, k := range c.kinds {
		if k.observed || k.Kind == "Event" {
			continue
		}
		k.observed = true
		c.process.WatchUntraced(k.resource, func(event watch.Event) {
			object := event.Object.(metav1.Object)
			if len(object.GetOwnerReferences()) > 0 || orphaning(object) || awaitingDependents(object) {
				relate(k.GroupVersionKind)
			}
			for _, owner := range object.GetOwnerReferences() {
				relate(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
			}
		})
	}
}

// kindNamed returns nil for a kind that has never been served. If another version of the kind is watched, it returns
// that version.
func (c *shared) kindNamed(name schema.GroupVersionKind) *kind {
	if i := slices.IndexFunc(c.kinds, func(k *kind) bool { return k.GroupVersionKind == name }); i >= 0 {
		if watched := slices.IndexFunc(c.watched, func(k *kind) bool { return k.GroupKind() == name.GroupKind() }); watched >= 0 {
			return c.watched[watched]
		}
		return c.kinds[i]
	}
	return nil
}

func ownerUIDs(object any) ([]string, error) {
	var uids []string
	for _, owner := range object.(metav1.Object).GetOwnerReferences() {
		uids = append(uids, string(owner.UID))
	}
	return uids, nil
}

func namespaceIfUncontrolled(object any) ([]string, error) {
	if typed := object.(metav1.Object); metav1.GetControllerOfNoCopy(typed) == nil {
		return []string{typed.GetNamespace()}, nil
	}
	return nil, nil
}

// onChange calls changed for every event. old is nil for a creation, and current for a removal.
func (k *kind) onChange(changed func(old, current metav1.Object)) {
	_, err := k.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { changed(nil, object.(metav1.Object)) },
		UpdateFunc: func(before, after any) {
			old, current := before.(metav1.Object), after.(metav1.Object)
			if old.GetUID() != current.GetUID() {
				// A new list shows a removal and a creation as one change.
				changed(old, nil)
				old = nil
			}
			changed(old, current)
		},
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			changed(object.(metav1.Object), nil)
		},
	})
	utilruntime.Must(err)
}

// onEach calls touched with the versions before and after every event.
func (k *kind) onEach(touched func(metav1.Object)) {
	k.onChange(func(old, current metav1.Object) {
		if old != nil {
			touched(old)
		}
		if current != nil {
			touched(current)
		}
	})
}

// cached is nil if the informer does not have the object.
func (k *kind) cached(key string) metav1.Object {
	object, _, err := k.informer.GetStore().GetByKey(key)
	utilruntime.Must(err)
	typed, _ := object.(metav1.Object)
	return typed
}

func (k *kind) indexed(index, value string) []metav1.Object {
	found, err := k.informer.GetIndexer().ByIndex(index, value)
	utilruntime.Must(err)
	objects := make([]metav1.Object, len(found))
	for i, object := range found {
		objects[i] = object.(metav1.Object)
	}
	return objects
}

func (k *kind) get(namespace, name string) (metav1.Object, error) {
	object, err := k.client.Invokes(clienttesting.NewGetAction(k.resource, namespace, name), nil)
	if err != nil {
		return nil, err
	}
	return meta.Accessor(object)
}

func (k *kind) list(namespace string) ([]metav1.Object, error) {
	action := clienttesting.NewListAction(k.resource, k.GroupVersionKind, namespace, metav1.ListOptions{})
	list, err := k.client.Invokes(action, nil)
	if err != nil {
		return nil, ignoreNotFound(err) // A definition may have gone since discovery.
	}
	var objects []metav1.Object
	err = meta.EachListItem(list, func(object runtime.Object) error {
		objects = append(objects, object.(metav1.Object))
		return nil
	})
	return objects, err
}

// patchMetadata replaces one list in the metadata, provided that the object is unchanged.
func patchMetadata[T any](k *kind, object metav1.Object, field string, list []T) error {
	if len(list) == 0 {
		list = nil
	}
	patch, err := json.Marshal(map[string]map[string]any{
		"metadata": {"resourceVersion": object.GetResourceVersion(), field: list},
	})
	if err != nil {
		return err
	}
	action := clienttesting.NewPatchAction(k.resource, object.GetNamespace(), object.GetName(), types.MergePatchType, patch)
	_, err = k.client.Invokes(action, nil)
	return err
}

func (k *kind) delete(object metav1.Object, options metav1.DeleteOptions) error {
	action := clienttesting.NewDeleteActionWithOptions(k.resource, object.GetNamespace(), object.GetName(), options)
	_, err := k.client.Invokes(action, nil)
	return err
}

func (k *kind) deleteAll(namespace string) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	action := clienttesting.NewDeleteCollectionActionWithOptions(k.resource, namespace, options, metav1.ListOptions{})
	_, err := k.client.Invokes(action, nil)
	return err
}

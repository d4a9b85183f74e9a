package workloads

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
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

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/garbagecollector/garbagecollector.go: GetDeletableResources, Sync
//   - pkg/controller/garbagecollector/graph_builder.go: syncMonitors
//   - pkg/controller/garbagecollector/operations.go: getObject, patchObject, deleteObject
//
// Differs on purpose: upstream watches every kind. The model watches only custom kinds and those that pods and
// volumes depend on, because every informer costs steps.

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
	for _, example := range []runtime.Object{
		&v1.PersistentVolume{}, &v1.Node{}, &storagev1.CSINode{}, &v1.ConfigMap{}, &v1.Secret{}, &v1.Service{},
		&appsv1.DaemonSet{},
		// A plain delete gives these two the orphan finalizer.
		&batchv1.Job{}, &v1.ReplicationController{},
	} {
		watch(example)
	}
}

func (c *shared) watch(k *kind, informer cache.SharedIndexInformer) *kind {
	k.informer = informer
	utilruntime.Must(k.informer.AddIndexers(cache.Indexers{byOwner: ownerUIDs, uncontrolled: namespaceIfUncontrolled}))
	c.watched = append(c.watched, k)
	return k
}

// watchCustomKinds makes the informers for custom kinds that have none yet, and returns those kinds.
func (c *shared) watchCustomKinds(informers *sim.Informers) (added []*kind) {
	for _, name := range c.process.CustomKinds() {
		if k := c.kindNamed(name); k.informer == nil {
			example := &unstructured.Unstructured{}
			example.SetGroupVersionKind(name)
			added = append(added, c.watch(k, informers.For(example)))
		}
	}
	if k := c.kindNamed(snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshot")); c.hasSnapshots.Load() && k.informer == nil {
		added = append(added, c.watch(k, informers.For(&snapshotv1.VolumeSnapshot{})))
	}
	return added
}

// onFirstSnapshot calls notice when the first VolumeSnapshot appears. Only then is the kind watched, so that runs
// without snapshots need no informer for it.
func (c *shared) onFirstSnapshot(notice func()) {
	c.process.WatchUntraced(snapshotv1.SchemeGroupVersion.WithResource("volumesnapshots"), func(watch.Event) {
		if !c.hasSnapshots.Swap(true) {
			notice()
		}
	})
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

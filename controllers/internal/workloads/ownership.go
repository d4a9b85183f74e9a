package workloads

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Upstream:
//   - pkg/controller/controller_ref_manager.go: ClaimObject, RecheckDeletionTimestamp, AdoptPod, ReleasePod
//
// Differs on purpose: one generic type serves pods, ReplicaSets and ControllerRevisions, and replaces their
// ownerReferences with a merge patch.

// ownership is the relation between a kind of controller object (the parents) and a kind that it controls (the
// children).
type ownership[T metav1.Object] struct {
	parents, children *kind
}

// enqueueOwners queues a child's controller when the child changes. A child without a controller queues every parent
// that might adopt it.
func (f ownership[T]) enqueueOwners(l *loop, selector func(parent metav1.Object) *metav1.LabelSelector) {
	f.children.onEach(func(child metav1.Object) {
		if owner := metav1.GetControllerOfNoCopy(child); owner != nil {
			if owner.Kind == f.parents.Kind {
				l.queue.Add(child.GetNamespace() + "/" + owner.Name)
			}
			return
		}
		for _, parent := range f.parents.indexed(cache.NamespaceIndex, child.GetNamespace()) {
			parsed, err := metav1.LabelSelectorAsSelector(selector(parent))
			if err == nil && parsed.Matches(labels.Set(child.GetLabels())) {
				l.add(parent)
			}
		}
	})
}

// claimDependents lists a parent's children, after adopting the orphans that it selects and releasing
// the children that it no longer does. A child must also pass fits, unless that is nil.
func (f ownership[T]) claimDependents(parent metav1.Object, selector *metav1.LabelSelector, fits func(T) bool) ([]T, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	var children []T
	owned := f.children.indexed(byOwner, string(parent.GetUID()))
	orphans := f.children.indexed(uncontrolled, parent.GetNamespace())
	for _, child := range slices.Concat(owned, orphans) {
		selected := parsed.Matches(labels.Set(child.GetLabels())) && (fits == nil || fits(child.(T)))
		switch ours := metav1.IsControlledBy(child, parent); {
		case ours && selected:
			children = append(children, child.(T))
		case parent.GetDeletionTimestamp() != nil:
		case ours:
			err = patchMetadata(f.children, child, "ownerReferences", withoutOwners(child, parent.GetUID()))
		case selected && metav1.GetControllerOfNoCopy(child) == nil && child.GetDeletionTimestamp() == nil:
			err = f.adopt(parent, child)
			children = append(children, child.(T))
		}
		if err != nil {
			return nil, err
		}
	}
	return children, nil
}

// adopt first reads the parent from the API server. With a stale cache it could otherwise adopt a child that the
// garbage collector has just orphaned.
func (f ownership[T]) adopt(parent, child metav1.Object) error {
	live, err := f.parents.get(parent.GetNamespace(), parent.GetName())
	if err != nil {
		return err
	}
	if live.GetUID() != parent.GetUID() || live.GetDeletionTimestamp() != nil {
		return fmt.Errorf("%s %s has just been deleted", f.parents.Kind, keyOf(parent))
	}
	return patchMetadata(f.children, child, "ownerReferences",
		append(withoutOwners(child, parent.GetUID()), f.parents.controlledBy(parent)...))
}

func (k *kind) controlledBy(owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)}
}

func withoutOwners(object metav1.Object, uids ...types.UID) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		return slices.Contains(uids, owner.UID)
	})
}

// withUIDPrecondition keeps a deletion from removing a later object of the same name.
func withUIDPrecondition(object metav1.Object) metav1.DeleteOptions {
	return *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
}

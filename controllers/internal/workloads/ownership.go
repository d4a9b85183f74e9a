package workloads

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// family is a kind of controller object and a kind that it controls.
type family[T metav1.Object] struct {
	parents, children *kind
}

// wakeParents syncs a child's controller when the child changes. One without a controller
// wakes all who might adopt it.
func (f family[T]) wakeParents(l *loop, selector func(parent metav1.Object) *metav1.LabelSelector) {
	f.children.onEach(func(child metav1.Object) {
		if owner := metav1.GetControllerOfNoCopy(child); owner != nil {
			if owner.Kind == f.parents.Kind {
				l.queue.Add(child.GetNamespace() + "/" + owner.Name)
			}
			return
		}
		for _, parent := range f.parents.indexed(cache.NamespaceIndex, child.GetNamespace()) {
			if parsed, err := metav1.LabelSelectorAsSelector(selector(parent)); err == nil && parsed.Matches(labels.Set(child.GetLabels())) {
				l.add(parent)
			}
		}
	})
}

// gather lists a parent's children, after adopting the orphans that it selects and releasing
// the children that it no longer does. A child must also pass fits, unless that is nil.
func (f family[T]) gather(parent metav1.Object, selector *metav1.LabelSelector, fits func(T) bool) ([]T, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	var children []T
	for _, child := range slices.Concat(f.children.indexed(byOwner, string(parent.GetUID())), f.children.indexed(uncontrolled, parent.GetNamespace())) {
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

// adopt reads the parent afresh, or it could take back what the garbage collector has just orphaned.
func (f family[T]) adopt(parent, child metav1.Object) error {
	live, err := f.parents.get(parent.GetNamespace(), parent.GetName())
	if err != nil {
		return err
	}
	if live.GetUID() != parent.GetUID() || live.GetDeletionTimestamp() != nil {
		return fmt.Errorf("%s %s has just been deleted", f.parents.Kind, keyOf(parent))
	}
	return patchMetadata(f.children, child, "ownerReferences", append(withoutOwners(child, parent.GetUID()), f.parents.controlledBy(parent)...))
}

func (k *kind) controlledBy(owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, k.GroupVersionKind)}
}

func withoutOwners(object metav1.Object, uids ...types.UID) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		return slices.Contains(uids, owner.UID)
	})
}

// onlyThis keeps a deletion from hitting a later object of the same name.
func onlyThis(object metav1.Object) metav1.DeleteOptions {
	return *metav1.NewPreconditionDeleteOptions(string(object.GetUID()))
}

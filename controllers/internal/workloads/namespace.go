package workloads

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Upstream:
//   - pkg/controller/namespace/namespace_controller.go: enqueueNamespace, syncNamespaceFromKey
//   - pkg/controller/namespace/deletion/namespaced_resources_deleter.go: Delete, deleteAllContent, finalizeNamespace
//   - pkg/controller/namespace/deletion/status_condition_utils.go: ProcessContentTotals
//
// Differs on purpose: upstream polls while content remains. The model waits for its informers to report the removals,
// where it has one for the kind. It sets only the two conditions about remaining content.

// namespaceGracePeriod is upstream's delay, which lets every API server learn that a namespace accepts no new
// objects.
const namespaceGracePeriod = 5 * time.Second

// namespaceController deletes the content of a deleted namespace, pods first, and then removes the namespace's
// finalizer.
type namespaceController struct {
	*shared
	loop *loop
}

// remainingContent counts what a namespace still holds, by resource and by finalizer.
type remainingContent struct {
	resources, finalizers map[string]int
	// unwatched says that no informer will report the removal of some of it.
	unwatched bool
}

func addNamespaceController(c *shared) {
	n := &namespaceController{shared: c}
	n.loop = c.newLoop(n.sync)
	c.namespaces.onChange(func(old, current metav1.Object) {
		if current == nil {
			n.loop.add(old)
		} else if old == nil || old.GetDeletionTimestamp() == nil {
			n.loop.add(current)
		}
	})
	for _, k := range c.watched {
		k.reportsRemovals = true
		k.onChange(func(old, current metav1.Object) {
			if current != nil {
				return
			}
			namespace := c.namespaces.cached(old.GetNamespace())
			if namespace != nil && namespace.GetDeletionTimestamp() != nil &&
				len(k.indexed(cache.NamespaceIndex, namespace.GetName())) == 0 {
				n.loop.add(namespace)
			}
		})
	}
}

func (n *namespaceController) sync(ctx context.Context, name string) error {
	cached := n.namespaces.cached(name)
	if cached == nil || cached.GetDeletionTimestamp() == nil {
		return nil
	}
	if left := time.Until(cached.GetDeletionTimestamp().Add(namespaceGracePeriod)); left > 0 {
		n.loop.after(name, left)
		return nil
	}
	// The name may belong to a new namespace by now.
	namespaces := n.client.CoreV1().Namespaces()
	namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if err != nil || namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, v1.FinalizerKubernetes) {
		return ignoreNotFound(err)
	}

	left, err := n.empty(name)
	if err != nil {
		return err
	}
	before := slices.Clone(namespace.Status.Conditions)
	left.describe(&namespace.Status)
	if !equality.Semantic.DeepEqual(before, namespace.Status.Conditions) {
		if namespace, err = namespaces.UpdateStatus(ctx, namespace, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	switch {
	case left.unwatched:
		return fmt.Errorf("some content remains in namespace %s", name)
	case len(left.resources) > 0:
		return nil
	}
	namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f v1.FinalizerName) bool {
		return f == v1.FinalizerKubernetes
	})
	_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
	return ignoreNotFound(err)
}

// empty deletes nothing else while a pod is left, so claims and Secrets outlive their users.
func (n *namespaceController) empty(namespace string) (*remainingContent, error) {
	left := &remainingContent{resources: map[string]int{}, finalizers: map[string]int{}}
	err := left.deleteContent(n.pods, namespace)
	if err != nil || len(left.resources) > 0 {
		return left, err
	}
	for _, k := range n.kinds {
		if k.namespaced && k != n.pods {
			if err := left.deleteContent(k, namespace); err != nil {
				return nil, err
			}
		}
	}
	return left, nil
}

func (r *remainingContent) deleteContent(k *kind, namespace string) error {
	objects, err := k.list(namespace)
	if slices.ContainsFunc(objects, func(object metav1.Object) bool { return object.GetDeletionTimestamp() == nil }) {
		if err := k.deleteAll(namespace); err != nil {
			return err
		}
		objects, err = k.list(namespace)
	}
	for _, object := range objects {
		r.resources[k.resource.Resource+"."+k.Group]++
		for _, finalizer := range object.GetFinalizers() {
			r.finalizers[finalizer]++
		}
		r.unwatched = r.unwatched || !k.reportsRemovals || k.cached(keyOf(object)) == nil
	}
	return err
}

// describe sets the conditions that tell a user why a namespace is still Terminating.
func (r *remainingContent) describe(status *v1.NamespaceStatus) {
	content := v1.NamespaceCondition{
		Type: v1.NamespaceContentRemaining, Status: v1.ConditionFalse, Reason: "ContentRemoved",
		Message: "All content successfully removed",
	}
	if len(r.resources) > 0 {
		content.Status, content.Reason = v1.ConditionTrue, "SomeResourcesRemain"
		content.Message = "Some resources are remaining: " + listCounts(r.resources, "has")
	}
	finalizers := v1.NamespaceCondition{
		Type: v1.NamespaceFinalizersRemaining, Status: v1.ConditionFalse, Reason: "ContentHasNoFinalizers",
		Message: "All content-preserving finalizers finished",
	}
	if len(r.finalizers) > 0 {
		finalizers.Status, finalizers.Reason = v1.ConditionTrue, "SomeFinalizersRemain"
		finalizers.Message = "Some content in the namespace has finalizers remaining: " + listCounts(r.finalizers, "in")
	}
	for _, condition := range []v1.NamespaceCondition{content, finalizers} {
		condition.LastTransitionTime = metav1.Now()
		switch i := slices.IndexFunc(status.Conditions, func(c v1.NamespaceCondition) bool { return c.Type == condition.Type }); {
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		case status.Conditions[i].Message != condition.Message:
			status.Conditions[i] = condition
		}
	}
}

func listCounts(counts map[string]int, verb string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %s %d resource instances", name, verb, counts[name]))
	}
	return strings.Join(parts, ", ")
}

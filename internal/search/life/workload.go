package life

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// workload is a StatefulSet, a Deployment or a bare pod of the manifests.
type workload struct {
	ref      trace.Ref
	manifest manifest.Object
	// selector is nil for a bare pod.
	selector labels.Selector
	replicas int
}

func (w workload) isBarePod() bool { return w.selector == nil }

func (w workload) owns(pod *corev1.Pod) bool {
	if w.isBarePod() {
		return refTo(names.Pod, pod) == w.ref
	}
	return pod.Namespace == w.ref.Namespace && metav1.GetControllerOf(pod) != nil && w.selector.Matches(labels.Set(pod.Labels))
}

func (w workload) pods(c *cluster.Cluster) []*corev1.Pod {
	return slices.DeleteFunc(list[*corev1.Pod](c, names.Pod), func(pod *corev1.Pod) bool { return !w.owns(pod) })
}

func (w workload) isRunning(c *cluster.Cluster) bool {
	pods := w.pods(c)
	return len(pods) == w.replicas && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isRunning(pod) })
}

func isRunning(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
}

// wasScheduled reports whether the scheduler has given a pod a node, or has found none for it.
func wasScheduled(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" || slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled
	})
}

func (w workload) awaitRunning(a administrator) {
	a.await(w.ref, "running", func() bool { return w.isRunning(a.Cluster) })
}

func (w workload) awaitRunningAgain(a administrator) {
	a.awaitOutcome(w.ref, "running again", func() bool { return w.isRunning(a.Cluster) })
}

// move replaces a pod while its node is cordoned. If the pod fits on no other node, it returns when the cordon ends.
func (w workload) move(a administrator) {
	w.awaitRunning(a)
	before := w.pods(a.Cluster)
	old := before[0]
	node := trace.Ref{Kind: names.Node, Name: old.Spec.NodeName}
	stored := get[*corev1.Node](a.Cluster, node)
	cordons := stored != nil && !stored.Spec.Unschedulable
	if cordons {
		a.patch(node, `{"spec": {"unschedulable": true}}`)
	}
	removed := a.remove(refTo(names.Pod, old))
	if w.isBarePod() {
		a.await(w.ref, "removed", removed)
		a.reapply(w.manifest)
	}
	a.await(w.ref, "given a new pod", func() bool {
		return slices.ContainsFunc(w.pods(a.Cluster), func(pod *corev1.Pod) bool {
			return wasScheduled(pod) && !slices.ContainsFunc(before, func(known *corev1.Pod) bool { return known.UID == pod.UID })
		})
	})
	if cordons {
		a.patch(node, `{"spec": {"unschedulable": false}}`)
	}
	w.awaitRunningAgain(a)
}

// scale takes one replica away, and gives it back.
func (w workload) scale(a administrator) {
	w.awaitRunning(a)
	w.shrinkTo(a, w.replicas-1)
	w.restore(a)
	w.awaitRunningAgain(a)
}

// shrinkTo removes pods until that many are left. A bare pod can only shrink to none.
func (w workload) shrinkTo(a administrator, replicas int) {
	if w.isBarePod() {
		a.await(w.ref, "removed", a.remove(w.ref))
		return
	}
	a.patch(w.ref, `{"spec": {"replicas": %d}}`, replicas)
	a.await(w.ref, "scaled down", func() bool { return len(w.pods(a.Cluster)) <= replicas })
}

// restore undoes shrinkTo.
func (w workload) restore(a administrator) {
	if w.isBarePod() {
		a.reapply(w.manifest)
		return
	}
	a.patch(w.ref, `{"spec": {"replicas": %d}}`, w.replicas)
}

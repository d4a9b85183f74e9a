package nodelifecycle

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/controller/podgc/gc_controller.go: gcOrphaned, gcTerminating, gcUnscheduledTerminating,
//     markFailedAndDeletePodWithCondition
//
// Differs on purpose: terminated pods are not collected, which upstream does only once there are thousands of them.

const (
	collectionPeriod = 20 * time.Second
	// quarantine is how long the collector waits after it has found a Node missing, in case the Node comes back.
	quarantine = 40 * time.Second
)

// collector is the pod garbage collector.
type collector struct {
	*shared
	queue queue
	// orphaned is for pods whose Node is gone, and stuck for terminating pods that no kubelet
	// will finish.
	orphaned, stuck *deadlines
	// deleted holds the pods that the collector has deleted, and that are still in the cache or have a finalizer.
	deleted map[string]types.UID
}

func newCollector(c *shared) *collector {
	g := &collector{shared: c, queue: c.newQueue(), deleted: map[string]types.UID{}}
	g.orphaned, g.stuck = c.newDeadlines(g.queue), c.newDeadlines(g.queue)
	return g
}

func (g *collector) sync(ctx context.Context, key string) error {
	pod := g.pod(key)
	if pod == nil {
		delete(g.deleted, key)
	}
	var orphaned, stuck bool
	if pod != nil && g.deleted[key] != pod.UID {
		node := g.node(pod.Spec.NodeName)
		orphaned = pod.Spec.NodeName != "" && node == nil
		stuck = pod.DeletionTimestamp != nil && (pod.Spec.NodeName == "" || node != nil && outOfService(node))
	}
	poll := g.nextPoll(collectionPeriod)
	g.orphaned.setIf(orphaned, key, poll.Add(quarantine))
	g.stuck.setIf(stuck, key, poll)

	switch {
	case g.orphaned.passed(key):
		// The cache may be behind.
		if _, err := g.client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
	case !g.stuck.passed(key):
		return nil
	}
	if err := ignoreNotFound(g.forceDelete(ctx, pod, orphaned)); err != nil {
		return err
	}
	g.deleted[key] = pod.UID
	g.orphaned.clear(key)
	g.stuck.clear(key)
	return nil
}

// outOfService requires both the taint and a node that is not Ready. On a Ready node the taint deletes nothing by
// force.
func outOfService(node *v1.Node) bool {
	return readiness(node) != v1.ConditionTrue &&
		slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == v1.TaintNodeOutOfService })
}

func (g *collector) forceDelete(ctx context.Context, pod *v1.Pod, orphaned bool) error {
	if pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
		status := pod.Status.DeepCopy()
		status.Phase, status.ObservedGeneration = v1.PodFailed, pod.Generation
		if orphaned {
			markDisrupted(status, pod.Generation, "DeletionByPodGC", "PodGC: node no longer exists")
		}
		if err := g.patchStatus(ctx, pod, status); err != nil {
			return err
		}
	}
	return g.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

package nodelifecycle

import (
	"context"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/controller/tainteviction/taint_eviction.go: processPodOnNode, getMinTolerationTime,
//     addConditionAndDeletePod, cancelWorkWithEvent
//
// Differs on purpose: the deletion has the pod's UID as a precondition, and a failed one is retried by the work
// queue.

const forever = time.Duration(math.MaxInt64)

// evictor is the taint eviction controller. As in the real one, tolerationSeconds count from
// when it saw the taint, so a restart starts them again.
type evictor struct {
	*shared
	recorder  record.EventRecorder
	queue     queue
	due       *deadlines
	scheduled map[string]*eviction
}

type eviction struct {
	pod                 *v1.Pod
	eventRecorded, done bool
}

func newEvictor(c *shared) *evictor {
	e := &evictor{
		shared: c, recorder: c.process.Recorder("taint-eviction-controller"), queue: c.newQueue(),
		scheduled: map[string]*eviction{},
	}
	e.due = c.newDeadlines(e.queue)
	return e
}

func (e *evictor) sync(ctx context.Context, key string) error {
	pod := e.pod(key)
	if earlier := e.scheduled[key]; earlier != nil && (pod == nil || pod.UID != earlier.pod.UID) {
		e.cancel(key)
	}
	if pod == nil {
		return nil
	}
	// Deleting a Node does not cancel the evictions of its pods.
	if node := e.node(pod.Spec.NodeName); node != nil {
		e.schedule(key, pod, tolerationTime(klog.FromContext(ctx), pod, node))
	}
	if !e.due.passed(key) || e.scheduled[key].done {
		return nil
	}
	return ignoreNotFound(e.evict(ctx, key, e.scheduled[key]))
}

// schedule sets the time of a pod's eviction. An eviction that is already scheduled keeps its time, unless the pod
// must now go at once or may stay for ever.
func (e *evictor) schedule(key string, pod *v1.Pod, tolerated time.Duration) {
	if tolerated == forever || tolerated == 0 && !e.due.passed(key) {
		e.cancel(key)
	}
	if tolerated != forever && e.scheduled[key] == nil {
		e.scheduled[key] = &eviction{pod: pod}
		e.due.set(key, time.Now().Add(tolerated))
	}
}

func (e *evictor) cancel(key string) {
	wasPending := e.due.clear(key)
	if wasPending {
		e.recorder.Eventf(e.scheduled[key].pod, v1.EventTypeNormal, "TaintManagerEviction", "Cancelling deletion of Pod %s", key)
	}
	delete(e.scheduled, key)
}

func (e *evictor) evict(ctx context.Context, key string, eviction *eviction) error {
	if !eviction.eventRecorded {
		eviction.eventRecorded = true
		e.recorder.Eventf(eviction.pod, v1.EventTypeNormal, "TaintManagerEviction", "Marking for deletion Pod %s", key)
	}
	pods := e.client.CoreV1().Pods(eviction.pod.Namespace)
	pod, err := pods.Get(ctx, eviction.pod.Name, metav1.GetOptions{})
	if err != nil || pod.UID != eviction.pod.UID {
		return err
	}
	status := pod.Status.DeepCopy()
	markDisrupted(status, pod.Generation, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")
	if err := e.patchStatus(ctx, pod, status); err != nil {
		return err
	}
	err = pods.Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	eviction.done = err == nil
	return err
}

// tolerationTime is how long a pod may stay on a node. For each taint the first toleration that
// matches counts.
func tolerationTime(logger klog.Logger, pod *v1.Pod, node *v1.Node) time.Duration {
	tolerated := forever
	for _, taint := range node.Spec.Taints {
		if taint.Effect != v1.TaintEffectNoExecute {
			continue
		}
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.ToleratesTaint(logger, &taint, false) })
		if i < 0 {
			return 0
		}
		if seconds := pod.Spec.Tolerations[i].TolerationSeconds; seconds != nil && *seconds < math.MaxInt32 {
			tolerated = min(tolerated, time.Duration(max(*seconds, 0))*time.Second)
		}
	}
	return tolerated
}

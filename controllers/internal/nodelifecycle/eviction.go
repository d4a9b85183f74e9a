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

const forever = time.Duration(math.MaxInt64)

// evictor is the taint eviction controller. As in the real one, tolerationSeconds count from
// when it saw the taint, so a restart starts them again.
type evictor struct {
	*cluster
	recorder record.EventRecorder
	queue    queue
	due      *deadlines
	doomed   map[string]*eviction
}

type eviction struct {
	pod             *v1.Pod
	announced, done bool
}

func newEvictor(c *cluster) *evictor {
	e := &evictor{cluster: c, recorder: c.process.Recorder("taint-eviction-controller"), queue: c.newQueue(), doomed: map[string]*eviction{}}
	e.due = c.newDeadlines(e.queue)
	return e
}

func (e *evictor) sync(ctx context.Context, key string) error {
	pod := e.pod(key)
	if earlier := e.doomed[key]; earlier != nil && (pod == nil || pod.UID != earlier.pod.UID) {
		e.cancel(key)
	}
	if pod == nil {
		return nil
	}
	// The deletion of a Node calls off no eviction.
	if node := e.node(pod.Spec.NodeName); node != nil {
		e.schedule(key, pod, tolerance(klog.FromContext(ctx), pod, node))
	}
	if !e.due.passed(key) || e.doomed[key].done {
		return nil
	}
	return ignoreNotFound(e.evict(ctx, key, e.doomed[key]))
}

// schedule keeps a countdown that is running, unless the pod must go at once.
func (e *evictor) schedule(key string, pod *v1.Pod, stay time.Duration) {
	if stay == forever || stay == 0 && !e.due.passed(key) {
		e.cancel(key)
	}
	if stay != forever && e.doomed[key] == nil {
		e.doomed[key] = &eviction{pod: pod}
		e.due.set(key, time.Now().Add(stay))
	}
}

func (e *evictor) cancel(key string) {
	if e.due.clear(key) {
		e.recorder.Eventf(e.doomed[key].pod, v1.EventTypeNormal, "TaintManagerEviction", "Cancelling deletion of Pod %s", key)
	}
	delete(e.doomed, key)
}

func (e *evictor) evict(ctx context.Context, key string, eviction *eviction) error {
	if !eviction.announced {
		eviction.announced = true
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

// tolerance is how long a pod may stay on a node. For each taint the first toleration that
// matches counts.
func tolerance(logger klog.Logger, pod *v1.Pod, node *v1.Node) time.Duration {
	stay := forever
	for _, taint := range node.Spec.Taints {
		if taint.Effect != v1.TaintEffectNoExecute {
			continue
		}
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.ToleratesTaint(logger, &taint, false) })
		if i < 0 {
			return 0
		}
		if seconds := pod.Spec.Tolerations[i].TolerationSeconds; seconds != nil && *seconds < math.MaxInt32 {
			stay = min(stay, time.Duration(max(*seconds, 0))*time.Second)
		}
	}
	return stay
}

package workloads

import (
	"encoding/json"
	"hash/fnv"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Upstream:
//   - pkg/controller/controller_utils.go: GetPodFromTemplate, ComputeHash
//   - pkg/controller/statefulset/stateful_set_utils.go: isRunningAndReady, isRunningAndAvailable
//
// Differs on purpose: template hashes have different values, because they leave out credentials.

// templateHash names a revision. It looks like a real cluster's hash, but is not the same.
func (c *shared) templateHash(template *v1.PodTemplateSpec) string {
	hash := fnv.New32a()
	// A saved failure has no env values, and must give the same names.
	utilruntime.Must(json.NewEncoder(hash).Encode(c.process.Credentials().Template(template)))
	return rand.SafeEncodeString(strconv.FormatUint(uint64(hash.Sum32()), 10))
}

func (k *kind) newPod(owner metav1.Object, template *v1.PodTemplateSpec) *v1.Pod {
	template = template.DeepCopy()
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: owner.GetName() + "-", Namespace: owner.GetNamespace(), OwnerReferences: k.controlledBy(owner),
			Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
		},
		Spec: template.Spec,
	}
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// readySince is when the pod last became ready, if it is.
func readySince(pod *v1.Pod) (since time.Time, ready bool) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodReady && condition.Status == v1.ConditionTrue {
			return condition.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

func ready(pod *v1.Pod) bool {
	_, ready := readySince(pod)
	return ready && pod.Status.Phase == v1.PodRunning
}

// available reports whether a pod has been ready for minReadySeconds. If it is ready but not for long enough, the
// owner is synced again when it will be.
func (l *loop) available(owner metav1.Object, pod *v1.Pod, minReadySeconds int32) bool {
	if !ready(pod) {
		return false
	}
	since, _ := readySince(pod)
	if left := time.Until(since.Add(time.Duration(minReadySeconds) * time.Second)); left > 0 {
		l.after(keyOf(owner), left)
		return false
	}
	return true
}

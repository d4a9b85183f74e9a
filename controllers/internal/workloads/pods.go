package workloads

import (
	"context"
	"encoding/json"
	"hash/fnv"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/record"
)

// Upstream:
//   - pkg/controller/controller_utils.go: GetPodFromTemplate, ComputeHash, CreatePods, DeletePod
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

// createPods stops at the first pod that is refused, and gives those before it.
func (c *shared) createPods(
	ctx context.Context, expected *expectation, recorder record.EventRecorder, owner runtime.Object, pods []*v1.Pod,
) (created []*v1.Pod, err error) {
	for _, pod := range pods {
		expected.creations++
		pod, err := c.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		if err != nil {
			if apierrors.IsInvalid(err) {
				expected.creations--
			} else {
				expected.expire()
			}
			if !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
				recorder.Eventf(owner, v1.EventTypeWarning, "FailedCreate", "Error creating: %v", err)
			}
			return created, err
		}
		created = append(created, pod)
		recorder.Eventf(owner, v1.EventTypeNormal, "SuccessfulCreate", "Created pod: %s", pod.Name)
	}
	return created, nil
}

func (c *shared) deletePods(
	ctx context.Context, expected *expectation, recorder record.EventRecorder, owner runtime.Object, pods []*v1.Pod,
) error {
	for _, pod := range pods {
		expected.deletions.Insert(pod.UID)
		switch err := c.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, withUIDPrecondition(pod)); {
		case apierrors.IsNotFound(err):
			expected.expire()
		case err != nil:
			expected.expire()
			recorder.Eventf(owner, v1.EventTypeWarning, "FailedDelete", "Error deleting: %v", err)
			return err
		default:
			recorder.Eventf(owner, v1.EventTypeNormal, "SuccessfulDelete", "Deleted pod: %s", pod.Name)
		}
	}
	return nil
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

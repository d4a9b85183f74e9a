package protection

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/controller/volume/pvcprotection/pvc_protection_controller.go: podUsesPVC, podIsShutDown, askAPIServer
//   - pkg/controller/volume/common/common.go: PodPVCIndexFunc

// usage is a rule for whether a pod uses a claim.
type usage func(*v1.Pod, *v1.PersistentVolumeClaim) bool

// podUsesClaim reports whether the pod keeps the claim alive.
//
// An unscheduled pod does not, because no kubelet will start it on a Terminating claim. The
// phase plays no part: a Succeeded pod protects its claim until the pod is deleted.
func podUsesClaim(pod *v1.Pod, claim *v1.PersistentVolumeClaim) bool {
	if pod.Spec.NodeName == "" {
		return false
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name {
			return true
		}
		// A pod that is deleted in the foreground waits for the claims it owns, so those
		// must not wait for the pod object in turn.
		if volume.Ephemeral != nil && !podIsShutDown(pod) &&
			ephemeral.VolumeClaimName(pod, &volume) == claim.Name && ephemeral.VolumeIsForPod(pod, claim) == nil {
			return true
		}
	}
	return false
}

// podIsShutDown reports whether only finalizers keep the pod: the kubelet has finished with it,
// or it was deleted by force.
func podIsShutDown(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
}

func claimNames(pod *v1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return names
}

// podsByClaim names the index of pods by the keys of the claims that they refer to.
const podsByClaim = "claim"

func claimKeysOfPod(object any) ([]string, error) {
	pod := object.(*v1.Pod)
	keys := claimNames(pod)
	for i, name := range keys {
		keys[i] = pod.Namespace + "/" + name
	}
	return keys, nil
}

// livePods is one namespace's pods as the API server has them, listed when first needed.
type livePods struct {
	client  corev1client.PodInterface
	byClaim map[string][]*v1.Pod
}

func (l *livePods) findUser(ctx context.Context, claim *v1.PersistentVolumeClaim, uses usage) (*v1.Pod, error) {
	if l.byClaim == nil {
		list, err := l.client.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("live list of pods failed: %w", err)
		}
		l.byClaim = map[string][]*v1.Pod{}
		for i := range list.Items {
			pod := &list.Items[i]
			for _, name := range claimNames(pod) {
				l.byClaim[name] = append(l.byClaim[name], pod)
			}
		}
	}
	for _, pod := range l.byClaim[claim.Name] {
		if uses(pod, claim) {
			return pod, nil
		}
	}
	return nil, nil
}

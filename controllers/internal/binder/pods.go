package binder

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: findPodsByPVCKey, isVolumeUsed,
//     findNonScheduledPodsByPVC
//   - pkg/controller/volume/common/common.go: PodPVCIndexFunc
//   - pkg/volume/util/util.go: IsPodTerminated

// podsByClaim names the index of pods by the keys of the claims that they refer to.
const podsByClaim = "claim"

func claimKeysOfPod(object any) ([]string, error) {
	pod := object.(*v1.Pod)
	var keys []string
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			keys = append(keys, pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			keys = append(keys, pod.Namespace+"/"+ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return keys, nil
}

// activePods returns the pods that refer to a claim and have not terminated.
func (c *controller) activePods(claimKey string) ([]*v1.Pod, error) {
	objects, err := c.pods.ByIndex(podsByClaim, claimKey)
	if err != nil {
		return nil, err
	}
	var pods []*v1.Pod
	for _, object := range objects {
		if pod := object.(*v1.Pod); !isPodTerminated(pod) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

func isPodTerminated(pod *v1.Pod) bool {
	if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
		return true
	}
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses,
		pod.Status.EphemeralContainerStatuses)
	return pod.DeletionTimestamp != nil && !slices.ContainsFunc(containers, func(container v1.ContainerStatus) bool {
		return container.State.Terminated == nil && container.State.Waiting == nil
	})
}

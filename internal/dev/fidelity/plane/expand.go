package plane

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var resizeConditions = []corev1.PersistentVolumeClaimConditionType{
	corev1.PersistentVolumeClaimResizing, corev1.PersistentVolumeClaimFileSystemResizePending,
	corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError,
}

// expand handles each PVC of a running pod that is waiting for NodeExpandVolume. A kubelet writes the PVC's status once
// before that call and once after it; this makes whichever write is next.
func (k *kubelet) expand(ctx context.Context, pod *corev1.Pod) error {
	for _, name := range claimNames(pod) {
		claim, err := k.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil {
			return err
		}
		volume, err := k.volumes.Get(claim.Spec.VolumeName)
		if err != nil {
			return err
		}
		size := volume.Spec.Capacity.Storage()
		if size.Cmp(*claim.Status.Capacity.Storage()) <= 0 {
			continue
		}
		claim = claim.DeepCopy()
		switch status := &claim.Status; status.AllocatedResourceStatuses[corev1.ResourceStorage] {
		case corev1.PersistentVolumeClaimNodeResizePending:
			status.AllocatedResourceStatuses[corev1.ResourceStorage] = corev1.PersistentVolumeClaimNodeResizeInProgress
		case corev1.PersistentVolumeClaimNodeResizeInProgress:
			delete(status.AllocatedResourceStatuses, corev1.ResourceStorage)
			status.Capacity[corev1.ResourceStorage] = *size
			status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
				return slices.Contains(resizeConditions, c.Type)
			})
		default:
			continue
		}
		if _, err := k.client.CoreV1().PersistentVolumeClaims(pod.Namespace).UpdateStatus(ctx, claim,
			metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

package protection

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/csisim/csisim/controllers/internal/podstate"
)

// Upstream: at v1.37.
//   - pkg/controller/volume/pvcprotection/pvc_protection_controller.go: updateUnusedCondition, setUnusedCondition,
//     podUsesPVCForUnusedSince

func unusedConditionAt(claim *v1.PersistentVolumeClaim) int {
	return slices.IndexFunc(claim.Status.Conditions, func(c v1.PersistentVolumeClaimCondition) bool {
		return c.Type == v1.PersistentVolumeClaimUnused
	})
}

// claimChanged queues a claim that has no Unused condition yet.
func (c *claimController) claimChanged(object any) {
	if claim := object.(*v1.PersistentVolumeClaim); unusedConditionAt(claim) < 0 {
		c.enqueue(claim.Namespace, claim.Name)
	}
}

// podRefersToClaim is the reverse of podUsesClaim in two ways: an unscheduled pod counts, and a terminated one does not.
func podRefersToClaim(pod *v1.Pod, claim *v1.PersistentVolumeClaim) bool {
	return !podstate.Terminated(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name ||
			volume.Ephemeral != nil && ephemeral.VolumeClaimName(pod, &volume) == claim.Name && ephemeral.VolumeIsForPod(pod, claim) == nil
	})
}

// updateUnused replaces the whole status, so it conflicts with the resizer's and the kubelet's writes.
func (c *claimController) updateUnused(ctx context.Context, claim *v1.PersistentVolumeClaim, live *livePods) error {
	user, err := c.findUser(ctx, claim, live, podRefersToClaim)
	if err != nil {
		return err
	}
	condition := v1.PersistentVolumeClaimCondition{
		Type: v1.PersistentVolumeClaimUnused, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Reason: "NoPodsUsingPVC", Message: "No pods are currently referencing this PVC",
	}
	if user != nil {
		condition.Status, condition.Reason, condition.Message = v1.ConditionFalse, "PodUsingPVC", "A pod is currently referencing this PVC"
	}
	claim = claim.DeepCopy()
	switch at := unusedConditionAt(claim); {
	case at < 0:
		claim.Status.Conditions = append(claim.Status.Conditions, condition)
	case (claim.Status.Conditions[at].Status == v1.ConditionTrue) == (user == nil):
		return nil
	default:
		claim.Status.Conditions[at] = condition
	}
	_, err = c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return err
}

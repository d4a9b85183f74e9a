package kubelet

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/volume/util/resize_util.go: MarkNodeExpansionInProgress, MarkNodeExpansionFinishedWithRecovery,
//     MarkNodeExpansionInfeasible, MarkNodeExpansionFailedCondition, PatchPVCStatus

var resizeConditions = []v1.PersistentVolumeClaimConditionType{
	v1.PersistentVolumeClaimResizing, v1.PersistentVolumeClaimFileSystemResizePending,
	v1.PersistentVolumeClaimControllerResizeError, v1.PersistentVolumeClaimNodeResizeError,
}

func (e *expander) markInProgress(ctx context.Context) error {
	status := e.claim.Status.DeepCopy()
	setResizeStatus(status, v1.PersistentVolumeClaimNodeResizeInProgress)
	return e.patchClaim(ctx, status, e.claim.ResourceVersion)
}

func (e *expander) markFinished(ctx context.Context) error {
	status := e.claim.Status.DeepCopy()
	if status.Capacity == nil {
		status.Capacity = v1.ResourceList{}
	}
	status.Capacity[v1.ResourceStorage] = e.size
	delete(status.AllocatedResourceStatuses, v1.ResourceStorage)
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c v1.PersistentVolumeClaimCondition) bool {
		return slices.Contains(resizeConditions, c.Type)
	})
	return e.patchClaim(ctx, status, e.claim.ResourceVersion)
}

// markFailed patches the claim whatever its resourceVersion. A condition that is already true keeps its first
// message.
func (e *expander) markFailed(ctx context.Context, cause error, infeasible bool) error {
	status := e.claim.Status.DeepCopy()
	if infeasible {
		setResizeStatus(status, v1.PersistentVolumeClaimNodeResizeInfeasible)
	}
	failed := v1.PersistentVolumeClaimCondition{
		Type: v1.PersistentVolumeClaimNodeResizeError, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Message: "failed to expand pvc with " + cause.Error(),
	}
	at := slices.IndexFunc(status.Conditions, func(c v1.PersistentVolumeClaimCondition) bool { return c.Type == failed.Type })
	switch {
	case at < 0:
		status.Conditions = append(status.Conditions, failed)
	case status.Conditions[at].Status != failed.Status:
		status.Conditions[at] = failed
	}
	return e.patchClaim(ctx, status, "")
}

func setResizeStatus(status *v1.PersistentVolumeClaimStatus, to v1.ClaimResourceStatus) {
	if status.AllocatedResourceStatuses == nil {
		status.AllocatedResourceStatuses = map[v1.ResourceName]v1.ClaimResourceStatus{}
	}
	status.AllocatedResourceStatuses[v1.ResourceStorage] = to
}

// patchClaim sends its patch even if nothing changes. If version is not empty, the patch fails unless the claim has
// that resourceVersion.
func (e *expander) patchClaim(ctx context.Context, status *v1.PersistentVolumeClaimStatus, version string) error {
	patch, err := twoWayPatch(&v1.PersistentVolumeClaim{Status: e.claim.Status},
		&v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Status: *status})
	if err != nil {
		return err
	}
	claims := e.client.CoreV1().PersistentVolumeClaims(e.claim.Namespace)
	written, err := claims.Patch(ctx, e.claim.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return fmt.Errorf("patchPVCStatus failed to patch PVC %q: %w", e.claim.Name, err)
	}
	e.claim = written
	return ctx.Err()
}

package binder

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: syncClaim, syncUnboundClaim, syncBoundClaim,
//     emitEventForUnboundDelayBindingClaim, updateClaimStatusWithEvent
//
// Differs on purpose: a claim never gets the migrated-to annotation, because in-tree volumes are not simulated.

// syncClaim decides by the bind-completed annotation, not by the phase. Both a claim that waits for the volume it
// names and a claim that has lost its volume have a spec.volumeName that points at nothing. Only the annotation tells
// them apart.
func (c *controller) syncClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	if metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted) {
		return c.syncBoundClaim(ctx, claim)
	}
	return c.syncUnboundClaim(ctx, claim)
}

// syncUnboundClaim handles a claim that has never been bound. Upstream has both cases in this one function.
func (c *controller) syncUnboundClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName == "" {
		return c.bindAnyVolume(ctx, claim)
	}
	return c.bindNamedVolume(ctx, claim)
}

// bindAnyVolume handles a claim that names no volume. It prefers an existing volume, and asks for a new one only if
// none fits. A provisioned volume is bound here too, on a later sync: the provisioner creates it with a claimRef,
// which makes it the best match.
func (c *controller) bindAnyVolume(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	waitsForConsumer, err := storagehelpers.IsDelayBindingMode(claim, c.classLister)
	if err != nil {
		return err
	}
	volume, err := c.volumes.findBestMatchForClaim(claim, waitsForConsumer)
	if err != nil {
		return fmt.Errorf("error finding PV for claim %q: %w", claimKey(claim), err)
	}
	if volume != nil {
		return c.bind(ctx, volume, claim)
	}
	// If the claim gets a class now, the watch event of that write starts the next sync.
	assigned, err := c.assignDefaultStorageClass(ctx, claim)
	if assigned || err != nil {
		return err
	}

	switch {
	case waitsForConsumer && !storagehelpers.IsDelayBindingProvisioning(claim):
		// The class is WaitForFirstConsumer. The scheduler ends the wait when it has picked a node: it either sets
		// the claimRef of an existing volume, or puts the selected-node annotation on the claim.
		if err := c.emitEventForUnboundDelayBindingClaim(claim); err != nil {
			return err
		}
	case storagehelpers.GetPersistentVolumeClaimClass(claim) != "":
		c.provisionClaim(claim)
		return nil
	default:
		c.recorder.Event(claim, v1.EventTypeNormal, "FailedBinding",
			"no persistent volumes available for this claim and no storage class is set")
	}
	return c.updateClaimStatus(ctx, claim, v1.ClaimPending, nil)
}

// emitEventForUnboundDelayBindingClaim tells the user whether the claim is waiting for a pod to be created or to be
// scheduled.
func (c *controller) emitEventForUnboundDelayBindingClaim(claim *v1.PersistentVolumeClaim) error {
	pods, err := c.activePods(claimKey(claim))
	if err != nil {
		return err
	}
	var unscheduled []string
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			unscheduled = append(unscheduled, pod.Name)
		}
	}
	switch len(unscheduled) {
	case 0:
		c.recorder.Event(claim, v1.EventTypeNormal, "WaitForFirstConsumer",
			"waiting for first consumer to be created before binding")
	case 1:
		c.recorder.Eventf(claim, v1.EventTypeNormal, "WaitForPodScheduled", "waiting for pod %s to be scheduled", unscheduled[0])
	default:
		c.recorder.Eventf(claim, v1.EventTypeNormal, "WaitForPodScheduled", "waiting for pods %s to be scheduled",
			strings.Join(unscheduled, ","))
	}
	return nil
}

// bindNamedVolume handles a pre-bound claim, whose author filled in spec.volumeName. Such a claim never takes another
// volume and is never provisioned for.
func (c *controller) bindNamedVolume(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	switch {
	case volume == nil:
		// The volume may still be created, so the claim stays Pending. Upstream records no Event for this.
	case volume.Spec.ClaimRef == nil:
		reason := checkVolumeSatisfyClaim(volume, claim)
		if reason == nil {
			return c.bind(ctx, volume, claim)
		}
		c.recorder.Eventf(claim, v1.EventTypeWarning, "VolumeMismatch", "Cannot bind to requested volume %q: %s",
			volume.Name, reason)
	case storagehelpers.IsVolumeBoundToClaim(volume, claim):
		// When the two objects point at each other, nothing else is checked, not even the size.
		return c.bind(ctx, volume, claim)
	default:
		c.recorder.Eventf(claim, v1.EventTypeWarning, "FailedBinding",
			"volume %q already bound to a different claim.", volume.Name)
		if metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBoundByController) {
			// The controller writes this annotation together with bind-completed, so someone must have removed that
			// one.
			return fmt.Errorf("invalid binding of claim %q to volume %q: volume already claimed by %q",
				claimKey(claim), volume.Name, referenceKey(volume.Spec.ClaimRef))
		}
	}
	return c.updateClaimStatus(ctx, claim, v1.ClaimPending, nil)
}

// syncBoundClaim handles a claim that has been bound. If the binding is broken, the claim becomes Lost. It never gets
// another volume, because that would silently replace the user's data.
func (c *controller) syncBoundClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	switch {
	case claim.Spec.VolumeName == "":
		return c.markLost(ctx, claim, "ClaimLost",
			"Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
	case volume == nil:
		return c.markLost(ctx, claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != claim.UID:
		return c.markLost(ctx, claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	default:
		// Usually there is nothing to write. This also finishes an interrupted binding, and makes a Lost claim Bound
		// again once a volume of the right name is back.
		return c.bind(ctx, volume, claim)
	}
}

// markLost records its Event only when the phase changes, or every resync would repeat it.
func (c *controller) markLost(ctx context.Context, claim *v1.PersistentVolumeClaim, reason, message string) error {
	if claim.Status.Phase == v1.ClaimLost {
		return nil
	}
	if err := c.updateClaimStatus(ctx, claim, v1.ClaimLost, nil); err != nil {
		return err
	}
	c.recorder.Event(claim, v1.EventTypeWarning, reason, message)
	return nil
}

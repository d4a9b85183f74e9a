package binder

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// syncClaim goes by the bind-completed annotation, not by the phase. The annotation is
// what tells a claim that waits for the volume it names from one that has lost it.
func (c *controller) syncClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	switch {
	case metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted):
		return c.checkBinding(ctx, claim)
	case claim.Spec.VolumeName != "":
		return c.bindNamedVolume(ctx, claim)
	default:
		return c.findVolume(ctx, claim)
	}
}

// findVolume serves a claim that will take any volume that fits. An existing volume is
// preferred to a new one. A provisioned volume comes through here too: the provisioner
// saves it already reserved for the claim.
func (c *controller) findVolume(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	waitsForConsumer, err := storagehelpers.IsDelayBindingMode(claim, c.classLister)
	if err != nil {
		return err
	}
	volume, err := c.volumes.bestMatch(claim, waitsForConsumer)
	if err != nil {
		return fmt.Errorf("error finding PV for claim %q: %w", claimKey(claim), err)
	}
	if volume != nil {
		return c.bind(ctx, volume, claim)
	}
	if assigned, err := c.assignDefaultClass(ctx, claim); assigned || err != nil {
		return err
	}

	switch {
	case waitsForConsumer && !storagehelpers.IsDelayBindingProvisioning(claim):
		// The scheduler ends the wait, with a reserved volume or a selected-node annotation.
		if err := c.explainWait(claim); err != nil {
			return err
		}
	case storagehelpers.GetPersistentVolumeClaimClass(claim) != "":
		c.provision(claim)
		return nil
	default:
		c.recorder.Event(claim, v1.EventTypeNormal, "FailedBinding",
			"no persistent volumes available for this claim and no storage class is set")
	}
	return c.setClaimStatus(ctx, claim, v1.ClaimPending, nil)
}

func (c *controller) explainWait(claim *v1.PersistentVolumeClaim) error {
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
		c.recorder.Event(claim, v1.EventTypeNormal, "WaitForFirstConsumer", "waiting for first consumer to be created before binding")
	case 1:
		c.recorder.Eventf(claim, v1.EventTypeNormal, "WaitForPodScheduled", "waiting for pod %s to be scheduled", unscheduled[0])
	default:
		c.recorder.Eventf(claim, v1.EventTypeNormal, "WaitForPodScheduled", "waiting for pods %s to be scheduled", strings.Join(unscheduled, ","))
	}
	return nil
}

// bindNamedVolume serves a claim whose author filled in spec.volumeName.
func (c *controller) bindNamedVolume(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	switch {
	case volume == nil:
		// It may yet be created. No Event says so.
	case volume.Spec.ClaimRef == nil:
		reason := mismatch(volume, claim)
		if reason == nil {
			return c.bind(ctx, volume, claim)
		}
		c.recorder.Eventf(claim, v1.EventTypeWarning, "VolumeMismatch", "Cannot bind to requested volume %q: %s", volume.Name, reason)
	case storagehelpers.IsVolumeBoundToClaim(volume, claim):
		// When both halves point at each other, nothing else is checked, not even the size.
		return c.bind(ctx, volume, claim)
	default:
		c.recorder.Eventf(claim, v1.EventTypeWarning, "FailedBinding", "volume %q already bound to a different claim.", volume.Name)
		if metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBoundByController) {
			// We write this annotation together with bind-completed, so somebody removed that one.
			return fmt.Errorf("invalid binding of claim %q to volume %q: volume already claimed by %q",
				claimKey(claim), volume.Name, referenceKey(volume.Spec.ClaimRef))
		}
	}
	return c.setClaimStatus(ctx, claim, v1.ClaimPending, nil)
}

// checkBinding serves a claim that has been bound. It is never given another volume.
func (c *controller) checkBinding(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	volume := c.volumes.byName[claim.Spec.VolumeName]
	switch {
	case claim.Spec.VolumeName == "":
		return c.markLost(ctx, claim, "ClaimLost", "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
	case volume == nil:
		return c.markLost(ctx, claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != claim.UID:
		return c.markLost(ctx, claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	default:
		// Usually there is nothing to write. This also finishes an interrupted binding, and
		// revives a Lost claim once a volume of the right name is back.
		return c.bind(ctx, volume, claim)
	}
}

func (c *controller) markLost(ctx context.Context, claim *v1.PersistentVolumeClaim, reason, message string) error {
	if claim.Status.Phase == v1.ClaimLost {
		return nil
	}
	if err := c.setClaimStatus(ctx, claim, v1.ClaimLost, nil); err != nil {
		return err
	}
	c.recorder.Event(claim, v1.EventTypeWarning, reason, message)
	return nil
}

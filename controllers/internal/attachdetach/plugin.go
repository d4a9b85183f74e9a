package attachdetach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Upstream:
//   - pkg/volume/csi/csi_attacher.go: Attach, Detach, waitForVolumeAttachDetachStatusWithLister,
//     verifyAttachmentStatus, verifyDetachmentStatus
//   - pkg/volume/util/operationexecutor/operation_generator.go: verifyVolumeIsSafeToDetach
//
// Differs on purpose: polls have no jitter, and those that would find nothing are skipped.

// How the CSI plugin waits for the external attacher.
const (
	firstPoll   = 500 * time.Millisecond
	pollGrowth  = 1.05
	waitTimeout = 2 * time.Minute
)

// createAttachment begins an attach. A retry finds that the VolumeAttachment exists, and only waits again: it is the
// external attacher that retries the call to the driver.
func (c *controller) createAttachment(ctx context.Context, v *volume, op *operation) (done bool, err error) {
	name := v.attachmentName(op.node)
	if _, err := c.attachmentLister.Get(name); err == nil {
		return false, nil
	}
	_, err = c.client.StorageV1().VolumeAttachments().Create(ctx, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: v.driver,
			NodeName: op.node,
			Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: &op.spec.Name},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return true, fmt.Errorf("kubernetes.io/csi: attacher.Attach failed: %w", err)
	}
	return false, nil
}

// deleteAttachment begins a detach, after asking the API server whether the kubelet has
// started to use the volume meanwhile.
func (c *controller) deleteAttachment(ctx context.Context, v *volume, op *operation) (done bool, err error) {
	if !op.unverified {
		node, err := c.client.CoreV1().Nodes().Get(ctx, op.node, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return true, fmt.Errorf("DetachVolume failed fetching node from API server: %w", err)
		case slices.Contains(node.Status.VolumesInUse, v.name):
			return true, errors.New("volume is still in use by node, according to Node status")
		}
	}
	name := v.attachmentName(op.node)
	err = c.client.StorageV1().VolumeAttachments().Delete(ctx, name, metav1.DeleteOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil:
		return true, fmt.Errorf("kubernetes.io/csi: detacher.Detach failed to delete VolumeAttachment [%s]: %w", name, err)
	}
	return false, nil
}

// poll finishes an operation that has a result or has timed out. The result is acted on at the time when the real
// plugin's next poll would see it.
func (c *controller) poll(ctx context.Context, v *volume, op *operation, next wakeups) {
	if !op.running || op.waitingSince.IsZero() {
		return
	}
	ready, err := c.attacherResult(v, op)
	if !ready {
		op.pollAt = time.Time{}
	} else if op.pollAt.IsZero() {
		op.pollAt = nextPoll(op.waitingSince)
	}
	deadline := op.waitingSince.Add(waitTimeout)
	if ready && op.pollAt.Before(deadline) {
		waiting := next.waitUntil(pollTimer, op.pollAt)
		if !waiting {
			c.finish(ctx, v, op, err)
		}
		return
	}
	waiting := next.waitUntil(timeoutTimer, deadline)
	if !waiting {
		c.finish(ctx, v, op, fmt.Errorf("timed out waiting for external-attacher of %s CSI driver to %s volume %s",
			v.driver, op.verb, v.handle))
	}
}

// nextPoll gives the time of the next poll of a wait that began at since.
func nextPoll(since time.Time) time.Time {
	at := since.Add(firstPoll)
	for pause := firstPoll; at.Before(time.Now()); at = at.Add(pause) {
		pause = time.Duration(float64(pause) * pollGrowth)
	}
	return at
}

// attacherResult reads the external attacher's result from the cached VolumeAttachment. An error that an earlier
// attempt left there fails this attempt too.
func (c *controller) attacherResult(v *volume, op *operation) (ready bool, err error) {
	object, err := c.attachmentLister.Get(v.attachmentName(op.node))
	switch {
	case err != nil:
		return op.verb == detach, nil
	case op.verb == detach:
		return failure(object.Status.DetachError)
	case object.DeletionTimestamp != nil:
		return true, errors.New("volume attachment is being deleted")
	case object.Status.Attached:
		return true, nil
	}
	return failure(object.Status.AttachError)
}

func failure(reported *storagev1.VolumeError) (bool, error) {
	if reported == nil {
		return false, nil
	}
	return true, errors.New(reported.Message)
}

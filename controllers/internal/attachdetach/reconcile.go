package attachdetach

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/internal/release"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/reconciler/reconciler.go: reconcile, attachDesiredVolumes,
//     reportMultiAttachError, syncStates
//   - pkg/volume/csi/csi_attacher.go: VolumesAreAttached
//
// Differs on purpose: each volume is reconciled on its own, and only when the outcome could have changed.

const (
	// maxWaitForUnmount is how long an unhealthy node can keep a volume by saying it is in use.
	maxWaitForUnmount = 6 * time.Minute
	// verifyPeriod is the default of --attach-detach-reconcile-sync-period.
	verifyPeriod = time.Minute
)

// reconcile is one volume's part of a pass of the real reconciler. Detaching comes first, so
// that a volume whose pod has moved is free for the new node.
func (c *controller) reconcile(ctx context.Context, name v1.UniqueVolumeName) error {
	v := c.volumes[name]
	if v == nil {
		return nil
	}
	next := wakeups{}
	for _, scope := range sortedKeys(v.operations) {
		c.poll(ctx, v, v.operations[scope], next)
	}
	c.verifyAttached(ctx, v, next)

	var failure error
	for _, node := range sortedKeys(v.actual) {
		if err := c.detachIfUnwanted(ctx, v, c.node(node), next); err != nil {
			failure = err
		}
	}
	for _, node := range sortedKeys(v.desired) {
		c.attachIfMissing(ctx, v, node, next)
	}

	c.timers.set(string(name), next)
	if len(v.desired)+len(v.actual)+len(v.operations) == 0 {
		delete(c.volumes, name)
	}
	return failure
}

// detachIfUnwanted starts a detach if no pod on the node needs the volume and the kubelet has unmounted it. It does
// not wait for the kubelet if the node is out of service, or is not ready and has had maxWaitForUnmount to unmount.
func (c *controller) detachIfUnwanted(ctx context.Context, v *volume, n *node, next wakeups) error {
	attached, scope := v.actual[n.name], scopeOf(v.spec, n.name)
	if attached == nil || v.desired[n.name] != nil || v.operationPending(scope) {
		return nil
	}
	backingOff := v.waitForBackoff(scope, detach, next)
	if backingOff {
		return nil
	}
	if attached.detachRequestedAt.IsZero() {
		attached.detachRequestedAt = time.Now()
	}
	deadline := attached.detachRequestedAt.Add(maxWaitForUnmount)
	overdue := !time.Now().Before(deadline)
	force := n.outOfService || !n.ready && overdue
	logger := klog.FromContext(ctx).WithValues("node", n.name, "volumeName", v.name)
	if n.hasInUse(v.name) {
		if !force {
			logger.V(5).Info("Cannot detach volume because it is still mounted")
			if !n.ready {
				next.add(forceDetachTimer, deadline)
			} else if !slices.Contains(n.listedInUse, v.name) {
				next.add(reportTimer, n.nextReport)
			}
			return nil
		}
		logger.Info("Force detaching a volume that the node still has in use", "outOfService", n.outOfService)
	}
	// Upstream adds a volume to volumesAttached and removes it in different passes, which gives the Node cache time
	// to catch up.
	if !n.outOfDate {
		tooSoon := next.waitUntil(loopTimer, n.refreshedAt.Add(loopPeriod))
		if tooSoon {
			return nil
		}
	}

	// The kubelet writes volumesInUse and then reads volumesAttached. The controller writes volumesAttached here and
	// then reads volumesInUse in deleteAttachment. So at least one of them sees the other's write. But an overdue
	// detach skips that read even on a healthy node, and so trusts the cache.
	c.stopReporting(n, v.name)
	if err := c.writeStatus(ctx, n); err != nil {
		c.reportAsAttached(n, v.name)
		return err
	}
	c.start(ctx, v, scope, &operation{verb: detach, node: n.name, unverified: overdue || n.outOfService})
	return nil
}

func (c *controller) attachIfMissing(ctx context.Context, v *volume, node string, next wakeups) {
	wanted := v.desired[node]
	scope := scopeOf(wanted.spec, node)
	if v.operationPending(scope) {
		return
	}
	if v.attachedTo(node) {
		v.actual[node].detachRequestedAt = time.Time{}
		return
	}
	if attachedNodes := v.attachedNodes(); len(attachedNodes) > 0 && !multiAttachAllowed(wanted.spec) {
		if !wanted.multiAttachReported {
			wanted.multiAttachReported = true
			c.reportMultiAttachError(v, wanted, attachedNodes)
		}
		return
	}
	backingOff := v.waitForBackoff(scope, attach, next)
	if !backingOff {
		c.start(ctx, v, scope, &operation{verb: attach, node: node, spec: wanted.spec, pods: wanted.sortedPods()})
	}
}

// reportMultiAttachError tells each waiting pod who has the volume, naming only pods of its own namespace.
func (c *controller) reportMultiAttachError(v *volume, wanted *desiredAttachment, attachedNodes []string) {
	var users []*v1.Pod
	for _, node := range attachedNodes {
		if other := v.desired[node]; other != nil {
			users = append(users, other.sortedPods()...)
		}
	}
	headline, exclusive := "Multi-Attach error", " and can't be attached to another"
	if c.release.Has(release.WaitingForDetachEvent) {
		headline, exclusive = "Waiting for detach", ", waiting on detach before it can be attached to another node"
	}
	for _, pod := range wanted.sortedPods() {
		var names []string
		for _, user := range users {
			if user.Namespace == pod.Namespace {
				names = append(names, user.Name)
			}
		}
		var parts []string
		if len(names) > 0 {
			parts = append(parts, "pod(s) "+strings.Join(names, ", "))
		}
		if others := len(users) - len(names); others > 0 {
			parts = append(parts, fmt.Sprintf("%d pod(s) in different namespaces", others))
		}
		cause := "Volume is already used by " + strings.Join(parts, " and ")
		if len(users) == 0 {
			cause = "Volume is already exclusively attached to one node" + exclusive
		}
		c.recorder.Eventf(pod, v1.EventTypeWarning, failedAttachVolume, "%s for volume %q %s", headline, wanted.spec.Name, cause)
	}
}

// verifyAttached is the check, once a minute, that each confirmed attachment still has a VolumeAttachment that says
// so. Its timer is set only if the cache shows that the check will find something.
func (c *controller) verifyAttached(ctx context.Context, v *volume, next wakeups) {
	due := !v.verifyAt.IsZero() && !time.Now().Before(v.verifyAt)
	v.verifyAt = time.Time{}
	if v.spec == nil || !c.attachRequired(v.driver) {
		return
	}
	for _, node := range v.attachedNodes() {
		name := v.attachmentName(node)
		object, err := c.attachmentLister.Get(name)
		if err == nil && object.Status.Attached || v.operationPending(node) {
			continue
		}
		if due {
			if err != nil {
				object, err = c.client.StorageV1().VolumeAttachments().Get(ctx, name, metav1.GetOptions{})
			}
			// Any error counts as "not attached", not only NotFound.
			if err != nil || !object.Status.Attached {
				klog.FromContext(ctx).V(1).Info("Volume is no longer attached", "node", node, "volumeName", v.name)
				c.markDetached(v, node)
				continue
			}
		}
		v.verifyAt = time.Now().Add(verifyPeriod - time.Since(c.started)%verifyPeriod)
		next.add(verifyTimer, v.verifyAt)
	}
}

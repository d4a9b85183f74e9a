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
)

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
	next := alarms{}
	for _, scope := range sortedKeys(v.operations) {
		c.poll(ctx, v, v.operations[scope], next)
	}
	c.verify(ctx, v, next)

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

func (c *controller) detachIfUnwanted(ctx context.Context, v *volume, n *node, next alarms) error {
	attached, scope := v.actual[n.name], scopeOf(v.spec, n.name)
	if attached == nil || v.desired[n.name] != nil || v.busy(scope) || v.backingOff(scope, detach, next) {
		return nil
	}
	if attached.unwantedSince.IsZero() {
		attached.unwantedSince = time.Now()
	}
	deadline := attached.unwantedSince.Add(maxWaitForUnmount)
	force := n.outOfService || !n.ready && !time.Now().Before(deadline)
	logger := klog.FromContext(ctx).WithValues("node", n.name, "volumeName", v.name)
	if slices.Contains(n.inUse, v.name) {
		if !force {
			logger.V(5).Info("Cannot detach volume because it is still mounted")
			if !n.ready {
				next.ring(forceAlarm, deadline)
			}
			return nil
		}
		logger.Info("Force detaching a volume that the node still has in use", "outOfService", n.outOfService)
	}
	// Reporting a volume and withdrawing it take two passes, which gives the cache time to catch up.
	if !n.outOfDate && next.pending(loopAlarm, n.refreshedAt.Add(loopPeriod)) {
		return nil
	}

	// The kubelet adds to volumesInUse and then reads volumesAttached. Doing the reverse here,
	// with the read in deleteAttachment, means that one of the two sees the other.
	c.withdraw(n, v.name)
	if err := c.writeStatus(ctx, n); err != nil {
		c.report(n, v.name)
		return err
	}
	c.start(ctx, v, scope, &operation{verb: detach, node: n.name, force: force})
	return nil
}

func (c *controller) attachIfMissing(ctx context.Context, v *volume, node string, next alarms) {
	wanted := v.desired[node]
	scope := scopeOf(wanted.spec, node)
	if v.busy(scope) {
		return
	}
	if v.attachedTo(node) {
		v.actual[node].unwantedSince = time.Time{}
		return
	}
	if holders := v.attachedNodes(); len(holders) > 0 && !multiAttachAllowed(wanted.spec) {
		if !wanted.multiAttachReported {
			wanted.multiAttachReported = true
			c.reportMultiAttach(v, wanted, holders)
		}
		return
	}
	if !v.backingOff(scope, attach, next) {
		c.start(ctx, v, scope, &operation{verb: attach, node: node, spec: wanted.spec, pods: wanted.sortedPods()})
	}
}

// reportMultiAttach tells each waiting pod who has the volume, naming only pods of its own namespace.
func (c *controller) reportMultiAttach(v *volume, wanted *demand, holders []string) {
	var users []*v1.Pod
	for _, node := range holders {
		if other := v.desired[node]; other != nil {
			users = append(users, other.sortedPods()...)
		}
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
		if strangers := len(users) - len(names); strangers > 0 {
			parts = append(parts, fmt.Sprintf("%d pod(s) in different namespaces", strangers))
		}
		cause := "Volume is already used by " + strings.Join(parts, " and ")
		if len(users) == 0 {
			cause = "Volume is already exclusively attached to one node and can't be attached to another"
		}
		c.recorder.Eventf(pod, v1.EventTypeWarning, failedAttachVolume, "Multi-Attach error for volume %q %s", wanted.spec.Name, cause)
	}
}

// verify is the check, once a minute, that confirmed attachments still have a VolumeAttachment
// that says so. Its timer is set only if the cache shows that it will find something.
func (c *controller) verify(ctx context.Context, v *volume, next alarms) {
	due := !v.verifyAt.IsZero() && !time.Now().Before(v.verifyAt)
	v.verifyAt = time.Time{}
	if v.spec == nil || !c.attachRequired(v.driver) {
		return
	}
	for _, node := range v.attachedNodes() {
		name := v.attachmentName(node)
		object, err := c.attachmentLister.Get(name)
		if err == nil && object.Status.Attached || v.busy(node) {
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
		next.ring(verifyAlarm, v.verifyAt)
	}
}

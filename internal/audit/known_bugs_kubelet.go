package audit

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func matchesRestartLeak(au *auditor, found *violation) bool { return au.lostAtRestart(found.resource) }

func matchesForgottenMount(au *auditor, found *violation) bool {
	return au.lostAfterCapabilities(found.resource)
}

// leftByKubelet reports whether a mount is there only because the kubelet has lost track of it.
func (au *auditor) leftByKubelet(res *state.Resource) bool {
	return res.IsPresent() && (au.lostAtRestart(res) || au.lostAfterCapabilities(res))
}

// lastMountCall returns the latest call for a mount that the driver has not claimed to have removed. It returns nil for
// any other resource, so that an unmount that only pretends is never taken for the kubelet's doing.
func lastMountCall(res *state.Resource) *state.Call {
	if res == nil || res.Operation()&state.AnyMount == 0 || res.Calls().Len() == 0 {
		return nil
	}
	if last := res.Calls().Last(); !last.Undo() || !last.Succeeded() {
		return last
	}
	return nil
}

// lostAtRestart reports whether the kubelet has restarted since its last call for a mount, at a time when no pod's
// directory led to that mount. Only a link leads to a block volume, and the trace does not show when it was there.
func (au *auditor) lostAtRestart(res *state.Resource) bool {
	last := lastMountCall(res)
	if last == nil || res.Operation() == state.Publish && !isBlockTarget(res) {
		return false
	}
	kubelet := names.KubeletOf(res.Node())
	for crash := au.CrashAfter(last.SentAt(), kubelet); crash > 0; crash = au.CrashAfter(crash, kubelet) {
		started := au.FirstAfter(crash, func(s *trace.Step) bool { return s.Kind == trace.Start && s.Process == kubelet })
		if started > 0 && res.Disk().Find(state.Publish, func(target *state.Resource) bool {
			return target.Node() == res.Node() && !isBlockTarget(target) && hadDirectoryAt(target, crash)
		}) == nil {
			return true
		}
	}
	return false
}

func isBlockTarget(target *state.Resource) bool {
	return target.Calls().Any(func(c *state.Call) bool {
		request, _ := c.Request().Request.(*csi.NodePublishVolumeRequest)
		return request.GetVolumeCapability().GetBlock() != nil
	})
}

// hadDirectoryAt reports whether the kubelet had a directory for a target at step n. It makes that before a publish, and
// removes it after an unpublish or a final error.
func hadDirectoryAt(target *state.Resource, n int) bool {
	for c := range target.Calls().Backward() {
		switch {
		case c.SentAt() > n:
		case c.RepliedAt() == 0 || c.RepliedAt() > n:
			return true
		case c.Undo():
			return c.Reply().Failure != nil
		default:
			return !heardFinalError(c)
		}
	}
	return false
}

func heardFinalError(c *state.Call) bool {
	return c.Reply() != nil && c.Reply().Failure != nil && c.IsFinal(c.Reply().Failure.Code)
}

// lostAfterCapabilities reports whether a mount was uncertain, and an attempt to mount it again then failed at
// NodeGetCapabilities.
func (au *auditor) lostAfterCapabilities(res *state.Resource) bool {
	last := lastMountCall(res)
	if last == nil || last.Reply() == nil || !last.Undo() && heardFinalError(last) ||
		res.Operation() == state.Publish && last.Undo() {
		return false
	}
	failureAfter := func(n int, match func(*trace.Step) bool) int {
		return au.FirstAfter(n, func(s *trace.Step) bool {
			return s.Process == last.Request().Process && s.Failure != nil &&
				(s.Kind == trace.CSIReply || s.Kind == trace.APIReply) && match(s)
		})
	}
	uncertain := last.RepliedAt()
	if last.Reply().Failure == nil {
		// After a success, a target becomes uncertain by a failed expansion, and a stage by a failed unstage.
		uncertain = failureAfter(uncertain, func(s *trace.Step) bool { return s.Object.Kind != names.Node && s.Object.Kind != names.Pod })
	}
	if uncertain == 0 || failureAfter(uncertain, func(s *trace.Step) bool { return s.Verb == "NodeGetCapabilities" }) == 0 {
		return false
	}
	// An unstage asks for the capabilities too, but forgets nothing. A mount needs a pod that was waiting for it.
	return res.Operation() == state.Publish || au.Node(res.Node()).Pods().Any(func(p *state.Pod) bool {
		target := res.Disk().TargetOf(p)
		return au.MayUse(p, res.Disk()) && (target == nil || target.LastAttemptSince(last.SentAt()) == nil) &&
			(p.RemovedAt() == 0 || p.RemovedAt() > last.SentAt() || last.Reply().Failure != nil && !last.Undo())
	})
}

// After a restart, the last NodePublishVolume for a target that was not mounted ended in a final error.
func matchesDeletedVolumeData(au *auditor, found *violation) bool {
	lostData := func(target *state.Resource) bool {
		last := lastMountCall(target)
		if last == nil || last.Undo() || !heardFinalError(last) || target.IsPresent() || isBlockTarget(target) {
			return false
		}
		crash := au.LastCrash(names.KubeletOf(target.Node()))
		return crash > 0 && crash < last.SentAt() && hadDirectoryAt(target, crash)
	}
	res := found.resource
	if res == nil || res.Operation() != state.Stage {
		return lostData(res)
	}
	// The target that cannot be unpublished keeps the volume staged.
	return res.Disk().Find(state.Publish, func(t *state.Resource) bool { return t.Node() == res.Node() && lostData(t) }) != nil
}

// The pod waits to start, and its containers use one volume under two names.
func matchesVolumeNamedTwice(au *auditor, found *violation) bool {
	p := found.waitingPod
	if p == nil {
		return false
	}
	seen := map[*state.Disk]bool{}
	for _, volume := range p.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || !isUsed(p, volume.Name) {
			continue
		}
		// The pod is reported only if its claims are bound.
		disk := au.PV(au.PVC(p.Namespace, volume.PersistentVolumeClaim.ClaimName).Spec.VolumeName).Disk()
		if disk != nil && seen[disk] {
			return true
		}
		seen[disk] = true
	}
	return false
}

func isUsed(p *state.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(p.Spec.InitContainers, p.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) ||
			slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume })
	})
}

package audit

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// The snapshot controller set the being-deleted annotation on the content in its cache.
func matchesAnnotatedCache(au *auditor, found *violation) bool {
	c := au.LastContent(func(c *state.SnapshotContent) bool { return c.Ref().String() == found.object })
	return c != nil && au.VolumeSnapshots().Any(func(s *state.Snapshot) bool {
		return s.UID == c.Spec.VolumeSnapshotRef.UID && s.DeletedAt() > 0
	})
}

// The snapshot controller deleted the content of a deleted VolumeSnapshot before it had given it a finalizer.
func matchesUnprotectedContent(au *auditor, found *violation) bool {
	c := found.content
	return c != nil && c.RemovedAt() > 0 && names.RoleOf(au.Step(c.RemovedAt()).Process) == names.SnapshotController &&
		au.lastWrite(c.Lifetime(), func(_, after runtime.Object) bool { return len(state.FinalizersOf(after)) > 0 }) == 0 &&
		au.VolumeSnapshots().Any(func(s *state.Snapshot) bool {
			return s.UID == c.Spec.VolumeSnapshotRef.UID && s.DeletedAt() > 0 && s.DeletedAt() < c.RemovedAt()
		})
}

// The snapshot controller got AlreadyExists for the content before its watch had delivered that content.
func matchesUnversionedContent(au *auditor, found *violation) bool {
	c := found.content
	return c != nil && au.FirstAfter(c.CreatedAt(), func(s *trace.Step) bool {
		return s.Kind == trace.APIReply && s.Verb == "create" && s.Object == c.Ref() &&
			s.Failure != nil && s.Failure.Code == "AlreadyExists" &&
			au.uncachedAt(s.N, s.Process, c.CreatedAt()) && au.CrashAfter(s.N, s.Process) == 0
	}) > 0
}

// The snapshot controller received the reply to its write of a content after the watch event for that content's
// removal.
func matchesResurrectedContent(au *auditor, found *violation) bool {
	c := found.content
	return c != nil && c.RemovedAt() > 0 && au.lateReply(names.SnapshotController, c.Ref(), c.RemovedAt()) > 0
}

// The content that the snapshot controller created came and went while its watch was broken.
func matchesMissedContent(au *auditor, found *violation) bool {
	c := found.content
	if c == nil || c.RemovedAt() == 0 {
		return false
	}
	process := au.Step(c.CreatedAt()).Process
	relist := au.Step(au.CachedAt(process, c.CreatedAt()))
	return names.RoleOf(process) == names.SnapshotController && au.CrashAfter(c.CreatedAt(), process) == 0 &&
		relist.Kind == trace.APIReply && relist.Cause > c.RemovedAt()
}

// The snapshotter's patch of the content's annotations removed the being-deleted annotation.
func matchesOverwrittenMark(au *auditor, found *violation) bool {
	c := found.content
	return c != nil && c.RemovedAt() == 0 &&
		names.RoleOf(au.Step(au.annotationRemovedAt(c, beingDeleted)).Process) == names.Snapshotter
}

// The snapshot controller's patch removed the being-created annotation, and the content was removed without a handle.
func matchesUnmarkedCreation(au *auditor, found *violation) bool {
	c := found.content
	return c != nil && c.RemovedAt() > 0 && c.Disk() == nil &&
		names.RoleOf(au.Step(au.annotationRemovedAt(c, beingCreated)).Process) == names.SnapshotController
}

// Another replica's patch had taken the handle out of the status that the caller wrote.
func matchesErasedHandle(au *auditor, found *violation) bool {
	hasHandle := func(object runtime.Object) bool {
		content, ok := object.(*snapshotv1.VolumeSnapshotContent)
		return ok && content.Status != nil && content.Status.SnapshotHandle != nil
	}
	c := found.call
	if disk := c.Resource().LastSuccess().Result(); c.Creates() && disk != nil && disk.SnapshotContent() != nil {
		s := au.Step(au.lastWrite(disk.SnapshotContent().Lifetime(), func(before, after runtime.Object) bool {
			return hasHandle(before) && !hasHandle(after)
		}))
		return s.N > c.Resource().LastSuccess().RepliedAt() && s.Verb == "patch-status" && au.IsDeposed(s.Process)
	}
	return false
}

// annotationRemovedAt returns the step at which a content lost an annotation for good.
func (au *auditor) annotationRemovedAt(c *state.SnapshotContent, annotation string) int {
	if metav1.HasAnnotation(c.ObjectMeta, annotation) {
		return 0
	}
	return au.lastWrite(c.Lifetime(), func(before, _ runtime.Object) bool {
		content, ok := before.(*snapshotv1.VolumeSnapshotContent)
		return ok && metav1.HasAnnotation(content.ObjectMeta, annotation)
	})
}

// The snapshot controller let the claim's last snapshot go while its cached claim lacked its own finalizer.
func matchesStaleSource(au *auditor, found *violation) bool {
	s, process, decided := au.lastRelease(found.claim)
	return s != nil &&
		au.uncachedAt(decided, process, au.lastWrite(found.claim.Lifetime(), func(before, after runtime.Object) bool {
			return !hasFinalizerOf(state.FinalizersOf(before), names.SnapshotController) &&
				hasFinalizerOf(state.FinalizersOf(after), names.SnapshotController)
		}))
}

// The snapshot controller let the claim's last snapshot go while its cache still had another, which was not ready.
func matchesDeletedSiblings(au *auditor, found *violation) bool {
	last, process, decided := au.lastRelease(found.claim)
	return last != nil && au.VolumeSnapshots().Any(func(s *state.Snapshot) bool {
		return s != last && s.IsOf(found.claim) && s.RemovedAt() > 0 &&
			!s.Ready() && au.uncachedAt(decided, process, s.RemovedAt())
	})
}

// lastRelease returns the last of a claim's snapshots to be removed, the controller that removed its finalizer, and a
// step after which that controller last read its caches for it.
func (au *auditor) lastRelease(c *state.PVC) (last *state.Snapshot, process string, decided int) {
	for s := range au.VolumeSnapshots().All() {
		if c != nil && s.IsOf(c) && s.RemovedAt() > 0 && (last == nil || s.RemovedAt() > last.RemovedAt()) {
			last = s
		}
	}
	if last == nil {
		return nil, "", 0
	}
	release := au.lastWrite(last.Lifetime(), func(before, after runtime.Object) bool {
		return hasFinalizerOf(state.FinalizersOf(before), names.SnapshotController) &&
			!hasFinalizerOf(state.FinalizersOf(after), names.SnapshotController)
	})
	process = au.Step(release).Process
	if names.RoleOf(process) != names.SnapshotController {
		return nil, "", 0
	}
	// Only one worker syncs a snapshot at a time, so it read its caches after the reply to its previous request.
	decided = au.CachedAt(process, last.DeletedAt())
	for n := decided; n < release; n++ {
		if s := au.Step(n); s.Kind == trace.APIReply && s.Process == process && s.Object == last.Ref() {
			decided = n
		}
	}
	return last, process, decided
}

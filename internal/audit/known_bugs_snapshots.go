package audit

import (
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// The snapshot controller put the mark of deletion on the content in its cache.
func showsAnnotatedCache(l *ledger, i *incident) bool {
	c := l.lastContent(func(c *contentRecord) bool { return c.ref.String() == i.object })
	return c != nil && slices.ContainsFunc(l.snapshots.all, func(s *snapshotRecord) bool {
		return s.UID == c.Spec.VolumeSnapshotRef.UID && s.deleted > 0
	})
}

// The snapshot controller deleted the content of a deleted VolumeSnapshot before it had given it a finalizer.
func showsUnprotectedContent(l *ledger, i *incident) bool {
	c := i.content
	return c != nil && c.removed > 0 && roleOf(l.at(c.removed).Process) == blameSnapshotController &&
		l.lastWrite(&c.life, func(_, after runtime.Object) bool { return len(finalizersOf(after)) > 0 }) == 0 &&
		slices.ContainsFunc(l.snapshots.all, func(s *snapshotRecord) bool {
			return s.UID == c.Spec.VolumeSnapshotRef.UID && s.deleted > 0 && s.deleted < c.removed
		})
}

// The snapshot controller heard AlreadyExists for the content before its watch had told it of that content.
func showsUnversionedContent(l *ledger, i *incident) bool {
	c := i.content
	return c != nil && l.firstAfter(c.created, func(s *trace.Step) bool {
		return s.Kind == trace.APIReply && s.Verb == "create" && s.Object == c.ref && s.Failure != nil && s.Failure.Code == "AlreadyExists" &&
			l.unheardAt(s.N, s.Process, c.created) && l.crashAfter(s.N, s.Process) == 0
	}) > 0
}

// The snapshot controller heard the answer to its write of a content only after it had heard that the content was gone.
func showsGhostContent(l *ledger, i *incident) bool {
	c := i.content
	return c != nil && c.removed > 0 && l.lateReply(blameSnapshotController, c.ref, c.removed) > 0
}

// The snapshotter's patch of the content's annotations took the mark of deletion off.
func showsOverwrittenMark(l *ledger, i *incident) bool {
	c := i.content
	return c != nil && c.removed == 0 && roleOf(l.at(l.unmarked(c, beingDeleted)).Process) == blameSnapshotter
}

// The snapshot controller's patch took the mark of an unfinished creation off, and the content went without a handle.
func showsUnmarkedCreation(l *ledger, i *incident) bool {
	c := i.content
	return c != nil && c.removed > 0 && c.disk == nil && roleOf(l.at(l.unmarked(c, beingCreated)).Process) == blameSnapshotController
}

// Another replica's patch had taken the handle out of the status that the caller wrote.
func showsErasedHandle(l *ledger, i *incident) bool {
	hasHandle := func(object runtime.Object) bool {
		content, ok := object.(*snapshotv1.VolumeSnapshotContent)
		return ok && content.Status != nil && content.Status.SnapshotHandle != nil
	}
	c := i.call
	if k := c.slot.lastOK.result(); c.creates() && k != nil && k.snapshot != nil {
		s := l.at(l.lastWrite(&k.snapshot.life, func(before, after runtime.Object) bool { return hasHandle(before) && !hasHandle(after) }))
		return s.N > c.slot.lastOK.heard && s.Verb == "patch-status" && l.deposed(s.Process)
	}
	return false
}

// unmarked gives the step at which a content lost an annotation for good.
func (l *ledger) unmarked(c *contentRecord, annotation string) int {
	if metav1.HasAnnotation(c.ObjectMeta, annotation) {
		return 0
	}
	return l.lastWrite(&c.life, func(before, _ runtime.Object) bool {
		content, ok := before.(*snapshotv1.VolumeSnapshotContent)
		return ok && metav1.HasAnnotation(content.ObjectMeta, annotation)
	})
}

// The snapshot controller let the claim's last snapshot go while its cached claim lacked its own finalizer.
func showsStaleSource(l *ledger, i *incident) bool {
	s, process, decided := l.lastRelease(i.claim)
	return s != nil && l.unheardAt(decided, process, l.lastWrite(&i.claim.life, func(before, after runtime.Object) bool {
		return !hasFinalizerOf(finalizersOf(before), blameSnapshotController) && hasFinalizerOf(finalizersOf(after), blameSnapshotController)
	}))
}

// The snapshot controller let the claim's last snapshot go while its cache still had another, which was not ready.
func showsDeletedSiblings(l *ledger, i *incident) bool {
	last, process, decided := l.lastRelease(i.claim)
	return last != nil && slices.ContainsFunc(l.snapshots.all, func(s *snapshotRecord) bool {
		return s != last && s.isOf(i.claim) && s.removed > 0 && !s.ready() && l.unheardAt(decided, process, s.removed)
	})
}

// lastRelease gives the last of a claim's snapshots to go, the controller that let it go, and
// a step after which that controller last looked at its caches for it.
func (l *ledger) lastRelease(c *claimRecord) (last *snapshotRecord, process string, decided int) {
	for _, s := range l.snapshots.all {
		if c != nil && s.isOf(c) && s.removed > 0 && (last == nil || s.removed > last.removed) {
			last = s
		}
	}
	if last == nil {
		return nil, "", 0
	}
	release := l.lastWrite(&last.life, func(before, after runtime.Object) bool {
		return hasFinalizerOf(finalizersOf(before), blameSnapshotController) && !hasFinalizerOf(finalizersOf(after), blameSnapshotController)
	})
	process = l.at(release).Process
	if roleOf(process) != blameSnapshotController {
		return nil, "", 0
	}
	// One worker has a snapshot at a time, so it looked after the answer to its previous request.
	decided = l.heardOf(process, last.deleted)
	for n := decided; n < release; n++ {
		if s := l.at(n); s.Kind == trace.APIReply && s.Process == process && s.Object == last.ref {
			decided = n
		}
	}
	return last, process, decided
}

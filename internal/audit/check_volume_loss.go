package audit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var volumeLoss = invariant{
	Check: Check{
		Name: "volume-loss", Rule: "K2, O7",
		Summary: "A volume is not destroyed or released while its claim lives, " +
			"a claim stays while a pod runs on it, and retained data survives.",
	},
	transition: keepsWantedData, write: keepsWantedObjects,
	noCase: "no volume or claim was deleted",
}

func keepsWantedData(au *auditor, t state.Transition) {
	disk, v := t.Disk(), t.Disk().PV()
	if t.Operation() != state.Provision || !t.Undo() || v == nil || disk.Aliased() {
		return
	}
	au.countCase()
	switch c := au.LiveClaim(v.PersistentVolume); {
	case c != nil && v.RemovedAt() == 0:
		reportLoss(au, disk, "a volume was deleted while its claim lived",
			fmt.Sprintf("Volume %s was deleted, but %s still exists and %s points to it.", disk.ID(), c.Ref(), v.Ref()),
			v.CreatedAt(), v.ReleasedAt(), au.Current().N)
	case !v.EverDelete():
		reportLoss(au, disk, "a retained volume was deleted",
			fmt.Sprintf("Volume %s was deleted, though the reclaim policy of %s is Retain.", disk.ID(), v.Ref()),
			v.CreatedAt(), v.ReleasedAt(), au.Current().N)
	}
}

// reportLoss blames whoever asked for the deletion, and the driver if nobody did.
func reportLoss(au *auditor, disk *state.Disk, cause, message string, steps ...int) {
	found := violation{blame: names.Driver, cause: cause, message: message, object: disk.Key(),
		csiName: disk.CSIName(), disk: disk, causedBy: state.Provision, steps: steps}
	if asked := disk.LastUndoSince(0); asked != nil {
		found.blame, found.steps = blameOf(asked.Request().Process), append(steps, asked.SentAt())
	} else {
		found.message += " Nobody had called DeleteVolume."
		found.corrupts = state.Provision
	}
	if m := au.mistakeIn(disk.CSIName(), state.Provision); m != nil && m.injected {
		found.causedBy = 0
	}
	au.report(found)
}

func keepsWantedObjects(au *auditor, change *trace.Change) {
	if state.IsByUser(au.Current()) {
		return
	}
	if volume, ok := change.After.(*corev1.PersistentVolume); ok {
		before, _ := change.Before.(*corev1.PersistentVolume)
		c := au.LiveClaim(volume)
		switch disk := au.DiskOf(volume); {
		case c == nil:
		case before == nil && disk != nil && disk.IsDeleted() && disk.ExternalChangeAt() < disk.DeletedAt():
			reportLoss(au, disk, "a PersistentVolume was saved for a deleted volume",
				fmt.Sprintf("%s was saved for %s, but its volume %s had been deleted.", change.Object, c.Ref(), disk.ID()),
				disk.DeletedAt(), au.Current().N)
		case before != nil && before.Status.Phase != corev1.VolumeReleased && volume.Status.Phase == corev1.VolumeReleased:
			au.report(violation{
				blame: blameOf(au.Current().Process), cause: "a volume was released while its claim lived", object: volume.Name,
				message: fmt.Sprintf("%s was marked Released, but %s still exists.", change.Object, c.Ref()),
				steps:   []int{c.CreatedAt(), au.PV(volume.Name).CreatedAt(), au.Current().N},
			})
		}
	}
	if _, ok := change.Before.(*corev1.PersistentVolumeClaim); ok && change.After == nil {
		keepsClaimInUse(au, au.PVC(change.Object.Namespace, change.Object.Name))
	}
}

func keepsClaimInUse(au *auditor, c *state.PVC) {
	if c == nil || c.FinalizerForced() {
		return
	}
	au.countCase()
	running := func(p *state.Pod) bool { return p.EndedAt() == 0 && p.Status.Phase == corev1.PodRunning }
	if p := au.UsersOf(c).Find(running); p != nil {
		au.report(violation{
			blame: blameOf(au.Current().Process), cause: "a claim was removed under a running pod", object: string(c.UID),
			message: fmt.Sprintf("%s was removed while %s was running on it.", c.Ref(), p.Ref()),
			steps:   []int{p.ScheduledAt(), c.DeletedAt(), au.Current().N},
		})
	}
}

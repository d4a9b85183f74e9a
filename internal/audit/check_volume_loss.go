package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

var volumeLoss = invariant{
	Check: Check{
		Name: "volume-loss", Rule: "K2, O7",
		Summary: "A volume is not destroyed or released while its claim lives, a claim stays while a pod runs on it, and retained data survives.",
	},
	effect: keepsWantedData, write: keepsWantedObjects,
	noCase: "no volume or claim was deleted",
}

func keepsWantedData(l *ledger, t transition) {
	k, v := t.disk, t.disk.volume
	if t.layer != volumeLayer || !t.undo || v == nil || k.aliased {
		return
	}
	l.judged()
	switch c := l.liveClaim(v.PersistentVolume); {
	case c != nil && v.removed == 0:
		fileLoss(l, k, "a volume was deleted while its claim lived",
			fmt.Sprintf("Volume %s was deleted, but %s still exists and %s points to it.", k.id, c.ref, v.ref), v.created, v.released, l.now.N)
	case !v.everDelete:
		fileLoss(l, k, "a retained volume was deleted",
			fmt.Sprintf("Volume %s was deleted, though the reclaim policy of %s is Retain.", k.id, v.ref), v.created, v.released, l.now.N)
	}
}

// fileLoss blames whoever asked for the deletion, and the driver if nobody did.
func fileLoss(l *ledger, k *disk, cause, message string, steps ...int) {
	i := incident{blame: blameDriver, cause: cause, message: message, object: k.key(), family: k.family, disk: k, follows: volumeLayer, steps: steps}
	if asked := k.askedSince(0, true); asked != nil {
		i.blame, i.steps = blameOf(asked.request.Process), append(steps, asked.sent)
	} else {
		i.message += " Nobody had called DeleteVolume."
		i.spoils = volumeLayer
	}
	if m := k.family.mistakeIn(volumeLayer); m != nil && m.injected {
		i.follows = 0
	}
	l.file(i)
}

func keepsWantedObjects(l *ledger, change *trace.Change) {
	if l.now.Process == blameUser {
		return
	}
	if volume, ok := change.After.(*corev1.PersistentVolume); ok {
		before, _ := change.Before.(*corev1.PersistentVolume)
		c := l.liveClaim(volume)
		switch k := l.diskOf(volume); {
		case c == nil:
		case before == nil && k != nil && k.gone() && k.outside < k.deleted:
			fileLoss(l, k, "a PersistentVolume was saved for a deleted volume",
				fmt.Sprintf("%s was saved for %s, but its volume %s had been deleted.", change.Object, c.ref, k.id), k.deleted, l.now.N)
		case before != nil && before.Status.Phase != corev1.VolumeReleased && volume.Status.Phase == corev1.VolumeReleased:
			l.file(incident{
				blame: blameOf(l.now.Process), cause: "a volume was released while its claim lived", object: volume.Name,
				message: fmt.Sprintf("%s was marked Released, but %s still exists.", change.Object, c.ref),
				steps:   []int{c.created, l.volumes.named("", volume.Name).created, l.now.N},
			})
		}
	}
	if _, ok := change.Before.(*corev1.PersistentVolumeClaim); ok && change.After == nil {
		keepsClaimInUse(l, l.claims.named(change.Object.Namespace, change.Object.Name))
	}
}

func keepsClaimInUse(l *ledger, c *claimRecord) {
	if c == nil || c.forced {
		return
	}
	l.judged()
	users := l.usersOf(c)
	if at := slices.IndexFunc(users, func(p *podRecord) bool { return p.ended == 0 && p.Status.Phase == corev1.PodRunning }); at >= 0 {
		p := users[at]
		l.file(incident{
			blame: blameOf(l.now.Process), cause: "a claim was removed under a running pod", object: string(c.UID),
			message: fmt.Sprintf("%s was removed while %s was running on it.", c.ref, p.ref), steps: []int{p.placed, c.deleted, l.now.N},
		})
	}
}

package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

var volumeLeak = invariant{
	Check:  Check{Name: "volume-leak", Rule: "O11", Summary: "Each volume that CreateVolume made has a PersistentVolume, or was retained on purpose."},
	noCase: "no volume was made",
	rest: func(l *ledger) {
		for _, d := range l.drivers {
			for _, k := range d.disks {
				if k.family.name == "" || k.aliased || l.busy(k.family) {
					continue
				}
				l.judged()
				if k.made > 0 {
					findLeak(l, k)
				}
			}
		}
	},
}

func findLeak(l *ledger, k *disk) {
	f, v := k.family, k.volume
	if v != nil && v.removed == 0 {
		return
	}
	i := incident{blame: blameProvisioner, object: k.key(), family: f, disk: k, follows: volumeLayer, steps: []int{k.made}}
	i.call = k.creator()
	if i.call != nil {
		i.steps = append(i.steps, i.call.sent)
	}
	c := l.claimOf(f)
	if c != nil {
		i.steps = append(i.steps, c.removed)
	}
	var how string
	// Some drivers give a volume that is made again the id of its predecessor, whose PersistentVolume was not its own.
	if v != nil && (v.created >= k.made || k.deleted < v.created) {
		if v.everRetain || v.forced {
			return
		}
		i.volume, i.steps = v, append(i.steps, v.deleted, v.removed)
		i.cause, how = "its PersistentVolume went without the volume", v.ref.String()+" is gone"
		if asked := k.askedSince(k.made, true); asked != nil {
			i.steps = append(i.steps, asked.steps()...)
		}
	} else {
		// While the claim waits, its name still leads to the volume.
		if c != nil && c.removed == 0 && c.Spec.VolumeName == "" {
			return
		}
		var step int
		i.cause, how, step = whyNeverSaved(l, &i, c)
		if late, deletion := overtakenCreate(k); late != nil {
			i.blame, i.cause, step = blameDriver, "a CreateVolume took effect after the DeleteVolume that followed it", deletion.sent
			how = "its CreateVolume was still running when a later DeleteVolume returned OK. Answer Aborted while a call for the volume is under way"
			i.steps, i.warning = append(i.steps, late.sent), l.wasHeldBack(k)
		}
		i.steps = append(i.steps, step)
	}
	i.message = fmt.Sprintf("Volume %s, made for %s, is still in the backend and nothing will delete it: %s.", k.id, f.name, how)
	l.file(i)
}

// overtakenCreate finds the call that made a disk after its caller had given up, and after the
// volume had been created by a retry and deleted again.
func overtakenCreate(k *disk) (late, deletion *call) {
	deletion = k.family.lastCall(func(c *call) bool {
		return c.direction == direction{volumeLayer, true} && c.response != nil && c.ended < k.made
	})
	if deletion == nil {
		return nil, nil
	}
	// A call that was sent afterwards may just as well have made it.
	late = k.family.lastCall(func(c *call) bool { return c.creates() && c.sent <= k.made && c.runningAt(k.made) })
	if late == nil || late.late || late.sent > deletion.sent || late.heard == 0 || late.heard > deletion.sent {
		return nil, nil
	}
	return late, deletion
}

// wasHeldBack reports whether a disk came to be as csisim let its call past a pause point. That stands for a
// request that is slow to reach the backend, which no driver can take back, and the spec tolerates the leak.
func (l *ledger) wasHeldBack(k *disk) bool { return l.at(k.made).Kind == trace.Pause }

// creator gives the first CreateVolume that can have made the disk.
func (k *disk) creator() *call {
	since := 0
	for _, other := range k.family.disks {
		if other.deleted <= k.made {
			since = max(since, other.deleted)
		}
	}
	calls := k.family.creates.calls
	if at := slices.IndexFunc(calls, func(c *call) bool { return c.runningAt(since) && !c.refusedFinally() }); at >= 0 && calls[at].sent <= k.made {
		return calls[at]
	}
	return k.family.creates.askedSince(0, false)
}

func whyNeverSaved(l *ledger, i *incident, c *claimRecord) (cause, how string, step int) {
	step = l.refusedAsExisting(i.disk)
	if step > 0 {
		i.steps = append(i.steps, l.earlierDeletion(i.disk))
		return "another volume had the PersistentVolume's name", "saving its PersistentVolume got AlreadyExists, which the provisioner takes for success", step
	}
	if late := i.family.lastCall(func(c *call) bool { return c.creates() && c.late && c.runningAt(i.disk.made) && c.sent <= i.disk.made }); late != nil {
		i.call = late
		return "a deposed leader's CreateVolume came late", late.request.Process + " had lost its Lease when its CreateVolume reached the driver", late.sent
	}
	step = l.provisionerDeath(i)
	if step > 0 {
		return "the provisioner died before saving a PersistentVolume", "the provisioner died before it saved a PersistentVolume", step
	}
	last := i.family.lastCall((*call).creates)
	if last != nil {
		step = last.heard
	}
	switch {
	case c != nil && c.Spec.VolumeName != "" && c.Spec.VolumeName != i.family.name:
		i.steps = append(i.steps, c.bound)
		return "the claim took another volume while provisioning was unfinished", "its claim was bound to pv/" + c.Spec.VolumeName + ", which ended the retries", step
	case c != nil && l.lostClass(c):
		return "the class went while provisioning was unfinished", "its StorageClass was deleted before CreateVolume had been answered", step
	case last != nil && last.refusedFinally():
		return "the provisioner gave up after " + last.refusal.Code, "the provisioner gave up when a retry got " + last.refusal.Code, step
	case c != nil && l.lostSource(c) > 0 && l.at(step).Failure != nil:
		i.steps = append(i.steps, l.lostSource(c))
		return "the source went while cloning was unfinished", "the claim that it is a clone of was deleted before CreateVolume had been answered", step
	case c != nil && l.lostSnapshot(c, last) > 0 && l.at(step).Failure != nil:
		i.steps = append(i.steps, l.lostSnapshot(c, last))
		return "the snapshot went while restoring was unfinished", "the snapshot that it is restored from was deleted before CreateVolume had been answered", step
	case l.at(step).Failure != nil:
		return "the provisioner stopped retrying an unfinished CreateVolume", "the provisioner stopped retrying before it had an answer", step
	}
	return "the provisioner never saved a PersistentVolume", "the provisioner never saved a PersistentVolume for it", step
}

func (l *ledger) lostClass(c *claimRecord) bool {
	return c.Spec.StorageClassName != nil && l.classes[*c.Spec.StorageClassName] == nil
}

// lostSource gives the step at which the claim that c is a clone of was deleted.
func (l *ledger) lostSource(c *claimRecord) int {
	if from := c.Spec.DataSource; from != nil && from.Kind == "PersistentVolumeClaim" {
		if source := l.claims.named(c.Namespace, from.Name); source != nil {
			return cmp.Or(source.deleted, source.removed)
		}
	}
	return 0
}

// lostSnapshot gives the step at which the VolumeSnapshot that a call restored a claim from was deleted.
func (l *ledger) lostSnapshot(c *claimRecord, restore *call) int {
	if from := c.Spec.DataSource; from != nil && from.Kind == "VolumeSnapshot" && restore != nil {
		for _, s := range slices.Backward(l.snapshots.all) {
			if s.Namespace == c.Namespace && s.Name == from.Name && s.created < restore.sent {
				return s.deleted
			}
		}
	}
	return 0
}

// refusedAsExisting gives the step at which the disk's PersistentVolume met another of its name.
func (l *ledger) refusedAsExisting(k *disk) int {
	for _, n := range l.creationsAfter(k.made, trace.Ref{Kind: "pv", Name: k.family.name}) {
		if failure := l.at(n).Failure; failure != nil && failure.Code == "AlreadyExists" {
			return n
		}
	}
	return 0
}

// earlierDeletion gives the step at which DeleteVolume removed a disk of the same name before this one came.
func (l *ledger) earlierDeletion(k *disk) int {
	for _, other := range k.family.disks {
		if other.deleted > 0 && other.deleted <= k.made && other.askedSince(0, true) != nil {
			return other.deleted
		}
	}
	return 0
}

// provisionerDeath gives the first crash or change of leader of the provisioner after it asked for a leaked disk.
func (l *ledger) provisionerDeath(i *incident) int {
	if i.call == nil {
		return 0
	}
	return l.forgetsAfter(i.call.sent, i.call.request.Process)
}

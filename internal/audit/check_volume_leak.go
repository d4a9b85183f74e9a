package audit

import (
	"cmp"
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var volumeLeak = invariant{
	Check: Check{Name: "volume-leak", Rule: "O11",
		Summary: "Each volume that CreateVolume made has a PersistentVolume, or was retained on purpose."},
	noCase: "no volume was made",
	rest: func(au *auditor) {
		for d := range au.Drivers().All() {
			for disk := range d.Disks().All() {
				if disk.CSIName().Name() == "" || disk.Aliased() || au.HasRunningCall(disk.CSIName()) {
					continue
				}
				au.countCase()
				if disk.PresentSince() > 0 {
					findVolumeLeak(au, disk)
				}
			}
		}
	},
}

func findVolumeLeak(au *auditor, disk *state.Disk) {
	name, v := disk.CSIName(), disk.PV()
	if v != nil && v.RemovedAt() == 0 {
		return
	}
	found := violation{blame: names.Provisioner, object: disk.Key(), csiName: name,
		disk: disk, causedBy: state.Provision, steps: []int{disk.PresentSince()}}
	found.call = disk.CreatingCall()
	if found.call != nil {
		found.steps = append(found.steps, found.call.SentAt())
	}
	c := au.ClaimOf(name)
	if c != nil {
		found.steps = append(found.steps, c.RemovedAt())
	}
	var how string
	// Some drivers give a volume that is made again the id of its predecessor, whose PersistentVolume was not its own.
	if v != nil && (v.CreatedAt() >= disk.PresentSince() || disk.DeletedAt() < v.CreatedAt()) {
		if v.EverRetain() || v.FinalizerForced() {
			return
		}
		found.pv, found.steps = v, append(found.steps, v.DeletedAt(), v.RemovedAt())
		found.cause, how = "its PersistentVolume went without the volume", v.Ref().String()+" is gone"
		if asked := disk.LastUndoSince(disk.PresentSince()); asked != nil {
			found.steps = append(found.steps, asked.Steps()...)
		}
	} else {
		// While the claim is unbound, a retry can still find the volume by its name.
		if c != nil && c.RemovedAt() == 0 && c.Spec.VolumeName == "" {
			return
		}
		var step int
		found.cause, how, step = whyNeverSaved(au, &found, c)
		if late, deletion := overtakenCreate(disk); late != nil {
			found.blame, found.cause = names.Driver, "a CreateVolume took effect after the DeleteVolume that followed it"
			step = deletion.SentAt()
			how = "its CreateVolume was still running when a later DeleteVolume returned OK. " +
				"Answer Aborted while a call for the volume is under way"
			found.steps, found.warning = append(found.steps, late.SentAt()), au.wasDelayedAtPause(disk)
		}
		found.steps = append(found.steps, step)
	}
	found.message = fmt.Sprintf("Volume %s, made for %s, is still in the backend and nothing will delete it: %s.",
		disk.ID(), name.Name(), how)
	au.report(found)
}

// overtakenCreate finds a call that created a disk late: after its caller had given up, a retry had created the volume,
// and that volume had been deleted again.
func overtakenCreate(disk *state.Disk) (late, deletion *state.Call) {
	deletion = disk.CSIName().LastCall(func(c *state.Call) bool {
		return c.Undoes(state.Provision) && c.Response() != nil && c.EndedAt() < disk.PresentSince()
	})
	if deletion == nil {
		return nil, nil
	}
	// A call that was sent afterwards may just as well have made it.
	late = disk.CSIName().LastCall(func(c *state.Call) bool {
		return c.Creates() && c.SentAt() <= disk.PresentSince() && c.RunningAt(disk.PresentSince())
	})
	if late == nil || late.FromDeposedLeader() || late.SentAt() > deletion.SentAt() ||
		late.RepliedAt() == 0 || late.RepliedAt() > deletion.SentAt() {
		return nil, nil
	}
	return late, deletion
}

// wasDelayedAtPause reports whether a disk was created as csisim released its call from a pause point. That simulates a
// request that is slow to reach the backend. No driver can cancel such a request, and the spec tolerates the leak.
func (au *auditor) wasDelayedAtPause(disk *state.Disk) bool {
	return au.Step(disk.PresentSince()).Kind == trace.Pause
}

func whyNeverSaved(au *auditor, found *violation, c *state.PVC) (cause, how string, step int) {
	step = au.alreadyExistsAt(found.disk)
	if step > 0 {
		found.steps = append(found.steps, au.earlierDeletion(found.disk))
		return "another volume had the PersistentVolume's name",
			"saving its PersistentVolume got AlreadyExists, which the provisioner takes for success", step
	}
	if late := found.csiName.LastCall(func(c *state.Call) bool {
		return c.Creates() && c.FromDeposedLeader() &&
			c.RunningAt(found.disk.PresentSince()) && c.SentAt() <= found.disk.PresentSince()
	}); late != nil {
		found.call = late
		return "a deposed leader's CreateVolume came late", late.Request().Process +
			" had lost its Lease when its CreateVolume reached the driver", late.SentAt()
	}
	step = au.provisionerRestart(found)
	if step > 0 {
		return "the provisioner died before saving a PersistentVolume",
			"the provisioner died before it saved a PersistentVolume", step
	}
	last := found.csiName.LastCall((*state.Call).Creates)
	if last != nil {
		step = last.RepliedAt()
	}
	switch {
	case c != nil && c.Spec.VolumeName != "" && c.Spec.VolumeName != found.csiName.Name():
		found.steps = append(found.steps, c.BoundAt())
		return "the claim took another volume while provisioning was unfinished", "its claim was bound to pv/" +
			c.Spec.VolumeName + ", which ended the retries", step
	case c != nil && au.classDeleted(c):
		return "the class went while provisioning was unfinished",
			"its StorageClass was deleted before CreateVolume had been answered", step
	case last != nil && last.FailedFinally():
		return "the provisioner gave up after " +
			last.Failure().Code, "the provisioner gave up when a retry got " + last.Failure().Code, step
	case c != nil && au.sourceDeletedAt(c) > 0 && au.Step(step).Failure != nil:
		found.steps = append(found.steps, au.sourceDeletedAt(c))
		return "the source went while cloning was unfinished",
			"the claim that it is a clone of was deleted before CreateVolume had been answered", step
	case c != nil && au.snapshotDeletedAt(c, last) > 0 && au.Step(step).Failure != nil:
		found.steps = append(found.steps, au.snapshotDeletedAt(c, last))
		return "the snapshot went while restoring was unfinished",
			"the snapshot that it is restored from was deleted before CreateVolume had been answered", step
	case au.Step(step).Failure != nil:
		return "the provisioner stopped retrying an unfinished CreateVolume",
			"the provisioner stopped retrying before it had an answer", step
	}
	return "the provisioner never saved a PersistentVolume",
		"the provisioner never saved a PersistentVolume for it", step
}

func (au *auditor) classDeleted(c *state.PVC) bool {
	return c.Spec.StorageClassName != nil && au.StorageClass(*c.Spec.StorageClassName) == nil
}

// sourceDeletedAt returns the step at which the claim that c is a clone of was deleted.
func (au *auditor) sourceDeletedAt(c *state.PVC) int {
	if from := c.Spec.DataSource; from != nil && from.Kind == "PersistentVolumeClaim" {
		if source := au.PVC(c.Namespace, from.Name); source != nil {
			return cmp.Or(source.DeletedAt(), source.RemovedAt())
		}
	}
	return 0
}

// snapshotDeletedAt returns the step at which the VolumeSnapshot that a call restored a claim from was deleted.
func (au *auditor) snapshotDeletedAt(c *state.PVC, restore *state.Call) int {
	if from := c.Spec.DataSource; from != nil && from.Kind == "VolumeSnapshot" && restore != nil {
		for s := range au.VolumeSnapshots().Backward() {
			if s.Namespace == c.Namespace && s.Name == from.Name && s.CreatedAt() < restore.SentAt() {
				return s.DeletedAt()
			}
		}
	}
	return 0
}

// alreadyExistsAt returns the step at which creating the disk's PersistentVolume failed with AlreadyExists.
func (au *auditor) alreadyExistsAt(disk *state.Disk) int {
	for _, n := range au.CreationsAfter(disk.PresentSince(), trace.Ref{Kind: names.PV, Name: disk.CSIName().Name()}) {
		if failure := au.Step(n).Failure; failure != nil && failure.Code == "AlreadyExists" {
			return n
		}
	}
	return 0
}

// earlierDeletion returns the step at which DeleteVolume removed a disk of the same name before this one came.
func (au *auditor) earlierDeletion(disk *state.Disk) int {
	for other := range disk.CSIName().Disks().All() {
		if other.DeletedAt() > 0 && other.DeletedAt() <= disk.PresentSince() && other.LastUndoSince(0) != nil {
			return other.DeletedAt()
		}
	}
	return 0
}

// provisionerRestart returns the first crash or change of leader of the provisioner after it asked for a leaked disk.
func (au *auditor) provisionerRestart(found *violation) int {
	if found.call == nil {
		return 0
	}
	return au.MemoryLostAfter(found.call.SentAt(), found.call.Request().Process)
}

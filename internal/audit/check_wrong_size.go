package audit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var wrongSize = invariant{
	Check: Check{
		Name: "wrong-size", Rule: "D3, D12, D16",
		Summary: "A volume never shrinks, is as large as its request and its source, and is not said to be larger than it is.",
	},
	resize: neverShrinks, served: checkReturnedSize, write: checkObjectCapacity, undecided: needsSizes,
	noCase: "no volume whose true size is known was made or expanded", incomplete: lacksExpansion,
}

// lacksExpansion keeps the check from passing a driver that offers expansion when only new volumes were judged.
func lacksExpansion(au *auditor) string {
	for d := range au.Drivers().All() {
		if (d.Expands() || d.NodeExpands() && !d.HasFakeNodePlugin()) && d.Succeeded() != 0 &&
			d.Succeeded()&(state.ControllerExpand|state.NodeExpand) == 0 {
			return "no volume was expanded"
		}
	}
	return ""
}

func neverShrinks(au *auditor, disk *state.Disk, effect trace.Effect) {
	if effect.Bytes == 0 || effect.Bytes >= disk.Bytes() || state.IsExternal(au.Current(), effect) {
		return
	}
	au.report(violation{
		blame: names.Driver, cause: "a volume shrank", object: disk.Key(),
		csiName: disk.CSIName(), corrupts: state.ControllerExpand,
		message: fmt.Sprintf("Volume %s shrank from %s to %s. A request for less than a volume has must leave it as it is.",
			disk.ID(), quantity(disk.Bytes()), quantity(effect.Bytes)),
		steps: append(disk.ResourceAt(state.ControllerExpand, "", "").LastAttemptSince(0).Steps(),
			disk.Size().Since(), au.Current().N),
	})
}

func checkReturnedSize(au *auditor, c *state.Call) {
	disk, said := c.Result(), c.ReturnedBytes()
	if disk == nil || disk.Bytes() == 0 || c.CSIName().IsSnapshot() {
		return
	}
	au.countCase()
	// Other checks report these: early-success an expansion that falls short of its request, and spec-violation a
	// response that admits to too small a size.
	if c.LeftTooSmall() && (!c.Creates() || said == disk.Bytes()) {
		return
	}
	found := violation{blame: names.Driver, object: c.Key(), csiName: c.CSIName(),
		corrupts: state.ControllerExpand, steps: append(c.Steps(), disk.Size().Since())}
	var but string
	switch source := au.SourceOf(c); {
	case said > disk.Bytes():
		found.cause, but = "claimed more than the backend has", "the answer says "+quantity(said)
	case c.LeftTooSmall():
		found.cause, but = "made a volume smaller than requested", quantity(c.RequiredBytes())+" were required"
	case source != nil:
		// The source may have grown since the copy was first asked for.
		was := source.SizeAt(c.Resource().Calls().At(0).SentAt())
		if was.Bytes() <= disk.Bytes() {
			return
		}
		found.cause, but = "made a volume smaller than its source", fmt.Sprintf("its source, %s, has %s",
			source, quantity(was.Bytes()))
		found.steps = append(found.steps, was.Since())
	default:
		return
	}
	found.cause = c.Method() + " " + found.cause
	found.message = fmt.Sprintf("%s of %s returned OK and %s has %s, but %s.",
		c.Method(), c.Subject(), disk, quantity(disk.Bytes()), but)
	au.report(found)
}

func checkObjectCapacity(au *auditor, change *trace.Change) {
	var disk *state.Disk
	var said, before int64
	switch object := change.After.(type) {
	case *corev1.PersistentVolume:
		// For a driver that expands on the node alone, the resizer raises the capacity first.
		disk = au.DiskOf(object)
		if disk == nil || change.Before != nil && !disk.CSIName().Driver().Expands() {
			return
		}
		if old, ok := change.Before.(*corev1.PersistentVolume); ok {
			before = old.Spec.Capacity.Storage().Value()
		}
		said = object.Spec.Capacity.Storage().Value()
	case *corev1.PersistentVolumeClaim:
		// A claim's first capacity is a copy of its PersistentVolume's.
		old, _ := change.Before.(*corev1.PersistentVolumeClaim)
		v := au.PV(object.Spec.VolumeName)
		if old == nil || old.Status.Capacity.Storage().IsZero() || v == nil {
			return
		}
		disk, said, before = v.Disk(), object.Status.Capacity.Storage().Value(), old.Status.Capacity.Storage().Value()
	}
	if disk == nil || disk.Bytes() == 0 || said <= max(before, disk.Bytes()) || state.IsByUser(au.Current()) {
		return
	}
	au.report(violation{
		blame: blameOf(au.Current().Process),
		cause: "a " + change.Object.Kind + " says more than the backend has", object: change.Object.String(),
		csiName: disk.CSIName(), causedBy: state.Provision | state.ControllerExpand | state.NodeExpand,
		steps: []int{disk.Size().Since(), au.Current().N},
		message: fmt.Sprintf("%s gave %s a capacity of %s, but %s has %s.",
			au.Current().Process, change.Object, quantity(said), disk, quantity(disk.Bytes())),
	})
}

func quantity(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

package audit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

var wrongSize = invariant{
	Check: Check{
		Name: "wrong-size", Rule: "D3, D12, D16",
		Summary: "A volume never shrinks, is as large as its request and its source, and is not said to be larger than it is.",
	},
	resize: neverShrinks, served: isAsLargeAsSaid, write: objectsTellTheSize, undecided: needsSizes,
	noCase: "no volume whose true size is known was made or expanded", incomplete: lacksExpansion,
}

// lacksExpansion keeps the sizes of new volumes from passing a driver that also offers to expand them.
func lacksExpansion(l *ledger) string {
	for _, d := range l.drivers {
		if (d.expands || d.nodeExpands && !d.standsIn) && d.succeeded != 0 && d.succeeded&(growLayer|nodeGrowLayer) == 0 {
			return "no volume was expanded"
		}
	}
	return ""
}

func neverShrinks(l *ledger, k *disk, effect trace.Effect) {
	if effect.Bytes == 0 || effect.Bytes >= k.bytes() || byScenario(l.now, effect) {
		return
	}
	l.file(incident{
		blame: blameDriver, cause: "a volume shrank", object: k.key(), family: k.family, spoils: growLayer,
		message: fmt.Sprintf("Volume %s shrank from %s to %s. A request for less than a volume has must leave it as it is.",
			k.id, quantity(k.bytes()), quantity(effect.Bytes)),
		steps: append(k.slotAt(growLayer, "", "").askedSince(0, false).steps(), k.size().since, l.now.N),
	})
}

func isAsLargeAsSaid(l *ledger, c *call) {
	k, said := c.result(), c.answeredBytes()
	if k == nil || k.bytes() == 0 || c.family.ofSnapshots() {
		return
	}
	l.judged()
	// An expansion that falls short of its request is an early success, and an answer that admits to too little breaks the spec.
	if c.leftSmall() && (!c.creates() || said == k.bytes()) {
		return
	}
	i := incident{blame: blameDriver, object: c.key(), family: c.family, spoils: growLayer, steps: append(c.steps(), k.size().since)}
	var but string
	switch source := l.sourceOf(c); {
	case said > k.bytes():
		i.cause, but = "claimed more than the backend has", "the answer says "+quantity(said)
	case c.leftSmall():
		i.cause, but = "made a volume smaller than requested", quantity(c.requiredBytes())+" were required"
	case source != nil:
		// The source may have grown since the copy was first asked for.
		was := source.sizeAt(c.slot.calls[0].sent)
		if was.bytes <= k.bytes() {
			return
		}
		i.cause, but = "made a volume smaller than its source", fmt.Sprintf("its source, %s, has %s", source, quantity(was.bytes))
		i.steps = append(i.steps, was.since)
	default:
		return
	}
	i.cause = c.verb() + " " + i.cause
	i.message = fmt.Sprintf("%s of %s returned OK and %s has %s, but %s.", c.verb(), c.subject(), k, quantity(k.bytes()), but)
	l.file(i)
}

func objectsTellTheSize(l *ledger, change *trace.Change) {
	var k *disk
	var said, before int64
	switch object := change.After.(type) {
	case *corev1.PersistentVolume:
		// For a driver that expands on the node alone, the resizer raises the capacity first.
		k = l.diskOf(object)
		if k == nil || change.Before != nil && !k.family.driver.expands {
			return
		}
		if old, ok := change.Before.(*corev1.PersistentVolume); ok {
			before = old.Spec.Capacity.Storage().Value()
		}
		said = object.Spec.Capacity.Storage().Value()
	case *corev1.PersistentVolumeClaim:
		// A claim's first capacity is a copy of its PersistentVolume's.
		old, _ := change.Before.(*corev1.PersistentVolumeClaim)
		v := l.volumes.named("", object.Spec.VolumeName)
		if old == nil || old.Status.Capacity.Storage().IsZero() || v == nil {
			return
		}
		k, said, before = v.disk, object.Status.Capacity.Storage().Value(), old.Status.Capacity.Storage().Value()
	}
	if k == nil || k.bytes() == 0 || said <= max(before, k.bytes()) || l.now.Process == blameUser {
		return
	}
	l.file(incident{
		blame: blameOf(l.now.Process), cause: "a " + change.Object.Kind + " says more than the backend has", object: change.Object.String(),
		family: k.family, follows: volumeLayer | growLayer | nodeGrowLayer, steps: []int{k.size().since, l.now.N},
		message: fmt.Sprintf("%s gave %s a capacity of %s, but %s has %s.", l.now.Process, change.Object, quantity(said), k, quantity(k.bytes())),
	})
}

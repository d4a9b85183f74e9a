package audit

import (
	"cmp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/csisim/csisim/sim/trace"
)

// size is how large a disk has been since a step. Zero bytes means that the backend did not say.
type size struct {
	since int
	bytes int64
}

// overwrite is what a volume has held since a step.
type overwrite struct {
	since   int
	content string
}

// held gives what the disk held from one step to another, in order.
func (k *disk) held(from, to int) []string {
	contents := []string{k.content}
	for _, each := range k.writes {
		if each.since < from {
			contents[0] = each.content
		} else if each.since <= to {
			contents = append(contents, each.content)
		}
	}
	return contents
}

func quantity(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

func finishes(op trace.Op) bool { return op == trace.Created || op == trace.SnapshotReady }

func (f *family) ofSnapshots() bool { return f.driver.snapshots == nil }

func (f *family) noun() string {
	if f.ofSnapshots() {
		return "snapshot"
	}
	return "volume"
}

func (k *disk) String() string { return k.family.noun() + " " + k.id }

// subjectOf gives the ledger and the id of what an effect is about.
func (d *driverLedger) subjectOf(effect trace.Effect) (*driverLedger, string) {
	switch effect.Op {
	case trace.SnapshotCut, trace.SnapshotReady, trace.SnapshotDeleted:
		return d.snapshots, effect.Snapshot
	}
	return d, effect.Volume
}

func (k *disk) describe(effect trace.Effect, step int) {
	if k.made == 0 {
		k.content, k.writes, k.sizes = "", nil, nil
	}
	k.content = cmp.Or(effect.Content, k.content)
	if effect.Bytes > 0 {
		k.sizes = append(k.sizes, size{step, effect.Bytes})
	}
}

func (l *ledger) bookExpansion(k *disk, effect trace.Effect) {
	// A file system may be smaller than its disk. It is larger only where the node does the whole expansion.
	if effect.Op == trace.NodeExpanded && (effect.Bytes > 0 && effect.Bytes <= k.bytes() || effect.Bytes == 0 && k.family.driver.expands) {
		return
	}
	for _, l.running = range l.checks {
		if l.running.resize != nil {
			l.running.resize(l, k, effect)
		}
	}
	k.sizes = append(k.sizes, size{l.now.N, effect.Bytes})
}

// sizeAt gives the zero size if the backend had said nothing by step n.
func (k *disk) sizeAt(n int) (latest size) {
	for _, each := range k.sizes {
		if each.since <= n {
			latest = each
		}
	}
	return latest
}

func (k *disk) size() size {
	if len(k.sizes) == 0 {
		return size{}
	}
	return k.sizes[len(k.sizes)-1]
}

func (k *disk) bytes() int64 { return k.size().bytes }

// cut is the snapshot in the answer to a CreateSnapshot, or nil.
func (c *call) cut() *csi.Snapshot {
	response, _ := c.response.(*csi.CreateSnapshotResponse)
	return response.GetSnapshot()
}

func (c *call) createdID() string { return cmp.Or(c.created().GetVolumeId(), c.cut().GetSnapshotId()) }

func (c *call) unready() bool { return c.cut() != nil && !c.cut().GetReadyToUse() }

// failsProcessing reports whether a refusal is about a snapshot that the driver has handed over, but
// that never became ready. The spec asks for an error if its upload, say, fails.
func (c *call) failsProcessing() bool {
	cut := c.slot.lastOK
	if cut == nil || !cut.unready() {
		return false
	}
	k := cut.result()
	return k == nil || k.ready == 0 || k.ready >= c.sent
}

// result is the disk that a successful call made or expanded, or nil.
func (c *call) result() *disk {
	switch {
	case !c.succeeded():
	case c.creates():
		return c.family.driver.byID[c.createdID()]
	case c.layer&(growLayer|nodeGrowLayer) != 0:
		return c.slot.disk
	}
	return nil
}

func (c *call) requiredBytes() int64 {
	if request, ok := c.request.Request.(interface{ GetCapacityRange() *csi.CapacityRange }); ok {
		return request.GetCapacityRange().GetRequiredBytes()
	}
	return 0
}

func (c *call) answeredBytes() int64 {
	if response, ok := c.response.(interface{ GetCapacityBytes() int64 }); ok {
		return response.GetCapacityBytes()
	}
	return c.created().GetCapacityBytes()
}

// leftSmall reports whether the backend is known to have less than a successful call asked for.
func (c *call) leftSmall() bool {
	k := c.result()
	return k != nil && k.bytes() > 0 && k.bytes() < c.requiredBytes()
}

// sourceOf gives the volume or snapshot that a call copies, or nil.
func (l *ledger) sourceOf(c *call) *disk {
	d := l.driverAt(c.request.Peer)
	switch request := c.request.Request.(type) {
	case *csi.CreateSnapshotRequest:
		return d.byID[request.GetSourceVolumeId()]
	case *csi.CreateVolumeRequest:
		if from := request.GetVolumeContentSource(); from.GetSnapshot() != nil {
			return d.snapshots.byID[from.GetSnapshot().GetSnapshotId()]
		} else if from.GetVolume() != nil {
			return d.byID[from.GetVolume().GetVolumeId()]
		}
	}
	return nil
}

// sourceWent reports whether the scenario has taken a call's source out of the backend.
func (l *ledger) sourceWent(c *call) bool {
	source := l.sourceOf(c)
	return source != nil && source.gone() && source.outside >= source.deleted
}

// hasCopies reports whether something made from the disk exists, for which a backend may keep it.
func (l *ledger) hasCopies(k *disk) bool {
	d := l.driverNamed(k.family.driver.name)
	return slices.ContainsFunc(slices.Concat(d.disks, d.snapshots.disks), func(other *disk) bool {
		return other.made > 0 && slices.ContainsFunc(other.family.creates.calls, func(c *call) bool { return l.sourceOf(c) == k })
	})
}

// noteSilence records that a successful call cannot be held against the backend.
func (l *ledger) noteSilence(c *call) {
	k, source, d := c.result(), l.sourceOf(c), l.driverAt(c.request.Peer)
	if k == nil {
		return
	}
	d.untagged = d.untagged || source != nil && (source.content == "" || k.content == "")
	d.unsized = d.unsized || k.bytes() == 0 && (!c.creates() || source != nil && !c.family.ofSnapshots())
}

func needsSizes(d *driverLedger) string {
	if d.unsized {
		return "does not report its volumes' sizes"
	}
	return ""
}

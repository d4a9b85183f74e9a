package state

import (
	"cmp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/sim/trace"
)

// Size is how large a disk has been since a step.
type Size struct {
	since int
	bytes int64
}

// Since returns the step from which the disk has had this size.
func (s Size) Since() int { return s.since }

// Bytes returns zero if the backend did not report the size.
func (s Size) Bytes() int64 { return s.bytes }

// contentChange is the data that a volume has held since a step.
type contentChange struct {
	since   int
	content string
}

// ContentsBetween returns the data that the disk held from one step to another, in order.
func (disk *Disk) ContentsBetween(from, to int) []string {
	contents := []string{disk.content}
	for _, each := range disk.contentChanges {
		if each.since < from {
			contents[0] = each.content
		} else if each.since <= to {
			contents = append(contents, each.content)
		}
	}
	return contents
}

func completesCreation(op trace.Op) bool { return op == trace.Created || op == trace.SnapshotReady }

// IsSnapshot reports whether the name is a snapshot's, and not a volume's.
func (cn *CSIName) IsSnapshot() bool { return cn.driver.snapshots == nil }

// Noun returns "snapshot" or "volume".
func (cn *CSIName) Noun() string {
	if cn.IsSnapshot() {
		return "snapshot"
	}
	return "volume"
}

func (disk *Disk) String() string { return disk.csiName.Noun() + " " + disk.id }

// subjectOf returns the id of what an effect is about, and the record of the driver that has it among its disks.
func (d *Driver) subjectOf(effect trace.Effect) (*Driver, string) {
	switch effect.Op {
	case trace.SnapshotCut, trace.SnapshotReady, trace.SnapshotDeleted:
		return d.snapshots, effect.Snapshot
	}
	return d, effect.Volume
}

func (disk *Disk) recordCreation(effect trace.Effect, step int) {
	if disk.presentSince == 0 {
		disk.content, disk.contentChanges, disk.sizes = "", nil, nil
	}
	disk.content = cmp.Or(effect.Content, disk.content)
	if effect.Bytes > 0 {
		disk.sizes = append(disk.sizes, Size{step, effect.Bytes})
	}
}

func (st *State) recordExpansion(disk *Disk, effect trace.Effect) {
	// A file system may be smaller than its disk, so its size counts only if it is larger. That happens where the node
	// does the whole expansion.
	if effect.Op == trace.NodeExpanded &&
		(effect.Bytes > 0 && effect.Bytes <= disk.Bytes() || effect.Bytes == 0 && disk.csiName.driver.expands) {
		return
	}
	if st.hooks.Resize != nil {
		st.hooks.Resize(disk, effect)
	}
	disk.sizes = append(disk.sizes, Size{st.current.N, effect.Bytes})
}

// SizeAt returns the disk's size at step n, which is zero if the backend had reported none by then.
func (disk *Disk) SizeAt(n int) (latest Size) {
	for _, each := range disk.sizes {
		if each.since <= n {
			latest = each
		}
	}
	return latest
}

// Size returns the latest size that the backend has reported.
func (disk *Disk) Size() Size {
	if len(disk.sizes) == 0 {
		return Size{}
	}
	return disk.sizes[len(disk.sizes)-1]
}

// Bytes returns the disk's size, and zero if the backend has not reported it.
func (disk *Disk) Bytes() int64 { return disk.Size().bytes }

// CreatedSnapshot returns the snapshot in the response to a CreateSnapshot, or nil.
func (c *Call) CreatedSnapshot() *csi.Snapshot {
	response, _ := c.response.(*csi.CreateSnapshotResponse)
	return response.GetSnapshot()
}

// CreatedID returns the id of the volume or snapshot in the response to a creation, or "".
func (c *Call) CreatedID() string {
	return cmp.Or(c.CreatedVolume().GetVolumeId(), c.CreatedSnapshot().GetSnapshotId())
}

// ReturnedUnready reports whether the call returned a snapshot that is not ready to use.
func (c *Call) ReturnedUnready() bool {
	return c.CreatedSnapshot() != nil && !c.CreatedSnapshot().GetReadyToUse()
}

// FailsProcessing reports whether an error is about a snapshot that the driver has returned before, but that never
// became ready. The spec asks for an error in that case, for example if the upload fails.
func (c *Call) FailsProcessing() bool {
	cut := c.resource.lastSuccess
	if cut == nil || !cut.ReturnedUnready() {
		return false
	}
	disk := cut.Result()
	return disk == nil || disk.readyAt == 0 || disk.readyAt >= c.sentAt
}

// Result returns the disk that a successful call created or expanded, or nil.
func (c *Call) Result() *Disk {
	switch {
	case !c.Succeeded():
	case c.Creates():
		return c.csiName.driver.byID[c.CreatedID()]
	case c.operation&(ControllerExpand|NodeExpand) != 0:
		return c.resource.disk
	}
	return nil
}

// RequiredBytes returns the request's required_bytes, or zero.
func (c *Call) RequiredBytes() int64 {
	if request, ok := c.request.Request.(interface{ GetCapacityRange() *csi.CapacityRange }); ok {
		return request.GetCapacityRange().GetRequiredBytes()
	}
	return 0
}

// ReturnedBytes returns the response's capacity_bytes, or zero.
func (c *Call) ReturnedBytes() int64 {
	if response, ok := c.response.(interface{ GetCapacityBytes() int64 }); ok {
		return response.GetCapacityBytes()
	}
	return c.CreatedVolume().GetCapacityBytes()
}

// LeftTooSmall reports whether the backend is known to have less than a successful call asked for.
func (c *Call) LeftTooSmall() bool {
	disk := c.Result()
	return disk != nil && disk.Bytes() > 0 && disk.Bytes() < c.RequiredBytes()
}

// SourceOf returns the volume or snapshot that a call copies, or nil.
func (st *State) SourceOf(c *Call) *Disk {
	d := st.DriverOf(c.request.Peer)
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

// SourceDeletedExternally reports whether the scenario has removed the source of a copy from the backend.
func (st *State) SourceDeletedExternally(c *Call) bool {
	source := st.SourceOf(c)
	return source != nil && source.IsDeleted() && source.externalChangeAt >= source.deletedAt
}

// HasCopies reports whether a snapshot, clone or restore of the disk exists. A backend may then refuse to delete the
// disk.
func (st *State) HasCopies(disk *Disk) bool {
	d := st.DriverNamed(disk.csiName.driver.name)
	return slices.ContainsFunc(slices.Concat(d.disks, d.snapshots.disks), func(other *Disk) bool {
		return other.presentSince > 0 &&
			slices.ContainsFunc(other.csiName.creation.calls, func(c *Call) bool { return st.SourceOf(c) == disk })
	})
}

// recordMissingReports records that the backend did not report the data or the size behind a successful call, so that
// the call cannot be compared with it.
func (st *State) recordMissingReports(c *Call) {
	disk, source, d := c.Result(), st.SourceOf(c), st.DriverOf(c.request.Peer)
	if disk == nil {
		return
	}
	d.omitsContent = d.omitsContent || source != nil && (source.content == "" || disk.content == "")
	d.omitsSizes = d.omitsSizes || disk.Bytes() == 0 && (!c.Creates() || source != nil && !c.csiName.IsSnapshot())
}

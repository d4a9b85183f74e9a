package replay

import (
	"strconv"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/sim/trace"
)

// backend holds the facts about each volume, attachment, mount and snapshot that exists. The real side's
// are read from its drivers, and the simulator's are worked out from the effects in its trace.
type backend map[string]compare.Facts

func volumeSubject(id string) string { return "backend volume " + id }

func snapshotSubject(id string) string { return "backend snapshot " + id }

func attachmentSubject(id, node string) string { return "backend attachment " + id + " " + node }

func mountSubject(id, node, path string) string {
	return "backend mount " + id + " " + node + " " + path
}

func holding(bytes int64, content string) compare.Facts {
	return compare.Facts{"": "exists", " bytes": strconv.FormatInt(bytes, 10), " content": content}
}

func (b backend) addSnapshot(id, source string, bytes int64, content string, ready bool) {
	facts := holding(bytes, content)
	facts[" source"], facts[" ready"] = source, strconv.FormatBool(ready)
	b[snapshotSubject(id)] = facts
}

func (b backend) read(mock *driver.Mock) {
	for _, volume := range mock.Volumes() {
		b[volumeSubject(volume.ID)] = holding(volume.Bytes, volume.Content)
	}
	for _, attachment := range mock.Attachments() {
		b[attachmentSubject(attachment.Volume, attachment.NodeID)] = compare.Facts{"": "exists"}
	}
	for _, mount := range mock.Mounts() {
		b[mountSubject(mount.Volume, mount.Node, mount.Path)] = compare.Facts{"": "exists"}
	}
	for _, snapshot := range mock.Snapshots() {
		b.addSnapshot(snapshot.ID, snapshot.Volume, snapshot.Bytes, snapshot.Content, !snapshot.Pending)
	}
}

func (b backend) apply(effect trace.Effect) {
	switch effect.Op {
	case trace.Created:
		b[volumeSubject(effect.Volume)] = holding(effect.Bytes, effect.Content)
	case trace.Expanded:
		b[volumeSubject(effect.Volume)] = holding(effect.Bytes, b[volumeSubject(effect.Volume)][" content"])
	case trace.Deleted:
		delete(b, volumeSubject(effect.Volume))
	case trace.Attached:
		b[attachmentSubject(effect.Volume, effect.Node)] = compare.Facts{"": "exists"}
	case trace.Detached:
		delete(b, attachmentSubject(effect.Volume, effect.Node))
	case trace.Staged, trace.Published:
		b[mountSubject(effect.Volume, effect.Node, effect.Path)] = compare.Facts{"": "exists"}
	case trace.Unstaged, trace.Unpublished:
		delete(b, mountSubject(effect.Volume, effect.Node, effect.Path))
	case trace.SnapshotCut, trace.SnapshotReady:
		b.addSnapshot(effect.Snapshot, effect.Volume, effect.Bytes, effect.Content, effect.Op == trace.SnapshotReady)
	case trace.SnapshotDeleted:
		delete(b, snapshotSubject(effect.Snapshot))
	}
}

package audit

import (
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// layers is a set of the stages in a volume's life.
type layers uint8

const (
	volumeLayer layers = 1 << iota
	attachLayer
	stageLayer
	targetLayer
	// These change a volume in place. Their slots hold calls, and are never made.
	growLayer
	nodeGrowLayer
	modifyLayer

	changeLayers = growLayer | nodeGrowLayer | modifyLayer
	mountLayers  = stageLayer | targetLayer
	allLayers    = volumeLayer | attachLayer | mountLayers
)

// direction is what a call asks for, or an effect does: to make something in a layer, or to undo it.
type direction struct {
	layer layers
	undo  bool
}

var effectKinds = map[trace.Op]direction{
	trace.Creating: {volumeLayer, false}, trace.Created: {volumeLayer, false}, trace.Deleted: {volumeLayer, true},
	trace.Attached: {attachLayer, false}, trace.Detached: {attachLayer, true},
	trace.Staged: {stageLayer, false}, trace.Unstaged: {stageLayer, true},
	trace.Published: {targetLayer, false}, trace.Unpublished: {targetLayer, true},
	trace.SnapshotCut: {volumeLayer, false}, trace.SnapshotReady: {volumeLayer, false}, trace.SnapshotDeleted: {volumeLayer, true},
}

// slot is one thing that a backend has or lacks: a volume, an attachment or a mount.
type slot struct {
	layer layers
	// disk is nil in the slot of a CreateVolume name.
	disk       *disk
	node, path string
	// made is when it came to be, and zero while it is absent. changed is when it last came or went.
	made, changed int
	// outside is when the scenario last changed it behind Kubernetes' back.
	outside int
	calls   []*call
	// lastOK is the latest request that the driver has answered with OK.
	lastOK *call
	// attachment is the latest VolumeAttachment for a slot of the attach layer.
	attachment *attachmentRecord
}

// disk is a volume or a snapshot of a backend, by its id.
type disk struct {
	slot
	id     string
	family *family
	// ready is when its creation finished, and deleted when it last went.
	ready, deleted int
	// slots are its attachments and mounts, past and present.
	slots []*slot
	// volume is the latest PersistentVolume to point to it. aliased says that two once did together.
	volume  *volumeRecord
	aliased bool
	// volumeNames are those of every PersistentVolume that has pointed to it.
	volumeNames []string
	// snapshot is the latest VolumeSnapshotContent to point to it.
	snapshot *contentRecord
	// content and sizes are what the backend has said of it, if anything. content is what it was made with.
	content string
	writes  []overwrite
	sizes   []size
}

// family is the disks made under one CreateVolume name. A disk from elsewhere has its own, with no name.
type family struct {
	driver *driverLedger
	name   string
	disks  []*disk
	// creates holds the CreateVolume calls, and calls those of every layer.
	creates  slot
	calls    []*call
	mistakes []driverMistake
}

// driverMistake is an answer that left Kubernetes with a wrong idea of the backend.
type driverMistake struct {
	layers       layers
	check, cause string
	step         int
	// injected marks an answer that a fault made up, which is nobody's mistake.
	injected bool
	// over reports whether Kubernetes has the right idea again. It is nil if that cannot happen.
	over func() bool
}

// transition is a change of a slot that is about to be booked.
type transition struct {
	*slot
	undo bool
	// inferred says that it is taken from an answer, not reported by the backend.
	inferred bool
}

// mistakeIn gives a mistake that still misleads, and prefers the driver's own to injected ones.
func (f *family) mistakeIn(in layers) (found *driverMistake) {
	if f == nil {
		return nil
	}
	for i := range f.mistakes {
		m := &f.mistakes[i]
		if m.layers&in == 0 || m.over != nil && m.over() {
			continue
		}
		if found == nil || found.injected && !m.injected {
			found = m
		}
	}
	return found
}

func (d *driverLedger) family(name string) *family {
	f := d.byName[name]
	if f == nil {
		f = &family{driver: d, name: name, creates: slot{layer: volumeLayer}}
		if name != "" {
			d.byName[name], d.families = f, append(d.families, f)
		}
	}
	return f
}

// disk finds or starts the record of an id. A name moves it to that name's family.
func (d *driverLedger) disk(id, name string) *disk {
	k := d.byID[id]
	if k == nil {
		k = &disk{id: id}
		k.slot = slot{layer: volumeLayer, disk: k}
		d.byID[id], d.disks = k, append(d.disks, k)
	} else if name == "" || name == k.family.name {
		return k
	} else {
		k.family.disks = slices.DeleteFunc(k.family.disks, func(other *disk) bool { return other == k })
	}
	k.family = d.family(name)
	k.family.disks = append(k.family.disks, k)
	return k
}

func (k *disk) slotAt(layer layers, node, path string) *slot {
	if layer == volumeLayer {
		return &k.slot
	}
	for _, s := range k.slots {
		if s.layer == layer && s.node == node && s.path == path {
			return s
		}
	}
	k.slots = append(k.slots, &slot{layer: layer, disk: k, node: node, path: path})
	return k.slots[len(k.slots)-1]
}

// gone reports whether the disk is known to have been deleted.
func (k *disk) gone() bool { return k.made == 0 && k.deleted > 0 }

// find gives the disk's first matching attachment or mount, or nil.
func (k *disk) find(in layers, match func(*slot) bool) *slot {
	for _, s := range k.slots {
		if s.layer&in != 0 && match(s) {
			return s
		}
	}
	return nil
}

// standing reports whether the slot is there, and was not left over when its node went down.
func (s *slot) standing() bool { return s.made > s.outside }

// lostOutside reports whether an attachment went with its machine, or by the scenario's hand, while
// its VolumeAttachment says attached.
func (s *slot) lostOutside() bool {
	a := s.attachment
	return a != nil && a.deleted == 0 && a.Status.Attached && s.made == 0 && s.changed > 0 && s.outside >= max(s.changed, a.created)
}

// held reports whether the slot is there, and no answer has told Kubernetes otherwise.
func (s *slot) held() bool {
	return s.standing() && (s.lastOK == nil || !s.lastOK.undo || s.askedSince(s.lastOK.sent, false) != nil)
}

// String says what is so while the slot is there, as in "volume 1 is attached to node-1".
func (s *slot) String() string {
	switch s.layer {
	case attachLayer:
		return "volume " + s.disk.id + " is attached to " + s.node
	case stageLayer:
		return "volume " + s.disk.id + " is staged on " + s.node
	case targetLayer:
		return "volume " + s.disk.id + " is published on " + s.node
	}
	return s.disk.String() + " exists"
}

// key is the object of a finding about the slot.
func (s *slot) key() string { return s.disk.family.driver.name + "/" + s.disk.id + "@" + s.node }

// byScenario tells what the scenario did to a backend from what a driver did. The scenario
// records its effects on a note, except for the nameless disk of a static volume.
func byScenario(step *trace.Step, effect trace.Effect) bool {
	return step.Kind == trace.Note || (finishes(effect.Op) || effect.Op == trace.SnapshotCut) && effect.Name == ""
}

func (l *ledger) bookEffect(effect trace.Effect) {
	d := l.driverNamed(effect.Driver)
	if d != nil && (effect.Op == trace.Expanded || effect.Op == trace.NodeExpanded) {
		l.bookExpansion(d.disk(effect.Volume, ""), effect)
	}
	if d != nil && effect.Op == trace.Written {
		k := d.disk(effect.Volume, "")
		k.writes = append(k.writes, overwrite{l.now.N, effect.Content})
	}
	kind, known := effectKinds[effect.Op]
	if d == nil || !known || d.blurred && kind.layer != volumeLayer {
		return
	}
	path := effect.Path
	if kind.layer == attachLayer {
		path = ""
	}
	owner, id := d.subjectOf(effect)
	k := owner.disk(id, effect.Name)
	if kind == (direction{volumeLayer, false}) {
		k.describe(effect, l.now.N)
	}
	s := k.slotAt(kind.layer, d.nodeOf(effect.Node), path)
	switch {
	case finishes(effect.Op) && k.made > 0:
		// It was being created.
	case byScenario(l.now, effect):
		s.outside = l.now.N
		l.set(s, kind.undo)
	default:
		l.move(transition{slot: s, undo: kind.undo})
	}
	if finishes(effect.Op) {
		k.ready = l.now.N
	}
}

func (l *ledger) move(t transition) {
	for _, l.running = range l.checks {
		if l.running.effect != nil {
			l.running.effect(l, t)
		}
	}
	l.set(t.slot, t.undo)
}

func (l *ledger) set(s *slot, undo bool) {
	s.made, s.changed = l.now.N, l.now.N
	if !undo {
		return
	}
	s.made = 0
	if k := s.disk; s.layer == volumeLayer {
		k.ready, k.deleted = 0, l.now.N
		// A backend need not spell out that a deleted volume is attached nowhere.
		for _, other := range k.slots {
			if other.layer == attachLayer && other.made > 0 {
				other.made, other.changed, other.outside = 0, l.now.N, max(other.outside, k.outside)
			}
		}
	}
}

// bookPowerOff voids what Kubernetes was told about a machine's mounts, and about its
// attachments too if it is destroyed.
func (l *ledger) bookPowerOff(node string, destroyed bool) {
	lost := mountLayers
	if destroyed {
		lost |= attachLayer
		l.node(node).troubled, l.node(node).destroyed = l.now.N, l.now.N
	}
	for _, d := range l.drivers {
		for _, k := range d.disks {
			for _, s := range k.slots {
				if s.node != node || s.layer&lost == 0 {
					continue
				}
				s.outside = l.now.N
				if s.layer != attachLayer {
					s.lastOK = nil
				}
				// A driver that reports through its Host has none in LoseNode, and so says nothing of the loss.
				unreported := s.layer == attachLayer && s.made > 0 && len(l.now.Effects) == 0
				if d.reports&s.layer == 0 || unreported {
					l.set(s, true)
				}
			}
		}
	}
}

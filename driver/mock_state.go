package driver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/sim/trace"
)

// This file has the backend's records and every change to them, each with its effect.
// All of it needs the backend's mutex.

type mockVolume struct {
	Volume
	parameters, mutable map[string]string
	source              mockSource
	// usableBytes is the size of the file system, which lags behind the disk's until NodeExpandVolume.
	usableBytes int64
}

type mockAttachment struct {
	Attachment
	access mockAccess
}

type mockMount struct {
	Mount
	nodeID string
	access mockAccess
}

// mockChange changes the backend, and says what it did.
type mockChange func() []trace.Effect

// idFor gives the id that the named volume has, or would get. No id is issued twice: if the hash of the name has been
// used, by a deleted volume of that name or by a collision, a counter in the hash goes up.
func (m *Mock) idFor(name string) string {
	id := m.idsByName[name]
	if id != "" {
		return id
	}
	for count := 0; id == "" || m.usedIDs[id]; count++ {
		if m.config.FirstVolumeID > 0 {
			id = strconv.Itoa(m.config.FirstVolumeID + count)
		} else {
			sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", name, count))
			id = fmt.Sprintf("vol-%x", sum[:3])
		}
	}
	return id
}

// usable finds a volume whose creation has finished.
func (m *Mock) usable(id string) (*mockVolume, error) {
	if volume := m.volumes[id]; volume != nil && !volume.Creating {
		return volume, nil
	}
	return nil, status.Errorf(codes.NotFound, "volume %s does not exist", id)
}

func (m *Mock) describe(volume *mockVolume) *csi.Volume {
	described := &csi.Volume{VolumeId: volume.ID, CapacityBytes: volume.Bytes, ContentSource: volume.source.describe()}
	if volume.Zone != "" && m.config.hasTopology() {
		described.AccessibleTopology = []*csi.Topology{m.config.topology(volume.Zone)}
	}
	return described
}

func (m *Mock) nodeNames() []string { return slices.Sorted(maps.Keys(m.nodes)) }

func (m *Mock) nodesWithID(id string) []string {
	var nodes []string
	for node := range m.nodes {
		if m.config.nodeID(node) == id {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (m *Mock) isAccessibleFrom(node string, volume *mockVolume) bool {
	return volume.Zone == "" || volume.Zone == m.config.zone(node)
}

// attachedTo lists the ids of the nodes that have the volume.
func (m *Mock) attachedTo(id string) []string {
	var nodes []string
	for _, attachment := range m.attachments {
		if attachment.Volume == id {
			nodes = append(nodes, attachment.NodeID)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// store adds a volume, or replaces the record of one that was being created.
func (m *Mock) store(volume *mockVolume) []trace.Effect {
	m.volumes[volume.ID], volume.usableBytes = volume, volume.Bytes
	m.usedIDs[volume.ID] = true
	if volume.Name != "" {
		m.idsByName[volume.Name] = volume.ID
	}
	op := trace.Created
	if volume.Creating {
		op = trace.Creating
	}
	return []trace.Effect{
		{Driver: m.config.name(), Op: op, Volume: volume.ID, Name: volume.Name, Bytes: volume.Bytes, Content: volume.Content},
	}
}

func (m *Mock) destroy(id string) []trace.Effect {
	delete(m.idsByName, m.volumes[id].Name)
	delete(m.volumes, id)
	return []trace.Effect{{Driver: m.config.name(), Op: trace.Deleted, Volume: id}}
}

func (m *Mock) attach(attachment mockAttachment) []trace.Effect {
	m.attachments = append(m.attachments, attachment)
	return []trace.Effect{{Driver: m.config.name(), Op: trace.Attached, Volume: attachment.Volume, Node: attachment.NodeID}}
}

func (m *Mock) detach(match func(mockAttachment) bool) []trace.Effect {
	var effects []trace.Effect
	for _, attachment := range m.attachments {
		if match(attachment) {
			effects = append(effects, trace.Effect{
				Driver: m.config.name(), Op: trace.Detached, Volume: attachment.Volume, Node: attachment.NodeID,
			})
		}
	}
	m.attachments = slices.DeleteFunc(m.attachments, match)
	return effects
}

func (m *Mock) mount(mount mockMount) []trace.Effect {
	m.mounts = append(m.mounts, mount)
	op := trace.Published
	if mount.Staging {
		op = trace.Staged
	}
	return []trace.Effect{{Driver: m.config.name(), Op: op, Volume: mount.Volume, Node: mount.nodeID, Path: mount.Path}}
}

// unmount removes the newest mount first, so that target paths go before their staging path.
func (m *Mock) unmount(match func(mockMount) bool) []trace.Effect {
	var effects []trace.Effect
	for _, mount := range slices.Backward(m.mounts) {
		if !match(mount) {
			continue
		}
		op := trace.Unpublished
		if mount.Staging {
			op = trace.Unstaged
		}
		effects = append(effects, trace.Effect{
			Driver: m.config.name(), Op: op, Volume: mount.Volume, Node: mount.nodeID, Path: mount.Path,
		})
	}
	m.mounts = slices.DeleteFunc(m.mounts, match)
	return effects
}

package hosting

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

// backend compares the successive states that Driver.Backend returns, and turns the differences into effects.
type backend struct {
	driver string
	state  func() driver.State
	// resources has, for each volume, snapshot, attachment and mount in the backend, the effect that would make it.
	resources []trace.Effect
	// byID indexes resources by their identity.
	byID map[trace.Effect]trace.Effect
	// volumeName and snapshotName are the names in the latest CreateVolume and CreateSnapshot. They are used if the
	// backend does not keep names.
	volumeName, snapshotName atomic.Pointer[string]
}

func (b *backend) noteName(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (any, error) {
	switch create := request.(type) {
	case *csi.CreateVolumeRequest:
		b.volumeName.Store(new(create.GetName()))
	case *csi.CreateSnapshotRequest:
		b.snapshotName.Store(new(create.GetName()))
	}
	return handler(ctx, request)
}

// lifecycle lists the operations in the order of a volume's lifecycle, each with its inverse.
var lifecycle = []struct{ do, undo trace.Op }{
	{trace.Creating, trace.Deleted}, {trace.Created, trace.Deleted}, {trace.Attached, trace.Detached},
	{trace.Staged, trace.Unstaged}, {trace.Published, trace.Unpublished},
	{trace.SnapshotCut, trace.SnapshotDeleted}, {trace.SnapshotReady, trace.SnapshotDeleted},
}

func lifecycleIndex(op trace.Op) int {
	return slices.IndexFunc(lifecycle, func(entry struct{ do, undo trace.Op }) bool { return entry.do == op })
}

// identity is the part of a resource that stays the same when it becomes ready, is expanded or is written to.
func identity(resource trace.Effect) trace.Effect {
	if resource.Snapshot != "" {
		// A backend may forget the source once that is deleted.
		resource.Volume = ""
	}
	resource.Op, resource.Name, resource.Bytes, resource.Content = lifecycle[lifecycleIndex(resource.Op)].undo, "", 0, ""
	return resource
}

func byIdentity(resources []trace.Effect) map[trace.Effect]trace.Effect {
	found := make(map[trace.Effect]trace.Effect, len(resources))
	for _, resource := range slices.Backward(resources) {
		found[identity(resource)] = resource
	}
	return found
}

func (b *backend) changes() (effects []trace.Effect) {
	now := b.list()
	if slices.Equal(now, b.resources) {
		return nil
	}
	byID := byIdentity(now)
	for _, was := range slices.Backward(b.resources) {
		if _, stays := byID[identity(was)]; !stays {
			gone := identity(was)
			gone.Volume = was.Volume
			effects = append(effects, gone)
		}
	}
	for _, is := range now {
		was, known := b.byID[identity(is)]
		if !known && is.Op == trace.SnapshotReady {
			cut := is
			cut.Op = trace.SnapshotCut
			effects = append(effects, cut)
		}
		if was.Op != is.Op {
			effects = append(effects, is)
		} else if is.Op == trace.Created {
			if is.Bytes != was.Bytes {
				effects = append(effects, trace.Effect{
					Driver: b.driver, Op: trace.Expanded, Volume: is.Volume, Bytes: is.Bytes,
				})
			}
			if is.Content != was.Content {
				effects = append(effects, trace.Effect{
					Driver: b.driver, Op: trace.Written, Volume: is.Volume, Content: is.Content,
				})
			}
		}
	}
	b.resources, b.byID = now, byID
	return effects
}

func (b *backend) list() (resources []trace.Effect) {
	state := b.state()
	for _, volume := range state.Volumes {
		resource := trace.Effect{
			Driver: b.driver, Op: trace.Created, Volume: volume.ID, Bytes: volume.Bytes, Content: volume.Content,
		}
		resource.Name = b.nameOf(resource, volume.Name, b.volumeName.Load())
		if volume.Creating {
			resource.Op = trace.Creating
		}
		resources = append(resources, resource)
	}
	for _, attachment := range state.Attachments {
		resources = append(resources, trace.Effect{
			Driver: b.driver, Op: trace.Attached, Volume: attachment.Volume, Node: attachment.NodeID,
		})
	}
	for _, mount := range state.Mounts {
		resource := trace.Effect{
			Driver: b.driver, Op: trace.Published, Volume: mount.Volume, Node: mount.Node, Path: mount.Path,
		}
		if mount.Staging {
			resource.Op = trace.Staged
		}
		resources = append(resources, resource)
	}
	for _, snapshot := range state.Snapshots {
		resource := trace.Effect{
			Driver: b.driver, Op: trace.SnapshotReady, Snapshot: snapshot.ID, Volume: snapshot.Volume,
			Bytes: snapshot.Bytes, Content: snapshot.Content,
		}
		resource.Name = b.nameOf(resource, snapshot.Name, b.snapshotName.Load())
		if snapshot.Pending {
			resource.Op = trace.SnapshotCut
		}
		resources = append(resources, resource)
	}
	// A fake cloud usually lists its resources in map order.
	slices.SortFunc(resources, func(x, y trace.Effect) int {
		return cmp.Or(lifecycleIndex(x.Op)-lifecycleIndex(y.Op), cmp.Compare(x.Snapshot, y.Snapshot),
			cmp.Compare(x.Volume, y.Volume), cmp.Compare(x.Node, y.Node), cmp.Compare(x.Path, y.Path))
	})
	return resources
}

// nameOf keeps the name that a resource had when it was first seen. One that was there before any request has no name.
func (b *backend) nameOf(resource trace.Effect, own string, requested *string) string {
	if byID, known := b.byID[identity(resource)]; known {
		return byID.Name
	} else if requested != nil {
		return cmp.Or(own, *requested)
	}
	return ""
}

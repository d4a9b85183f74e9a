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

// backend turns the states that a driver reports into effects.
type backend struct {
	driver string
	state  func() driver.State
	// holds has, for each thing in the backend, the effect that made it.
	holds []trace.Effect
	// held is holds by identity.
	held map[trace.Effect]trace.Effect
	// creating and cutting are the names in the latest CreateVolume and CreateSnapshot, for a backend that does not know names.
	creating, cutting atomic.Pointer[string]
}

func (b *backend) noteName(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	switch create := request.(type) {
	case *csi.CreateVolumeRequest:
		b.creating.Store(new(create.GetName()))
	case *csi.CreateSnapshotRequest:
		b.cutting.Store(new(create.GetName()))
	}
	return handler(ctx, request)
}

// layers lists the operations in the order in which things are built up, each with its inverse.
var layers = []struct{ do, undo trace.Op }{
	{trace.Creating, trace.Deleted}, {trace.Created, trace.Deleted}, {trace.Attached, trace.Detached},
	{trace.Staged, trace.Unstaged}, {trace.Published, trace.Unpublished},
	{trace.SnapshotCut, trace.SnapshotDeleted}, {trace.SnapshotReady, trace.SnapshotDeleted},
}

func layerOf(op trace.Op) int {
	return slices.IndexFunc(layers, func(layer struct{ do, undo trace.Op }) bool { return layer.do == op })
}

// identity is what stays the same while a thing ripens, grows or is written to.
func identity(thing trace.Effect) trace.Effect {
	if thing.Snapshot != "" {
		// A backend may forget the source once that is deleted.
		thing.Volume = ""
	}
	thing.Op, thing.Name, thing.Bytes, thing.Content = layers[layerOf(thing.Op)].undo, "", 0, ""
	return thing
}

func byIdentity(things []trace.Effect) map[trace.Effect]trace.Effect {
	found := make(map[trace.Effect]trace.Effect, len(things))
	for _, thing := range slices.Backward(things) {
		found[identity(thing)] = thing
	}
	return found
}

func (b *backend) changes() (effects []trace.Effect) {
	now := b.list()
	if slices.Equal(now, b.holds) {
		return nil
	}
	held := byIdentity(now)
	for _, was := range slices.Backward(b.holds) {
		if _, stays := held[identity(was)]; !stays {
			gone := identity(was)
			gone.Volume = was.Volume
			effects = append(effects, gone)
		}
	}
	for _, is := range now {
		was, known := b.held[identity(is)]
		if !known && is.Op == trace.SnapshotReady {
			cut := is
			cut.Op = trace.SnapshotCut
			effects = append(effects, cut)
		}
		if was.Op != is.Op {
			effects = append(effects, is)
		} else if is.Op == trace.Created {
			if is.Bytes != was.Bytes {
				effects = append(effects, trace.Effect{Driver: b.driver, Op: trace.Expanded, Volume: is.Volume, Bytes: is.Bytes})
			}
			if is.Content != was.Content {
				effects = append(effects, trace.Effect{Driver: b.driver, Op: trace.Written, Volume: is.Volume, Content: is.Content})
			}
		}
	}
	b.holds, b.held = now, held
	return effects
}

func (b *backend) list() (things []trace.Effect) {
	state := b.state()
	for _, volume := range state.Volumes {
		thing := trace.Effect{Driver: b.driver, Op: trace.Created, Volume: volume.ID, Bytes: volume.Bytes, Content: volume.Content}
		thing.Name = b.nameOf(thing, volume.Name, b.creating.Load())
		if volume.Creating {
			thing.Op = trace.Creating
		}
		things = append(things, thing)
	}
	for _, attachment := range state.Attachments {
		things = append(things, trace.Effect{Driver: b.driver, Op: trace.Attached, Volume: attachment.Volume, Node: attachment.NodeID})
	}
	for _, mount := range state.Mounts {
		thing := trace.Effect{Driver: b.driver, Op: trace.Published, Volume: mount.Volume, Node: mount.Node, Path: mount.Path}
		if mount.Staging {
			thing.Op = trace.Staged
		}
		things = append(things, thing)
	}
	for _, snapshot := range state.Snapshots {
		thing := trace.Effect{
			Driver: b.driver, Op: trace.SnapshotReady, Snapshot: snapshot.ID, Volume: snapshot.Volume, Bytes: snapshot.Bytes, Content: snapshot.Content,
		}
		thing.Name = b.nameOf(thing, snapshot.Name, b.cutting.Load())
		if snapshot.Pending {
			thing.Op = trace.SnapshotCut
		}
		things = append(things, thing)
	}
	// A fake cloud keeps maps.
	slices.SortFunc(things, func(x, y trace.Effect) int {
		return cmp.Or(layerOf(x.Op)-layerOf(y.Op), cmp.Compare(x.Snapshot, y.Snapshot),
			cmp.Compare(x.Volume, y.Volume), cmp.Compare(x.Node, y.Node), cmp.Compare(x.Path, y.Path))
	})
	return things
}

// nameOf keeps the name that a thing had when it was first seen. One that is there before any request has none.
func (b *backend) nameOf(thing trace.Effect, own string, requested *string) string {
	if held, known := b.held[identity(thing)]; known {
		return held.Name
	} else if requested != nil {
		return cmp.Or(own, *requested)
	}
	return ""
}

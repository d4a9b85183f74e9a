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
	// creating is the name in the latest CreateVolume, for a backend that does not know names.
	creating atomic.Pointer[string]
}

func (b *backend) noteName(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if create, ok := request.(*csi.CreateVolumeRequest); ok {
		b.creating.Store(new(create.GetName()))
	}
	return handler(ctx, request)
}

// layers lists the operations in the order in which things are built up, each with its inverse.
var layers = []struct{ do, undo trace.Op }{
	{trace.Creating, trace.Deleted}, {trace.Created, trace.Deleted}, {trace.Attached, trace.Detached},
	{trace.Staged, trace.Unstaged}, {trace.Published, trace.Unpublished},
}

func layerOf(op trace.Op) int {
	return slices.IndexFunc(layers, func(layer struct{ do, undo trace.Op }) bool { return layer.do == op })
}

func (b *backend) changes() (effects []trace.Effect) {
	now := b.list()
	for _, was := range slices.Backward(b.holds) {
		ready := was
		if was.Op == trace.Creating {
			ready.Op = trace.Created
		}
		if !slices.Contains(now, was) && !slices.Contains(now, ready) {
			was.Op, was.Name = layers[layerOf(was.Op)].undo, ""
			effects = append(effects, was)
		}
	}
	for _, is := range now {
		if !slices.Contains(b.holds, is) {
			effects = append(effects, is)
		}
	}
	b.holds = now
	return effects
}

func (b *backend) list() (things []trace.Effect) {
	state := b.state()
	for _, volume := range state.Volumes {
		thing := trace.Effect{Driver: b.driver, Op: trace.Created, Volume: volume.ID, Name: b.nameOf(volume)}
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
	// A fake cloud keeps maps.
	slices.SortFunc(things, func(x, y trace.Effect) int {
		return cmp.Or(layerOf(x.Op)-layerOf(y.Op), cmp.Compare(x.Volume, y.Volume), cmp.Compare(x.Node, y.Node), cmp.Compare(x.Path, y.Path))
	})
	return things
}

func (b *backend) nameOf(volume driver.Volume) string {
	for _, held := range b.holds {
		if held.Volume == volume.ID && layerOf(held.Op) <= layerOf(trace.Created) {
			return held.Name
		}
	}
	if name := b.creating.Load(); name != nil {
		return cmp.Or(volume.Name, *name)
	}
	return ""
}

package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// layer is a kind of thing that a call makes, in the order of cleaning up.
type layer int

const (
	published layer = iota
	staged
	attached
	// asked is a CreateVolume that has given no id. Repeating it is the only way to learn one.
	asked
	// askedCut is the same for CreateSnapshot.
	askedCut
	cut
	created
)

var undoMethods = [...]string{
	published: csi.Node_NodeUnpublishVolume_FullMethodName,
	staged:    csi.Node_NodeUnstageVolume_FullMethodName,
	attached:  csi.Controller_ControllerUnpublishVolume_FullMethodName,
	asked:     csi.Controller_CreateVolume_FullMethodName,
	askedCut:  csi.Controller_CreateSnapshot_FullMethodName,
	cut:       csi.Controller_DeleteSnapshot_FullMethodName,
	created:   csi.Controller_DeleteVolume_FullMethodName,
}

// key names a thing in the driver. The id is a volume's, or in the layer cut a snapshot's. Place is a path, a node id, or the name that was asked for.
type key struct {
	layer     layer
	id, place string
}

type entry struct {
	key
	name string
	// source is a snapshot's volume, or the volume or snapshot that a volume is a copy of.
	source string
	undo   proto.Message
	// doubtful means that the driver said it had failed. It is undone all the same, but need not be there.
	doubtful bool
	// problem is why it could not be undone.
	problem string
	// inProgress means that the problem is one that the driver said would pass.
	inProgress bool
}

// inventory holds what may exist in the driver because of a run.
type inventory struct {
	entries []*entry
	// deleted has the ids of the volumes and snapshots that the run has deleted.
	deleted map[string]bool
}

func (v *inventory) find(k key) *entry {
	if at := slices.IndexFunc(v.entries, func(e *entry) bool { return e.key == k }); at >= 0 {
		return v.entries[at]
	}
	return nil
}

func (v *inventory) drop(k key) {
	v.entries = slices.DeleteFunc(v.entries, func(e *entry) bool { return e.key == k })
}

// openCodes leave the outcome of a call open, by the rule that the sidecars use.
var openCodes = []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Aborted}

func open(err error) bool { return slices.Contains(openCodes, status.Code(err)) }

// meaning gives the thing that a request is about and, if the request makes it, the one that undoes it.
func meaning(request proto.Message) (k key, undo proto.Message, ok bool) {
	switch r := request.(type) {
	case *csi.CreateVolumeRequest:
		return key{asked, "", r.Name}, r, true
	case *csi.CreateSnapshotRequest:
		return key{askedCut, r.SourceVolumeId, r.Name}, r, true
	case *csi.DeleteSnapshotRequest:
		return key{cut, r.SnapshotId, ""}, nil, true
	case *csi.ControllerPublishVolumeRequest:
		return key{attached, r.VolumeId, r.NodeId}, &csi.ControllerUnpublishVolumeRequest{VolumeId: r.VolumeId, NodeId: r.NodeId, Secrets: r.Secrets}, true
	case *csi.NodeStageVolumeRequest:
		return key{staged, r.VolumeId, r.StagingTargetPath}, &csi.NodeUnstageVolumeRequest{VolumeId: r.VolumeId, StagingTargetPath: r.StagingTargetPath}, true
	case *csi.NodePublishVolumeRequest:
		return key{published, r.VolumeId, r.TargetPath}, &csi.NodeUnpublishVolumeRequest{VolumeId: r.VolumeId, TargetPath: r.TargetPath}, true
	case *csi.DeleteVolumeRequest:
		return key{created, r.VolumeId, ""}, nil, true
	case *csi.ControllerUnpublishVolumeRequest:
		return key{attached, r.VolumeId, r.NodeId}, nil, true
	case *csi.NodeUnstageVolumeRequest:
		return key{staged, r.VolumeId, r.StagingTargetPath}, nil, true
	case *csi.NodeUnpublishVolumeRequest:
		return key{published, r.VolumeId, r.TargetPath}, nil, true
	}
	return key{}, nil, false
}

// enter books a request before it is sent. Settle books the answer, and gives the volume or snapshot if it is a new one.
func (r *Run) enter(request proto.Message) (settle func(response proto.Message, err error) *entry) {
	k, undo, ok := meaning(request)
	if !ok || undo == nil {
		return func(_ proto.Message, err error) *entry {
			if ok && err == nil {
				r.drop(k)
				r.deleted[k.id] = r.deleted[k.id] || k.layer == cut || k.layer == created
			}
			return nil
		}
	}
	e := r.find(k)
	if e == nil {
		e = &entry{key: k, doubtful: true}
		r.entries = append(r.entries, e)
	}
	wasDoubtful := e.doubtful
	e.undo, e.doubtful = undo, false
	return func(response proto.Message, err error) *entry {
		e.doubtful = wasDoubtful && err != nil && !open(err)
		made := madeBy(request, response)
		if err != nil || made == nil || made.id == "" {
			return nil
		}
		table := r.tableOf(made.layer)
		r.drop(k)
		if slices.Contains(table.foreign, made.id) || r.find(made.key) != nil {
			return nil
		}
		r.addAlias(table, made.id, made.name)
		delete(r.deleted, made.id)
		r.entries = append(r.entries, made)
		return made
	}
}

// madeBy gives the volume or snapshot that an answer names.
func madeBy(request, response proto.Message) *entry {
	switch r := request.(type) {
	case *csi.CreateVolumeRequest:
		id := response.(*csi.CreateVolumeResponse).GetVolume().GetVolumeId()
		return &entry{key: key{created, id, ""}, name: r.Name, source: sourceOf(r), undo: &csi.DeleteVolumeRequest{VolumeId: id, Secrets: r.Secrets}}
	case *csi.CreateSnapshotRequest:
		id := response.(*csi.CreateSnapshotResponse).GetSnapshot().GetSnapshotId()
		return &entry{key: key{cut, id, ""}, name: r.Name, source: r.SourceVolumeId, undo: &csi.DeleteSnapshotRequest{SnapshotId: id, Secrets: r.Secrets}}
	}
	return nil
}

// sourceOf gives the id of the volume or snapshot that a request copies, if it does.
func sourceOf(request *csi.CreateVolumeRequest) string {
	source := request.GetVolumeContentSource()
	return cmp.Or(source.GetVolume().GetVolumeId(), source.GetSnapshot().GetSnapshotId())
}

func (r *Run) tableOf(made layer) *idTable {
	if made == cut {
		return r.snapshots
	}
	return r.volumes
}

// restsOn reports whether an entry is a mount, an attachment or a snapshot of the other's volume.
func (e *entry) restsOn(under *entry) bool {
	switch {
	case e.layer >= under.layer || under.layer > attached && under.layer != created:
		return false
	case e.layer == cut:
		return e.source == under.id
	}
	return e.id == under.id
}

// mostLeft keeps a search from filling the backend of a driver that cannot clean up.
const mostLeft = 10

// ErrInProgress is in the error of a clean-up that failed only because the driver was still at work when time ran out.
var ErrInProgress = errors.New("the driver was still at work when the time for cleaning up (--call-timeout) ran out")

// cleanUp undoes whatever the run has left, from the top down. It is called outside the world.
func (r *Run) cleanUp() error {
	if r.answered != nil {
		<-r.answered
	}
	for layer := range created + 1 {
		r.undoLayer(layer)
	}
	// Some backends keep a snapshot or a volume for as long as a copy that was made from it.
	for before := -1; before != len(r.entries) && len(r.entries) > 0; {
		before = len(r.entries)
		r.undoLayer(cut)
		r.undoLayer(created)
	}
	r.c.mutex.Lock()
	left := r.left()
	r.c.unclean = slices.DeleteFunc(r.c.unclean, func(other *Run) bool { return other == r && len(left) == 0 })
	r.c.mutex.Unlock()
	// A driver that has gone is not to be blamed twice.
	if len(left) == 0 || r.c.Trouble() != nil {
		return nil
	}
	if count := len(r.c.Left()); count >= mostLeft {
		r.c.halt(fmt.Errorf("%d things could not be cleaned up in the driver at %s, so no more are made", count, r.c.Address))
	}
	if !slices.ContainsFunc(r.entries, func(e *entry) bool { return e.problem != "" && !e.inProgress }) {
		return fmt.Errorf("%w, so the run left %s", ErrInProgress, strings.Join(left, "; and "))
	}
	return errors.New("the run left " + strings.Join(left, "; and "))
}

func (r *Run) undoLayer(layer layer) {
	for _, e := range slices.Clone(r.entries) {
		// What lies under something that will not go is not pulled away.
		if e.layer == layer && !slices.ContainsFunc(r.entries, func(over *entry) bool { return over.restsOn(e) }) {
			r.undo(e)
		}
	}
}

// sendUndo repeats the call that undoes an entry for as long as that may help.
func (r *Run) sendUndo(e *entry) (err error) {
	method := undoMethods[e.layer]
	// silent means that the driver did not answer in time, and gone that it does not listen.
	var silent, gone bool
	try := func() (over bool) {
		start := time.Now()
		_, err = r.call(method, e.undo, r.c.limit)
		code := status.Code(err)
		silent = time.Since(start) >= r.c.limit
		gone = code == codes.Unavailable && r.c.gone()
		return err == nil || code == codes.NotFound || silent || !open(err) && (e.doubtful || r.explains(e.undo, code))
	}
	over := try()
	// A few quick tries get past a flaky call, and a few more find a driver that is restarting.
	for tries := 1; !over && (tries < 3 || gone && tries < 6); tries++ {
		time.Sleep(25 * time.Millisecond << tries)
		over = try()
	}
	if !over && !gone {
		// An interruption does not end the clean-up.
		r.c.waitOut(context.Background(), method, outcome{code: status.Code(err)}, func() bool { return try() || gone })
	}
	return err
}

func (r *Run) undo(e *entry) {
	err := r.sendUndo(e)
	r.c.mutex.Lock()
	defer r.c.mutex.Unlock()
	gone := status.Code(err) == codes.NotFound || e.doubtful
	if e.layer == asked || e.layer == askedCut {
		switch status.Code(err) {
		case codes.AlreadyExists:
			// The name is the run's own, so the thing is too. Only an earlier answer can have given its id.
			gone = slices.ContainsFunc(r.entries, func(other *entry) bool { return other.name == e.place })
		case codes.InvalidArgument, codes.OutOfRange, codes.ResourceExhausted:
			// A driver that had made the thing would have to answer with it.
			gone = true
		default:
		}
	}
	e.inProgress = open(err)
	switch answer := status.Convert(err); {
	case err == nil:
		e.problem = path.Base(undoMethods[e.layer]) + " gave no id"
	case gone:
		r.drop(e.key)
	default:
		e.problem = fmt.Sprintf("%s: %s: %s", path.Base(undoMethods[e.layer]), answer.Code(), r.credentials.Answer(answer.Message()))
	}
}

func (r *Run) left() (lines []string) {
	for _, e := range slices.SortedStableFunc(slices.Values(r.entries), func(a, b *entry) int { return int(a.layer - b.layer) }) {
		line := map[layer]string{
			published: fmt.Sprintf("volume %q published at %s", e.id, e.place),
			staged:    fmt.Sprintf("volume %q staged at %s", e.id, e.place),
			attached:  fmt.Sprintf("volume %q attached to node %q", e.id, e.place),
			asked:     "perhaps a volume named " + e.place,
			askedCut:  "perhaps a snapshot named " + e.place,
			cut:       fmt.Sprintf("snapshot %q, named %s", e.id, e.name),
			created:   fmt.Sprintf("volume %q, named %s", e.id, e.name),
		}[e.layer]
		if e.problem != "" {
			line += " (" + e.problem + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

package remote

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// readOnly lists the methods that are known to change nothing, and so may be about any volume. It is kept by hand, so
// that a method that is new in the CSI spec is refused until somebody has looked at it.
var readOnly = []string{
	"GetPluginInfo", "GetPluginCapabilities", "Probe",
	"ControllerGetCapabilities", "ControllerGetVolume", "GetCapacity", "GetSnapshot", "ListSnapshots", "ListVolumes",
	"ValidateVolumeCapabilities", "NodeGetCapabilities", "NodeGetInfo", "NodeGetVolumeStats",
}

// admit gives an error for a call that must not reach the driver, and otherwise nil. It needs the mutex.
func (r *Run) admit(method string, request proto.Message) error {
	method = path.Base(method)
	if slices.Contains(readOnly, method) {
		return nil
	}
	switch request := request.(type) {
	case *csi.CreateVolumeRequest:
		// Many backends make a copy depend on its source, so even that is a change.
		source := request.GetVolumeContentSource()
		if source.GetVolume() != nil {
			return r.admitUse(method, r.volumes, source.GetVolume().GetVolumeId())
		}
		if source.GetSnapshot() != nil {
			return r.admitUse(method, r.snapshots, source.GetSnapshot().GetSnapshotId())
		}
		return nil
	case *csi.CreateSnapshotRequest:
		return r.admitUse(method, r.volumes, request.GetSourceVolumeId())
	case *csi.DeleteVolumeRequest:
		return r.admitDeletion(method, r.volumes, request.GetVolumeId())
	case *csi.DeleteSnapshotRequest:
		return r.admitDeletion(method, r.snapshots, request.GetSnapshotId())
	case *csi.NodePublishVolumeRequest, *csi.NodeUnpublishVolumeRequest:
		mount := request.(mountRequest)
		if isInline(mount) {
			r.volumes.pair(mount.GetVolumeId(), inlineID(r.prefix+mount.GetVolumeId()))
		}
		return r.admitUse(method, r.volumes, mount.GetVolumeId())
	case *csi.ControllerPublishVolumeRequest, *csi.ControllerUnpublishVolumeRequest,
		*csi.NodeStageVolumeRequest, *csi.NodeUnstageVolumeRequest,
		*csi.ControllerExpandVolumeRequest, *csi.NodeExpandVolumeRequest, *csi.ControllerModifyVolumeRequest:
		return r.admitUse(method, r.volumes, request.(volumeRequest).GetVolumeId())
	}
	return r.refuse("csisim does not send %s to a driver on a socket, since it cannot tell what that would change", method)
}

type volumeRequest interface{ GetVolumeId() string }

type mountRequest interface {
	volumeRequest
	GetTargetPath() string
}

// errNoID follows from a driver's answer that had no id, and so is no mistake in the scenario.
var errNoID = status.Error(codes.InvalidArgument, "the id is empty")

func (r *Run) admitUse(method string, table *idTable, id string) error {
	switch {
	case id == "":
		return errNoID
	case table.ids[id] != "" || slices.Contains(r.c.Allowed, id):
		return nil
	}
	return r.refuse("csisim did not send %s: %s", method, NotMade(table.noun, id))
}

func (r *Run) admitDeletion(method string, table *idTable, id string) error {
	switch {
	case id == "":
		return errNoID
	case table.ids[id] != "":
		return nil
	}
	return r.refuse("csisim did not send %s: csisim deletes only %ss that this run made, and %q is not one", method,
		table.noun, id)
}

// NotMade says why a run may not use a volume or snapshot, and how to let it.
func NotMade(noun, id string) string {
	return fmt.Sprintf("this run did not make the real %s %q, which may be in use elsewhere; if it is there to be tested on, give --allow-volume %s",
		noun, id, id)
}

func (r *Run) refuse(format string, args ...any) error {
	refusal := fmt.Errorf(format, args...)
	if r.refusal == nil {
		r.refusal = refusal
	}
	return status.Error(codes.PermissionDenied, refusal.Error())
}

// Refusal describes the first call that csisim refused to send to the driver, and is nil if there was none.
func (r *Run) Refusal() error {
	r.c.mutex.Lock()
	defer r.c.mutex.Unlock()
	return r.refusal
}

// MadeVolume reports whether the run made the volume that the world knows by an id.
func (r *Run) MadeVolume(alias string) bool { return r.made(r.volumes, alias) }

// MadeSnapshot is MadeVolume for a snapshot.
func (r *Run) MadeSnapshot(alias string) bool { return r.made(r.snapshots, alias) }

func (r *Run) made(table *idTable, alias string) bool {
	r.c.mutex.Lock()
	defer r.c.mutex.Unlock()
	return table.ids[alias] != ""
}

var podVolumePath = regexp.MustCompile(`/pods/([^/]+)/volumes/kubernetes\.io~csi/([^/]+)/mount$`)

// isInline reports whether the kubelet made up a volume's id, from the pod's UID and the volume's name in the pod.
// Such a volume comes into being when it is published. The volume context says so only with podInfoOnMount.
func isInline(mount mountRequest) bool {
	parts := podVolumePath.FindStringSubmatch(mount.GetTargetPath())
	return parts != nil && mount.GetVolumeId() == inlineID(parts[1]+parts[2])
}

func inlineID(seed string) string { return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(seed))) }

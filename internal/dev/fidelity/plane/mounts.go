package plane

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// A mount is a text that starts with markerPrefix and names the volume. It is in the file markerFile of a mounted
// directory, which therefore cannot be removed, or in the mounted file itself for a block device. The kubelet's mounter
// in ../hollow/mounts.go reads these.
const (
	markerFile   = ".mounted"
	markerPrefix = "mounted "
)

// markMounts makes and removes the files that a real driver would, after each call that succeeds.
func markMounts(driverName string) grpc.UnaryServerInterceptor {
	marker := func(volume string) []byte { return []byte(markerPrefix + driverName + "^" + volume) }
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		response, err := handler(ctx, request)
		if err != nil {
			return nil, err
		}
		switch r := request.(type) {
		case *csi.NodeStageVolumeRequest:
			if r.GetVolumeCapability().GetBlock() == nil {
				err = writeMarker(filepath.Join(r.GetStagingTargetPath(), markerFile), marker(r.GetVolumeId()))
			}
		case *csi.NodePublishVolumeRequest:
			file := r.GetTargetPath()
			if r.GetVolumeCapability().GetBlock() == nil {
				file = filepath.Join(file, markerFile)
			}
			err = writeMarker(file, marker(r.GetVolumeId()))
		case *csi.NodeUnpublishVolumeRequest:
			err = os.RemoveAll(r.GetTargetPath())
		case *csi.NodeUnstageVolumeRequest:
			err = os.RemoveAll(filepath.Join(r.GetStagingTargetPath(), markerFile))
		}
		return response, err
	}
}

func writeMarker(file string, marker []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	return os.WriteFile(file, marker, 0o600)
}

// unmountAll leaves what a reboot does: each mount point is an empty directory or an empty file.
func unmountAll(root string) error {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if entry.Name() == markerFile {
			return os.Remove(path)
		}
		text, err := os.ReadFile(path)
		if err != nil || !bytes.HasPrefix(text, []byte(markerPrefix)) {
			return err
		}
		return os.Truncate(path, 0)
	})
	if errors.Is(err, fs.ErrNotExist) { // The kubelet had not yet made its root directory.
		return nil
	}
	return err
}

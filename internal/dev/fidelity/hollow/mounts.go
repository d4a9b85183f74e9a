//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/kubernetes/pkg/kubelet"
	"k8s.io/kubernetes/pkg/volume/util/volumepathhandler"
	"k8s.io/mount-utils"
)

// A mount is a text that starts with markerPrefix and names the volume. It is in the file markerFile of a mounted
// directory, or in the mounted file itself for a block device. plane/mounts.go writes these, and removes them at a reboot.
const (
	markerFile   = ".mounted"
	markerPrefix = "mounted "
)

// mountedAt returns the marker of what is mounted at a path, or "". The path must exist.
func mountedAt(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.IsDir() {
		path = filepath.Join(path, markerFile)
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if !bytes.HasPrefix(text, []byte(markerPrefix)) {
		return "", nil
	}
	return string(text), nil
}

// mounter sees the drivers' mounts. The kubelet's own, such as a Secret's tmpfs, stay plain directories.
type mounter struct {
	*mount.FakeMounter
	root string
}

func newMounter(root string) mounter { return mounter{&mount.FakeMounter{}, root} }

func (mounter) IsMountPoint(path string) (bool, error) {
	marker, err := mountedAt(path)
	return marker != "", err
}

func (m mounter) IsLikelyNotMountPoint(path string) (bool, error) {
	mounted, err := m.IsMountPoint(path)
	return !mounted, err
}

func (m mounter) List() (mounts []mount.MountPoint, err error) {
	err = filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() != markerFile && (entry.IsDir() || entry.Type().IsRegular()) {
			var marker string
			marker, err = mountedAt(path)
			if marker != "" {
				mounts = append(mounts, mount.MountPoint{Device: marker, Path: path})
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // It was removed during the walk.
			return nil
		}
		return err
	})
	return mounts, err
}

// GetMountRefs lists the other places where the same volume is mounted. The kubelet does not unstage while there are any.
func (m mounter) GetMountRefs(path string) (others []string, err error) {
	mounts, err := m.List()
	own := slices.IndexFunc(mounts, func(point mount.MountPoint) bool { return point.Path == path })
	if err != nil || own < 0 {
		return nil, err
	}
	for i, point := range mounts {
		if i != own && point.Device == mounts[own].Device {
			others = append(others, point.Path)
		}
	}
	return others, nil
}

// blockHandler keeps the real handler's symbolic links, and has markers in place of its bind mounts and loop devices.
type blockHandler struct {
	volumepathhandler.BlockVolumePathHandler
}

func (h blockHandler) MapDevice(device, folder, name string, bind bool) error {
	if !bind {
		return h.BlockVolumePathHandler.MapDevice(device, folder, name, false)
	}
	marker, err := mountedAt(device)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, name), []byte(marker), 0o600)
}

func (h blockHandler) UnmapDevice(folder, name string, bind bool) error {
	if !bind {
		return h.BlockVolumePathHandler.UnmapDevice(folder, name, false)
	}
	return os.RemoveAll(filepath.Join(folder, name))
}

func (blockHandler) GetDeviceBindMountRefs(_, folder string) (refs []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		marker, err := mountedAt(path)
		if err != nil {
			return nil, err
		}
		if marker != "" {
			refs = append(refs, path)
		}
	}
	return refs, nil
}

func (blockHandler) AttachFileDevice(path string) (string, error) { return path, nil }

func (blockHandler) DetachFileDevice(string) error { return nil }

// replaceBlockHandler sets a private field, because the kubelet has no option for it, and its own handler runs mount
// and losetup. The kubelet must not run if this fails.
func replaceBlockHandler(k *kubelet.Kubelet) error {
	value := reflect.ValueOf(k)
	for _, field := range []string{"volumeManager", "operationExecutor", "operationGenerator", "blkUtil"} {
		for value.Kind() == reflect.Interface || value.Kind() == reflect.Pointer {
			value = value.Elem()
		}
		value = value.FieldByName(field)
		if !value.IsValid() {
			return fmt.Errorf("cannot replace the handler of block volumes: this kubelet has no field %s", field)
		}
	}
	handler := blockHandler{volumepathhandler.NewBlockVolumePathHandler()}
	reflect.NewAt(value.Type(), value.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(handler))
	return nil
}

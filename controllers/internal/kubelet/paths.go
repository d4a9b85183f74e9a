package kubelet

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/volume/csi/csi_attacher.go: makeDeviceMountPath
//   - pkg/volume/csi/csi_mounter.go: GetPath, getTargetPath
//   - pkg/volume/csi/csi_block.go: GetStagingPath, getPublishPath, GetGlobalMapPath, GetPodDeviceMapPath
//
// Differs on purpose: the paths are only names. The model creates no directories.

// paths builds every path that the kubelet gives to a driver or shows in an Event.
type paths struct{ root string }

func (p paths) staging(s *volumeSpec) string {
	if s.block {
		return p.plugin("volumeDevices", "staging", s.specName)
	}
	return p.plugin(s.driver, digest(s.handle), "globalmount")
}

func (p paths) target(s *volumeSpec, pod types.UID) string {
	if s.block {
		return p.plugin("volumeDevices", "publish", s.specName, string(pod))
	}
	return filepath.Join(p.root, "pods", string(pod), "volumes", "kubernetes.io~csi", s.specName, "mount")
}

// globalMap and podMap are where the real kubelet links a published block device.
func (p paths) globalMap(s *volumeSpec) string { return p.plugin("volumeDevices", s.specName, "dev") }

func (p paths) podMap(pod types.UID) string {
	return filepath.Join(p.root, "pods", string(pod), "volumeDevices", "kubernetes.io~csi")
}

func (p paths) plugin(parts ...string) string {
	return filepath.Join(p.root, "plugins", csiPlugin, filepath.Join(parts...))
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ""))))
}

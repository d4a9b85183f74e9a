package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/volume/csi/csi_client.go: newCsiDriverClient, nodeGetCapabilities, asCSIAccessModeV1,
//     asSingleNodeMultiWriterCapableCSIAccessModeV1
//   - pkg/volume/csi/csi_mounter.go: SetUpAt, supportsVolumeLifecycleMode
//   - pkg/volume/csi/csi_util.go: getPodInfoAttrs, getCredentialsFromSecret
//
// Differs on purpose: a stage or a publish asks for the capabilities once. Upstream asks up to three times, and takes
// only some of those failures as final.

const csiTimeout = 2 * time.Minute

func (k *kubelet) nodeClient(driver string) (csi.NodeClient, error) {
	if registered := k.drivers[driver]; registered != nil {
		return registered.client, nil
	}
	return nil, fmt.Errorf("driver name %s not found in the list of registered CSI drivers", driver)
}

type capabilities map[csi.NodeServiceCapability_RPC_Type]bool

// nodeCapabilities asks the driver before every call that depends on the answer, because the real kubelet does not
// cache it.
func nodeCapabilities(ctx context.Context, client csi.NodeClient) (capabilities, error) {
	response, err := client.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	has := capabilities{}
	for _, capability := range response.GetCapabilities() {
		has[capability.GetRpc().GetType()] = true
	}
	return has, err
}

func (c capabilities) stages() bool { return c[csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME] }

func (c capabilities) accessMode(mode v1.PersistentVolumeAccessMode) csi.VolumeCapability_AccessMode_Mode {
	switch {
	case mode == v1.ReadOnlyMany:
		return csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	case mode == v1.ReadWriteMany:
		return csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	case !c[csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER]:
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	case mode == v1.ReadWriteOncePod:
		return csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	}
	return csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
}

func (m *mounter) volumeCapability(has capabilities) *csi.VolumeCapability {
	capability := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: has.accessMode(m.accessMode)}}
	if m.block {
		capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		return capability
	}
	filesystem := &csi.VolumeCapability_MountVolume{FsType: m.fsType, MountFlags: m.mountOptions}
	security := m.pod.Spec.SecurityContext
	if security != nil && security.FSGroup != nil && has[csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP] {
		filesystem.VolumeMountGroup = strconv.FormatInt(*security.FSGroup, 10)
	}
	capability.AccessType = &csi.VolumeCapability_Mount{Mount: filesystem}
	return capability
}

// volumeContext gives the volume context for NodePublishVolume, which is the only call that is told about the pod.
func (m *mounter) volumeContext() map[string]string {
	if driver := m.csiDriver(m.driver); driver == nil || !ptr.Deref(driver.Spec.PodInfoOnMount, false) {
		return m.attributes
	}
	attributes := map[string]string{}
	maps.Copy(attributes, m.attributes)
	attributes["csi.storage.k8s.io/pod.name"] = m.pod.Name
	attributes["csi.storage.k8s.io/pod.namespace"] = m.pod.Namespace
	attributes["csi.storage.k8s.io/pod.uid"] = string(m.pod.UID)
	attributes["csi.storage.k8s.io/serviceAccount.name"] = m.pod.Spec.ServiceAccountName
	attributes["csi.storage.k8s.io/ephemeral"] = strconv.FormatBool(m.inline)
	return attributes
}

func (m *mounter) checkLifecycleMode() error {
	mode := storagev1.VolumeLifecyclePersistent
	if m.inline {
		mode = storagev1.VolumeLifecycleEphemeral
	}
	switch driver := m.csiDriver(m.driver); {
	case m.block:
		// The real kubelet makes this check for file systems only.
	case driver == nil && m.inline:
		return fmt.Errorf("volume mode %q not supported by driver %s (no CSIDriver object)", mode, m.driver)
	case driver != nil && !slices.Contains(driver.Spec.VolumeLifecycleModes, mode):
		return fmt.Errorf("volume mode %q not supported by driver %s (only supports %q)", mode, m.driver,
			driver.Spec.VolumeLifecycleModes)
	}
	return nil
}

// secrets reads the referenced Secret, if there is one. format wraps an error, and takes the namespace, the name and
// the cause.
func (m *mounter) secrets(ctx context.Context, reference *v1.SecretReference, format string) (map[string]string, error) {
	if reference == nil {
		return nil, nil
	}
	secret, err := m.client.CoreV1().Secrets(reference.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	if err != nil {
		err = fmt.Errorf("kubernetes.io/csi: failed to find the secret %s in the namespace %s with error: %w",
			reference.Name, reference.Namespace, err)
		return nil, fmt.Errorf(format, reference.Namespace, reference.Name, err)
	}
	secrets := map[string]string{}
	for key, value := range secret.Data {
		secrets[key] = string(value)
	}
	return secrets, nil
}

package kubelet

import (
	"context"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/types"
)

// Upstream:
//   - pkg/volume/util/operationexecutor/operation_generator.go: GenerateUnmountVolumeFunc, GenerateUnmountDeviceFunc,
//     GenerateUnmapVolumeFunc, GenerateUnmapDeviceFunc
//   - pkg/volume/csi/csi_mounter.go: TearDownAt
//   - pkg/volume/csi/csi_attacher.go: UnmountDevice
//   - pkg/volume/csi/csi_block.go: UnmapPodDevice, TearDownDevice
//
// Differs on purpose: file systems and block devices share one path. An unpublish whose data file is missing backs off
// like any other, where upstream tries it ten times a second.

// unpublish, like unstage, reads only the machine's files, so it works when the pod, the claim
// and the PV are gone. Failures of both are logged, and make no Event.
func (k *kubelet) unpublish(ctx context.Context, v *volume, pod types.UID) error {
	key, target := podVolume{pod, v.name}, v.mounts[pod]
	data := k.machine.published[key]
	if data == nil && v.driver != "" {
		return fmt.Errorf("UnmountVolume.NewUnmounter failed for volume %q pod %q : kubernetes.io/csi: unmounter failed "+
			"to load volume data file: open vol_data.json: no such file or directory", v.name, pod)
	}
	if data != nil {
		target.state, data.linked = uncertain, false
		err := k.callDriver(ctx, data.driver, func(ctx context.Context, client csi.NodeClient) error {
			_, err := client.NodeUnpublishVolume(ctx,
				&csi.NodeUnpublishVolumeRequest{VolumeId: data.handle, TargetPath: data.path})
			return err
		})
		if err != nil {
			return fmt.Errorf("UnmountVolume.TearDown failed for volume %q pod %q : %w", v.name, pod, err)
		}
	}
	delete(k.machine.published, key)
	target.state = unmounted
	return nil
}

func (k *kubelet) unstage(ctx context.Context, v *volume) error {
	if k.machine.hasMountPoint(func(key podVolume) bool { return key.volume == v.name }) {
		return fmt.Errorf("GetDeviceMountRefs check failed for volume %q : the device mount path is still mounted by other references", v.name)
	}
	data := k.machine.staged[v.name]
	if data == nil {
		v.device = unmounted
		return nil
	}
	// If this fails it may still take effect, so the next pod must stage again.
	v.device, v.mountRetry = uncertain, backoff{}
	if v.reconstructed {
		v.device = reconstructed
	}
	err := k.callDriver(ctx, data.driver, func(ctx context.Context, client csi.NodeClient) error {
		capabilities, err := nodeCapabilities(ctx, client)
		if err == nil && capabilities.stages() {
			_, err = client.NodeUnstageVolume(ctx,
				&csi.NodeUnstageVolumeRequest{VolumeId: data.handle, StagingTargetPath: data.path})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("UnmountDevice failed for volume %q : %w", v.name, err)
	}
	delete(k.machine.staged, v.name)
	v.device = unmounted
	return nil
}

// callDriver returns an error if the kubelet has died during the calls, whatever the driver answered.
func (k *kubelet) callDriver(ctx context.Context, driver string, calls func(context.Context, csi.NodeClient) error) error {
	client, err := k.nodeClient(driver)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	if err := calls(limited, client); err != nil {
		return err
	}
	return ctx.Err()
}

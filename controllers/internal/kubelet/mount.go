package kubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/volume/util/operationexecutor/operation_generator.go: GenerateMountVolumeFunc, GenerateMapVolumeFunc,
//     markDeviceErrorState, markVolumeErrorState
//   - pkg/volume/csi/csi_attacher.go: WaitForAttach, MountDevice
//   - pkg/volume/csi/csi_mounter.go: SetUpAt
//   - pkg/volume/csi/csi_block.go: SetUpDevice, MapPodDevice
//   - pkg/volume/csi/csi_client.go: isFinalError
//
// Differs on purpose: nothing is done to files, so there are no ownership changes, SELinux labels or device links. A
// volume that is not CSI counts as mounted without any call.
//
// Unintended difference: when NodeGetCapabilities fails, an uncertain mount stays uncertain. Upstream takes that
// error as final and marks the volume unmounted, so it never unstages or unpublishes it.
//
// Unintended difference: after a final error of NodePublishVolume on a reconstructed volume, the volume's data file
// is kept. Kubernetes 1.34.3 deletes it, can then never unmount the volume, and leaves the pod Terminating.
//
// Unintended difference: the VolumeAttachment is read once for each mount. Upstream reads it three times.

// messages holds the texts of Events and errors that differ between file systems and block devices.
type messages struct {
	reason, operation, stage, publish, expand string
	// The rest are formats for an error.
	stageClient, stageCapability, stageSecret       string
	publishClient, publishCapability, publishSecret string
}

var (
	filesystemMessages = messages{
		reason: "FailedMount", operation: "MountVolume", stage: "MountDevice", publish: "SetUp", expand: "Setup",
		stageClient:       "kubernetes.io/csi: attacher.MountDevice failed to create newCsiDriverClient: %w",
		stageCapability:   "%w",
		stageSecret:       "fetching NodeStageSecretRef %s/%s failed: %w",
		publishClient:     "kubernetes.io/csi: mounter.SetUpAt failed to get CSI client: %w",
		publishCapability: "kubernetes.io/csi: mounter.SetUpAt failed to check for STAGE_UNSTAGE_VOLUME capability: %w",
		publishSecret:     "fetching NodePublishSecretRef %s/%s failed: %w",
	}
	blockMessages = messages{
		reason: "FailedMapVolume", operation: "MapVolume", stage: "SetUpDevice", publish: "MapPodDevice",
		expand:            "MarkVolumeAsMounted",
		stageClient:       "kubernetes.io/csi: blockMapper.SetUpDevice failed to get CSI client: %w",
		stageCapability:   "kubernetes.io/csi: blockMapper.stageVolumeForBlock failed to check STAGE_UNSTAGE_VOLUME capability: %w",
		stageSecret:       "failed to get NodeStageSecretRef %s/%s: %w",
		publishClient:     "kubernetes.io/csi: blockMapper.MapPodDevice failed to get CSI client: %w",
		publishCapability: "%w",
		publishSecret:     "kubernetes.io/csi: blockMapper.publishVolumeForBlock failed to get NodePublishSecretRef %s/%s: %w",
	}
)

// mounter is one attempt to mount a volume for a pod.
type mounter struct {
	*kubelet
	*volumeSpec
	volume         *volume
	pod            *v1.Pod
	messages       messages
	publishContext map[string]string
	// staged says that this attempt has called NodeStageVolume.
	staged bool
}

// mountVolume stages a volume if necessary, and publishes it. Like the real operation, it runs to its end even if the
// pod is deleted meanwhile.
func (k *kubelet) mountVolume(ctx context.Context, v *volume, pod *v1.Pod) error {
	m := &mounter{kubelet: k, volumeSpec: v.mounts[pod.UID].spec, volume: v, pod: pod, messages: filesystemMessages}
	if m.block {
		m.messages = blockMessages
	}
	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"NodeAffinity check", m.checkAffinity},
		{m.messages.publish, m.checkReadWriteOncePod},
		{"WaitForAttach", m.waitForAttach},
		{m.messages.stage, m.stage},
		{m.messages.publish, m.publish},
	} {
		err := step.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return m.fail(step.name+" failed", err)
		}
	}
	if m.block && m.driver != "" {
		const format = "MapVolume.MapPodDevice succeeded for volume %q %s %q"
		k.recorder.Eventf(pod, v1.EventTypeNormal, "SuccessfulMountVolume", format, m.specName, "globalMapPath",
			k.machine.paths.globalMap(m.volumeSpec))
		k.recorder.Eventf(pod, v1.EventTypeNormal, "SuccessfulMountVolume", format, m.specName, "volumeMapPath",
			k.machine.paths.podMap(pod.UID))
	}
	// A file system is given a staging path even by a driver that does not stage.
	staging := ""
	if !m.block || m.staged {
		staging = k.machine.paths.staging(m.volumeSpec)
	}
	err := m.expandAtMount(ctx, staging)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return m.fail(m.messages.expand+" failed while expanding volume", err)
	}
	k.podWorkers.add(string(pod.UID))
	return nil
}

func (m *mounter) fail(what string, cause error) error {
	err := fmt.Errorf("%s.%s for volume %q : %w", m.messages.operation, what, m.specName, cause)
	m.recorder.Event(m.pod, v1.EventTypeWarning, m.messages.reason, err.Error())
	return err
}

func (m *mounter) checkAffinity(context.Context) error {
	if m.inline {
		return nil
	}
	return storagehelpers.CheckNodeAffinity(m.pv, m.node.object.Labels)
}

func (m *mounter) checkReadWriteOncePod(context.Context) error {
	if m.inline || !slices.Contains(m.pv.Spec.AccessModes, v1.ReadWriteOncePod) {
		return nil
	}
	for uid, other := range m.volume.mounts {
		if uid != m.pod.UID && other.state != unmounted {
			return errors.New("volume uses the ReadWriteOncePod access mode and is already in use by another pod")
		}
	}
	return nil
}

func (k *kubelet) attachmentName(id volumeID) string {
	return "csi-" + digest(id.handle, id.driver, k.machine.name)
}

func (m *mounter) waitForAttach(ctx context.Context) error {
	if !m.attachable(m.volume) {
		return nil
	}
	name := m.attachmentName(m.volumeID)
	switch attachment, err := m.client.StorageV1().VolumeAttachments().Get(ctx, name, metav1.GetOptions{}); {
	case err != nil:
		return fmt.Errorf("volume %v has GET error for volume attachment %v: %w", m.handle, name, err)
	case attachment.DeletionTimestamp != nil:
		return errors.New("volume attachment is being deleted")
	case attachment.Status.Attached:
		m.publishContext = attachment.Status.AttachmentMetadata
		return nil
	case attachment.Status.AttachError != nil:
		return errors.New(attachment.Status.AttachError.Message)
	}
	return fmt.Errorf("volume %v is not attached for volume attachment %v", m.handle, name)
}

// stage changes the device's mount state only according to the result of NodeStageVolume itself. A failure before
// that call says nothing about an earlier attempt.
func (m *mounter) stage(ctx context.Context) error {
	if m.driver == "" || m.inline || m.volume.device == mounted {
		return nil
	}
	client, err := m.nodeClient(m.driver)
	if err != nil {
		return fmt.Errorf(m.messages.stageClient, err)
	}
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	capabilities, err := nodeCapabilities(call, client)
	if err != nil {
		return fmt.Errorf(m.messages.stageCapability, err)
	}
	secrets, err := m.secrets(ctx, m.stageSecret, m.messages.stageSecret)
	if ctx.Err() != nil || err != nil {
		return err
	}
	path := m.machine.paths.staging(m.volumeSpec)
	m.machine.staged[m.name] = volumeData{m.volumeID, path}
	m.staged = capabilities.stages()
	if m.staged {
		_, err = client.NodeStageVolume(call, &csi.NodeStageVolumeRequest{
			VolumeId: m.handle, PublishContext: m.publishContext, StagingTargetPath: path,
			VolumeCapability: m.volumeCapability(capabilities), Secrets: secrets, VolumeContext: m.attributes,
		})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	m.volume.retry = backoff{}
	m.volume.device = m.volume.device.afterMount(err)
	if m.volume.device == unmounted {
		delete(m.machine.staged, m.name)
	}
	return err
}

func (m *mounter) publish(ctx context.Context) error {
	target := m.volume.mounts[m.pod.UID]
	if m.driver == "" {
		target.state = mounted
		return nil
	}
	client, err := m.nodeClient(m.driver)
	if err != nil {
		return fmt.Errorf(m.messages.publishClient, err)
	}
	if err := m.checkLifecycleMode(); err != nil {
		return fmt.Errorf("kubernetes.io/csi: mounter.SetupAt failed to check volume lifecycle mode: %w", err)
	}
	request := &csi.NodePublishVolumeRequest{
		VolumeId: m.handle, PublishContext: m.publishContext, TargetPath: m.machine.paths.target(m.volumeSpec, m.pod.UID),
		Readonly: m.readOnly, VolumeContext: m.volumeContext(),
	}
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	capabilities, err := nodeCapabilities(call, client)
	if err != nil {
		return fmt.Errorf(m.messages.publishCapability, err)
	}
	request.VolumeCapability = m.volumeCapability(capabilities)
	request.Secrets, err = m.secrets(ctx, m.publishSecret, m.messages.publishSecret)
	if ctx.Err() != nil || err != nil {
		return err
	}
	// A block volume is given a staging path even by a driver that does not stage.
	if !m.inline && (m.block || capabilities.stages()) {
		request.StagingTargetPath = m.machine.paths.staging(m.volumeSpec)
	}
	key := podVolume{m.pod.UID, m.name}
	m.machine.published[key] = volumeData{m.volumeID, request.TargetPath}
	_, err = client.NodePublishVolume(call, request)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	target.state = target.state.afterMount(err)
	if target.state == unmounted {
		delete(m.machine.published, key)
	}
	return err
}

// afterMount gives the state after NodeStageVolume or NodePublishVolume. A final error means that nothing is mounted,
// not even by an earlier call.
func (s mountState) afterMount(err error) mountState {
	switch {
	case err == nil:
		return mounted
	case s == reconstructed:
		return reconstructed
	}
	switch status.Code(err) {
	case codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Aborted:
		return uncertain
	default:
		return unmounted
	}
}

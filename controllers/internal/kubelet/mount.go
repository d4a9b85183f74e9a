package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/release"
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

// messages holds the texts of Events and errors that differ between file systems and block devices.
type messages struct {
	reason, operation, inUse, stage, publish, expand string
	// The rest are formats for an error.
	stageClient, stageCapability, stageSecret       string
	publishClient, publishCapability, publishSecret string
	stageAttachment, publishAttachment              string
}

var (
	filesystemMessages = messages{
		reason: "FailedMount", operation: "MountVolume", inUse: "SetUp", stage: "MountDevice", publish: "SetUp", expand: "Setup",
		stageClient:       "kubernetes.io/csi: attacher.MountDevice failed to create newCsiDriverClient: %w",
		stageCapability:   "%w",
		stageSecret:       "fetching NodeStageSecretRef %s/%s failed: %w",
		publishClient:     "kubernetes.io/csi: mounter.SetUpAt failed to get CSI client: %w",
		publishCapability: "kubernetes.io/csi: mounter.SetUpAt failed to check for STAGE_UNSTAGE_VOLUME capability: %w",
		publishSecret:     "fetching NodePublishSecretRef %s/%s failed: %w",
		stageAttachment:   "%w",
		publishAttachment: "kubernetes.io/csi: mounter.SetUpAt failed to fetch publishContext: %w",
	}
	blockMessages = messages{
		reason: "FailedMapVolume", operation: "MapVolume", inUse: "SetUpDevice", stage: "SetUpDevice", publish: "MapPodDevice",
		expand:            "MarkVolumeAsMounted",
		stageClient:       "kubernetes.io/csi: blockMapper.SetUpDevice failed to get CSI client: %w",
		stageCapability:   "kubernetes.io/csi: blockMapper.stageVolumeForBlock failed to check STAGE_UNSTAGE_VOLUME capability: %w",
		stageSecret:       "failed to get NodeStageSecretRef %s/%s: %w",
		publishClient:     "kubernetes.io/csi: blockMapper.MapPodDevice failed to get CSI client: %w",
		publishCapability: "%w",
		publishSecret:     "kubernetes.io/csi: blockMapper.publishVolumeForBlock failed to get NodePublishSecretRef %s/%s: %w",
		stageAttachment:   "kubernetes.io/csi: blockMapper.SetupDevice failed to get volume attachment: %w",
		publishAttachment: "kubernetes.io/csi: blockMapper.MapPodDevice failed to get volume attachment: %w",
	}
)

// mounter is one attempt to mount a volume for a pod.
type mounter struct {
	*kubelet
	*volumeSpec
	volume   *volume
	pod      *v1.Pod
	messages messages
	tokens   map[tokenKey]authenticationv1.TokenRequestStatus
	// staged says that this attempt has called NodeStageVolume.
	staged bool
}

// mountVolume stages a volume if necessary, and publishes it. Like the real operation, it runs to its end even if the
// pod is deleted meanwhile.
func (k *kubelet) mountVolume(ctx context.Context, v *volume, p *pod) error {
	pod := p.object
	target := v.mounts[pod.UID]
	target.triedAt = time.Now()
	m := &mounter{kubelet: k, volumeSpec: target.spec, volume: v, pod: pod, tokens: p.tokens, messages: filesystemMessages}
	if m.block {
		m.messages = blockMessages
	}
	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"NodeAffinity check", m.checkAffinity},
		{m.messages.inUse, m.checkReadWriteOncePod},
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
	target.remount = false
	if err != nil {
		// The volume is published, but the pod must not start. The whole mount is repeated.
		if target.state != reconstructed {
			target.state = uncertain
		}
		return m.fail(m.messages.expand+" failed while expanding volume", err)
	}
	if target.state != mounted {
		target.state = mounted
		k.restartRounds(p)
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
		return nil
	case attachment.Status.AttachError != nil:
		return errors.New(attachment.Status.AttachError.Message)
	}
	return fmt.Errorf("volume %v is not attached for volume attachment %v", m.handle, name)
}

// publishContext reads the VolumeAttachment again, as the stage and the publish each do. format wraps an error.
func (m *mounter) publishContext(ctx context.Context, format string) (map[string]string, error) {
	if !m.attachable(m.volume) {
		return nil, nil
	}
	attachment, err := m.client.StorageV1().VolumeAttachments().Get(ctx, m.attachmentName(m.volumeID), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf(format, err)
	}
	return attachment.Status.AttachmentMetadata, ctx.Err()
}

// stage leaves the device's state alone after a failure before NodeStageVolume, which says nothing about an earlier
// attempt. Upstream's exception is NodeGetCapabilities: its failure counts as final, and an uncertain stage is forgotten.
func (m *mounter) stage(ctx context.Context) error {
	v := m.volume
	if m.driver == "" || m.inline || v.device == mounted {
		return nil
	}
	client, err := m.nodeClient(m.driver)
	if err != nil {
		return fmt.Errorf(m.messages.stageClient, err)
	}
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	capabilities, err := nodeCapabilities(call, client)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		final := m.block || isFinal(err) || !m.process.Release().Has(release.StageCapabilitiesErrorIsUncertain)
		v.device = v.device.afterFailure(final)
		return fmt.Errorf(m.messages.stageCapability, err)
	}
	publishContext, err := m.publishContext(ctx, m.messages.stageAttachment)
	if err != nil {
		return err
	}
	if !capabilities.stages() {
		v.device = mounted
		return nil
	}
	secrets, err := m.secrets(ctx, m.stageSecret, m.messages.stageSecret)
	if ctx.Err() != nil || err != nil {
		return err
	}
	data := m.machine.staged[m.name]
	if data == nil {
		data = &volumeData{}
		m.machine.staged[m.name] = data
	}
	mayBeMounted := data.mountPoint
	*data = volumeData{volumeID: m.volumeID, path: m.machine.paths.staging(m.volumeSpec), mountPoint: true}
	m.staged = true
	_, err = client.NodeStageVolume(call, &csi.NodeStageVolumeRequest{
		VolumeId: m.handle, PublishContext: publishContext, StagingTargetPath: data.path,
		VolumeCapability: m.volumeCapability(capabilities), Secrets: secrets, VolumeContext: m.attributes,
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	v.unstageRetry = backoff{}
	if err == nil {
		v.device = mounted
		return nil
	}
	v.device = v.device.afterFailure(isFinal(err))
	// The clean-up of a block volume gives up at a pod's device file, before it gets to the staging directory.
	if isFinal(err) && (v.device == unmounted || !mayBeMounted) && !m.machine.hasDeviceFile(m.name) {
		delete(m.machine.staged, m.name)
	}
	return err
}

// publish treats failures as stage does. After a success the mount's state stays as it was, until the volume has been
// expanded too.
func (m *mounter) publish(ctx context.Context) error {
	if m.driver == "" {
		return nil
	}
	client, err := m.nodeClient(m.driver)
	if err != nil {
		return fmt.Errorf(m.messages.publishClient, err)
	}
	if err := m.checkLifecycleMode(); err != nil {
		return fmt.Errorf("kubernetes.io/csi: mounter.SetupAt failed to check volume lifecycle mode: %w", err)
	}
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	capabilities, err := nodeCapabilities(call, client)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	target := m.volume.mounts[m.pod.UID]
	switch {
	case err != nil && m.inline:
		return fmt.Errorf("kubernetes.io/csi: mounter.SetUpAt failed to determine if the node service has VOLUME_MOUNT_GROUP capability: %w", err)
	case err != nil:
		target.state = target.state.afterFailure(true)
		return fmt.Errorf(m.messages.publishCapability, err)
	}
	m.volume.hasStats = capabilities[csi.NodeServiceCapability_RPC_GET_VOLUME_STATS]
	request, err := m.publishRequest(ctx, capabilities)
	if err != nil {
		return err
	}
	key := podVolume{m.pod.UID, m.name}
	data := m.machine.published[key]
	if data == nil {
		data = &volumeData{volumeID: m.volumeID}
		m.machine.published[key] = data
	}
	data.path = request.TargetPath
	_, err = client.NodePublishVolume(call, request)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		data.mountPoint, data.linked = true, m.block
		return nil
	}
	target.state = target.state.afterFailure(isFinal(err))
	// Kubernetes 1.34 also deletes the file of a reconstructed mount, which it can then never unpublish.
	keep := data.linked || target.state == reconstructed && m.process.Release().Has(release.ReconstructedVolumeKeepsData)
	if isFinal(err) && !data.mountPoint && !keep {
		delete(m.machine.published, key)
	}
	return err
}

func (m *mounter) publishRequest(ctx context.Context, has capabilities) (*csi.NodePublishVolumeRequest, error) {
	publishContext, err := m.publishContext(ctx, m.messages.publishAttachment)
	if err != nil {
		return nil, err
	}
	secrets, err := m.secrets(ctx, m.publishSecret, m.messages.publishSecret)
	if ctx.Err() != nil || err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	request := &csi.NodePublishVolumeRequest{
		VolumeId: m.handle, PublishContext: publishContext, TargetPath: m.machine.paths.target(m.volumeSpec, m.pod.UID),
		Readonly: m.readOnly, VolumeContext: m.volumeContext(), VolumeCapability: m.volumeCapability(has), Secrets: secrets,
	}
	// A block volume is given a staging path even by a driver that does not stage.
	if !m.inline && (m.block || has.stages()) {
		request.StagingTargetPath = m.machine.paths.staging(m.volumeSpec)
	}
	if err := m.addTokens(request); err != nil {
		// The misspelling is upstream's.
		return nil, fmt.Errorf("kubernetes.io/csi: mounter.SetUpAt failed to get service accoount token attributes: %w", err) //nolint:misspell
	}
	return request, nil
}

// afterFailure gives the state after a failed stage or publish. A final error means that nothing is mounted, not even
// by an earlier call. A failed republish changes nothing.
func (s mountState) afterFailure(final bool) mountState {
	switch {
	case s == mounted, s == reconstructed:
		return s
	case final:
		return unmounted
	}
	return uncertain
}

func isFinal(err error) bool {
	switch status.Code(err) {
	case codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Aborted:
		return false
	default:
		return true
	}
}

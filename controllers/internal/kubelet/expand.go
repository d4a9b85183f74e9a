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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/volume/util/operationexecutor/node_expander.go: runPreCheck, expandOnPlugin
//   - pkg/volume/util/operationexecutor/operation_generator.go: expandVolumeDuringMount,
//     GenerateExpandInUseVolumeFunc, nodeExpandVolume, legacyCallNodeExpandOnPlugin
//   - pkg/volume/csi/expander.go: nodeExpandWithClient

// nodeExpansionNotRequired is the annotation by which the resizer says that the controller plugin has done the whole
// expansion.
const nodeExpansionNotRequired = "volume.kubernetes.io/node-expansion-not-required"

// expander is one attempt to expand a volume on this node.
type expander struct {
	*mounter
	claim *v1.PersistentVolumeClaim
	// size is what the driver is asked for.
	size    resource.Quantity
	staging string
}

// expandAtMount finishes an expansion that happened while the volume was not mounted here. Every mount reads the claim
// to find out.
func (m *mounter) expandAtMount(ctx context.Context, staging string) error {
	if m.pv == nil || m.driver == "" {
		return nil
	}
	e, err := m.newExpander(ctx, *m.pv.Spec.Capacity.Storage(), staging)
	if err == nil && e.claim.Status.Capacity.Storage().Cmp(e.size) < 0 {
		_, err = e.expand(ctx)
	}
	return err
}

// expandInUse expands a volume under a pod that has it mounted.
func (k *kubelet) expandInUse(ctx context.Context, v *volume, pod *v1.Pod) error {
	m := &mounter{kubelet: k, volumeSpec: v.mounts[pod.UID].spec, volume: v, pod: pod}
	v.size.tried = true
	done := false
	e, err := m.newExpander(ctx, v.size.desired, k.machine.paths.staging(m.volumeSpec))
	if err == nil {
		done, err = e.expand(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		v.size.tried = false
		err = fmt.Errorf("NodeExpandVolume.NodeExpandVolume failed for volume %q : %w", m.specName, err)
		k.recorder.Event(pod, v1.EventTypeWarning, "VolumeResizeFailed", err.Error())
	case done:
		v.size.actual = e.size
	}
	return err
}

func (m *mounter) newExpander(ctx context.Context, size resource.Quantity, staging string) (*expander, error) {
	reference := m.pv.Spec.ClaimRef
	claim, err := m.client.CoreV1().PersistentVolumeClaims(reference.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("mountVolume.NodeExpandVolume get PVC failed : %w", err)
	}
	return &expander{mounter: m, claim: claim, size: size, staging: staging}, ctx.Err()
}

func (e *expander) recordEvent(kind, reason, outcome, detail string) {
	message := fmt.Sprintf("MountVolume.NodeExpandVolume %s for volume %q %s", outcome, e.specName, detail)
	e.recorder.Event(e.pod, kind, reason, message)
	e.recorder.Event(e.claim, kind, reason, message)
}

// hasResizeStatus reports whether the claim has the status fields that a resizer writes if it supports recovery from
// a failed expansion.
func hasResizeStatus(claim *v1.PersistentVolumeClaim) bool {
	return claim.Status.AllocatedResources != nil || claim.Status.AllocatedResourceStatuses[v1.ResourceStorage] != ""
}

// expand calls the driver only when the claim's status says that node expansion is due. It uses the size that the
// resizer recorded there, because the claim's request may have changed since.
func (e *expander) expand(ctx context.Context) (done bool, err error) {
	if e.readOnly {
		e.recordEvent(v1.EventTypeWarning, "FileSystemResizeFailed", "failed", "requested read-only file system")
		return false, nil
	}
	if !hasResizeStatus(e.claim) {
		return e.expandWithoutStatus(ctx)
	}
	e.size = *e.claim.Status.AllocatedResources.Storage()
	resizeStatus := e.claim.Status.AllocatedResourceStatuses[v1.ResourceStorage]
	finished := resizeStatus == "" && e.claim.Status.Capacity.Storage().Cmp(e.size) >= 0
	// The first node to expand a shared volume marks the claim finished. The others must still expand theirs.
	shared := slices.Contains(e.claim.Spec.AccessModes, v1.ReadWriteMany) &&
		!metav1.HasAnnotation(e.claim.ObjectMeta, nodeExpansionNotRequired)
	switch {
	case finished && shared:
	case resizeStatus == v1.PersistentVolumeClaimNodeResizePending, resizeStatus == v1.PersistentVolumeClaimNodeResizeInProgress:
		if err := e.markInProgress(ctx); err != nil {
			return false, err
		}
	default:
		return finished, nil
	}

	failure := e.callDriver(ctx)
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case failure == nil:
		return true, e.succeed(ctx, finished)
	case failure.unsupported && finished:
		return true, nil
	case !failure.driverAbsent:
		// A second failure after the user has asked for another size hands the claim back to the resizer.
		outdated := e.failedExpansions[e.name] && e.claim.Spec.Resources.Requests.Storage().Cmp(e.size) != 0
		e.failedExpansions[e.name] = true
		err := e.markFailed(ctx, failure, failure.infeasible || outdated)
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Failed to mark node expansion as failed", "volume", e.name)
		}
	}
	return false, e.ignoreInUse(ctx, failure)
}

// expandWithoutStatus handles a PV that was enlarged by hand or by an older resizer.
func (e *expander) expandWithoutStatus(ctx context.Context) (done bool, err error) {
	failure := e.callDriver(ctx)
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case failure == nil:
		return true, e.succeed(ctx, e.claim.Status.Capacity.Storage().Cmp(e.size) >= 0)
	case failure.unsupported:
		return true, nil
	default:
		return true, e.ignoreInUse(ctx, failure)
	}
}

func (e *expander) succeed(ctx context.Context, recorded bool) error {
	e.recordEvent(v1.EventTypeNormal, "FileSystemResizeSuccessful", "succeeded", e.machine.name)
	if recorded {
		return nil
	}
	if err := e.markFinished(ctx); err != nil {
		return fmt.Errorf("mountVolume.NodeExpandVolume update pvc status failed: %w", err)
	}
	return nil
}

// ignoreInUse lets the pod run on a volume that cannot be expanded while it is mounted. Only the next mount tries
// again.
func (e *expander) ignoreInUse(ctx context.Context, failure *expansionError) error {
	if !failure.inUse {
		return failure
	}
	e.volume.size.inUse = true
	klog.FromContext(ctx).Error(failure, "MountVolume.NodeExpandVolume failed", "volume", e.name)
	return nil
}

// expansionError is a failed expansion, classified as the kubelet does. Even a timeout counts as final: the real
// expander wraps the error that marks the outcome as uncertain, and its caller does not unwrap it.
type expansionError struct {
	error
	driverAbsent, unsupported, inUse, infeasible bool
}

func (e *expander) callDriver(ctx context.Context) *expansionError {
	client, err := e.nodeClient(e.driver)
	if err != nil {
		return &expansionError{error: err, driverAbsent: true}
	}
	call, cancel := context.WithTimeout(ctx, csiTimeout)
	defer cancel()
	has, err := nodeCapabilities(call, client)
	if err != nil {
		return &expansionError{error: fmt.Errorf("Expander.NodeExpand failed to check if node supports expansion : %w", err)}
	}
	if !has[csi.NodeServiceCapability_RPC_EXPAND_VOLUME] {
		return &expansionError{error: errors.New("NodeExpand is not supported by the CSI driver " + e.driver), unsupported: true}
	}
	request := &csi.NodeExpandVolumeRequest{
		VolumeId: e.handle, VolumePath: e.machine.paths.target(e.volumeSpec, e.pod.UID), StagingTargetPath: e.staging,
		CapacityRange: &csi.CapacityRange{RequiredBytes: e.size.Value()}, VolumeCapability: e.volumeCapability(has),
	}
	if filesystem := request.VolumeCapability.GetMount(); filesystem != nil {
		filesystem.VolumeMountGroup = ""
	}
	const secretFormat = "expander.NodeExpand failed to get NodeExpandSecretRef %s/%s: %w"
	if request.Secrets, err = e.secrets(ctx, e.pv.Spec.CSI.NodeExpandSecretRef, secretFormat); err != nil {
		return &expansionError{error: err}
	}
	const failed = "Expander.NodeExpand failed to expand the volume"
	_, err = client.NodeExpandVolume(call, request)
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.InvalidArgument, codes.OutOfRange, codes.NotFound:
		return &expansionError{error: fmt.Errorf("%s %w", failed, err), infeasible: true}
	default:
		return &expansionError{error: fmt.Errorf("%s : %w", failed, err), inUse: status.Code(err) == codes.FailedPrecondition}
	}
}

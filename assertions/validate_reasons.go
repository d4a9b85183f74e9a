package assertions

import (
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// standardReasons are the reasons of the Events that the models and the sidecars can record.
var standardReasons = []string{
	// The controller manager and the scheduler.
	"ClaimLost", "ClaimMisbound", "ConflictingController", "ExternalExpanding", "ExternalProvisioning", "FailedAttachVolume",
	"FailedBinding", "FailedCreate", "FailedDelete", "FailedScheduling", "FailedUpdate", "NodeNotReady", "ScalingReplicaSet",
	"Scheduled", "SuccessfulAttachVolume", "SuccessfulCreate", "SuccessfulDelete", "SuccessfulUpdate", "TaintManagerEviction",
	"VolumeFailedRecycle", "VolumeMismatch", "VolumeRecycled", "WaitForFirstConsumer", "WaitForPodScheduled",
	"BackoffLimitExceeded", "Completed", "DeadlineExceeded",
	// The kubelet.
	"FailedMapVolume", "FailedMount", "FileSystemResizeFailed", "FileSystemResizeSuccessful", "Killing", "NodeAffinity",
	"NodeReady", "OutOfpods", "Started", "SuccessfulMountVolume", "TaintToleration", "VolumeAttachmentLimitExceeded",
	// The provisioner, and leader election.
	"Provisioning", "ProvisioningCleanupFailed", "ProvisioningFailed", "ProvisioningSucceeded", "VolumeDelete",
	"VolumeFailedDelete", "LeaderElection",
	// The resizer.
	"FileSystemResizeRequired", "Resizing", "VolumeModify", "VolumeModifyCanceled", "VolumeModifyFailed",
	"VolumeModifySuccessful", "VolumeResizeFailed", "VolumeResizeSuccessful",
	// The snapshotter and the snapshot controller.
	"ContentValidationError", "CreateSnapshotContentFailed", "CreatingSnapshot", "ErrorPVCFinalizer", "GetSnapshotClassFailed",
	"SetDefaultSnapshotClassFailed", "SnapshotBindFailed",
	"SnapshotContentCheckandUpdateFailed", "SnapshotContentCreationFailed",
	"SnapshotContentMisbound", "SnapshotContentMismatch", "SnapshotContentMissing", "SnapshotContentObjectDeleteError",
	"SnapshotCreated", "SnapshotCreationFailed", "SnapshotDeleteError", "SnapshotDeletePending", "SnapshotFinalizerError",
	"SnapshotHandleSet", "SnapshotMisbound", "SnapshotPVCSourceMissing", "SnapshotReady", "SnapshotStatusUpdateFailed",
	"SnapshotValidationError",
}

// checkReason refuses an Event reason that nothing in the run can record. A user's controller may record any reason, so
// if one runs, only a reason that is one typo away from a known one is refused.
func checkReason(steps trace.Trace, reason string) error {
	reasons := slices.Clone(standardReasons)
	for i := range steps {
		for _, event := range steps[i].Events {
			reasons = append(reasons, event.Reason)
		}
	}
	if slices.ContainsFunc(reasons, func(known string) bool { return wildcard(reason, known) }) {
		return nil
	}
	if runsUserCode(steps) && !slices.ContainsFunc(reasons, func(known string) bool { return isOneTypoApart(reason, known) }) {
		return nil
	}
	return fmt.Errorf("nothing in the run records Events with the reason %q%s", reason, suggest.DidYouMean(reason, reasons))
}

// isOneTypoApart reports whether two words differ by one letter, or by a swap of two neighbours.
func isOneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}

package triage

import (
	"regexp"
	"strings"
)

const (
	provisioner        = "provisioner"
	attacher           = "attacher"
	resizer            = "resizer"
	snapshotter        = "snapshotter"
	snapshotController = "snapshot controller"
	kubelet            = "kubelet"
	controllerManager  = "kube-controller-manager"
)

// wording is how a component words the outcome of an operation. A failure's error follows the match, or starts at the
// pattern's group if it has one.
type wording struct {
	component string
	operation Operation
	// hint is a part of every match. Looking for it first keeps long logs fast.
	hint    string
	pattern *regexp.Regexp
}

func words(component string, operation Operation, hint, pattern string) wording {
	return wording{component, operation, hint, regexp.MustCompile(pattern)}
}

const grpcPrefix = "rpc error: code = "

// find returns the index of the first wording that is in a text, and the text's error. The index is -1 if there is none.
func find(wordings []wording, text string) (index int, errorText string) {
	// A driver's error may have any words.
	own := text
	if at := strings.Index(text, grpcPrefix); at >= 0 {
		own = text[:at+len(grpcPrefix)]
	}
	for i := range wordings {
		if !strings.Contains(own, wordings[i].hint) {
			continue
		}
		if at := wordings[i].pattern.FindStringSubmatchIndex(own); len(at) > 2 && at[2] >= 0 {
			return i, text[at[2]:]
		} else if at != nil {
			return i, text[at[1]:]
		}
	}
	return -1, ""
}

// failureWordings has the outer wording before the inner, since errors wrap each other.
var failureWordings = []wording{
	// A sidecar or a driver.
	words("", Call, "GRPC error", `GRPC error: `),

	// pkg/volume/util/operationexecutor, pkg/kubelet and pkg/controller/volume of Kubernetes.
	words(kubelet, ResizeOnNode, "expanding", `(?:Mount|Map)Volume\.\w+ failed while expanding volume`),
	words(kubelet, ResizeOnNode, "NodeExpand", `(?:NodeExpand[vV]olume\.\w+|MountVolume\.NodeExpandVolume) failed`),
	words(kubelet, Stage, "Device failed", `(?:MountVolume\.MountDevice|MapVolume\.SetUpDevice) failed`),
	words(kubelet, Unmount, "Volume.", `Un(?:mount|map)Volume\.\w+ failed`),
	words(kubelet, Unmount, "subPath", `(error cleaning subPath mounts)`),
	words(kubelet, Mount, "Volume.", `(?:Mount|Map)Volume\.\w+(?: check| initialization)? failed`),
	words(kubelet, Unstage, "Device", `(?:Un(?:mount|map)Device(?:\.\w+)?|GetDeviceMount(?:Refs check|Path)) failed`),
	words(kubelet, Mount, "Volume ", `(Volume (?:(?:is not yet|not) attached according to node|has not been added to the list of VolumesInUse))`),
	words(kubelet, Mount, "subPath", `(failed to (?:prepare subPath|create subPath directory) for volumeMount)`),
	words(kubelet, Mount, "processing PVC", `(error processing PVC)`),
	words(kubelet, Mount, "volumes", `(unmounted volumes=|timeout expired waiting for volumes to attach)`),
	words(kubelet, Mount, "Couldn't get", `^Couldn't get (?:configMap|secret) \S+`),
	words(kubelet, Mount, "ownership", `(setting volume ownership could be slow)`),
	words(kubelet, CleanUp, "rphaned pod", `([oO]rphaned pod "[^"]*" found, but)`),
	words(kubelet, Register, "RegisterPlugin", `RegisterPlugin error -- `),
	words(controllerManager, Attach, "Multi-Attach", `(Multi-Attach error)`),
	words(controllerManager, Attach, "Waiting for detach", `(Waiting for detach for volume)`),
	words(controllerManager, Attach, "AttachVolume", `AttachVolume(?:\.\w+)? failed(?: to start)?`),
	words(controllerManager, Detach, "orce detaching", `((?:maxWaitForUnmountDuration.*|out-of-service taint, )force detaching|Force detaching a volume)`),
	words(controllerManager, Detach, "DetachVolume", `DetachVolume(?:\.\w+)? failed(?: to start)?`),
	words(controllerManager, Detach, "still mounted", `(Cannot detach volume because it is still mounted)`),
	words(controllerManager, Provision, "for a volume to be created", `([wW]aiting for a volume to be created)`),
	words(controllerManager, Provision, "plugin", `(?:[eE]rror finding provisioning plugin for claim[^:]*: |(no volume plugin matched))`),
	words(controllerManager, Bind, "volumes available", `(no persistent volumes available for this claim)`),
	words(controllerManager, Bind, "Cannot bind", `(Cannot bind to requested volume)`),
	words(controllerManager, Bind, "has lost", `(Bound claim has lost)`),
	words(controllerManager, Delete, "deleter", `(error getting deleter volume plugin)`),
	words(controllerManager, Resize, "capable of expanding", `(didn't find a plugin capable of expanding the volume)`),

	// The plugins that were built into Kubernetes.
	words(controllerManager, Attach, "ttach", `(?:Failed to attach volume "[^"]*" on node "[^"]*" with|^Error attaching volume "[^"]*"|^Attach volume "[^"]*" to instance "[^"]*" failed with|^\w+ attach failed, err)`),

	// pkg/volume/csi, which also logs its errors without the wrapping above.
	words(kubelet, Stage, "MountDevice failed", `(?:^|attacher\.)MountDevice failed(?: to create newCsiDriverClient)?`),
	words(kubelet, Mount, "mounter.SetUp", `\bmounter\.SetUp(?:At)? failed(?: to get CSI client)?`),
	words(kubelet, Unmount, "ounter.TearDownAt", `(?:Unm|m)ounter\.TearDownAt failed`),
	words(controllerManager, Attach, "attacher.Attach", `attacher\.Attach (?:attempted to wait for attachment to be ready, but )?failed(?: with)?`),
	words(controllerManager, Attach, "attachment for", `csi: attachment for \S+ failed`),
	words(controllerManager, Detach, "detachment for", `csi: detachment for (?:VolumeAttachment for volume )?\S+ failed`),

	// The sidecars. Package podlog has translated the older wordings of whole lines, but not those of fragments.
	words(attacher, Attach, "failed to attach: ", `(?:^|Error processing.*?)failed to attach: `),
	words(attacher, Detach, "failed to detach: ", `(?:^|Error processing.*?)failed to detach: `),
	words(attacher, Attach, "Error processing", `Error processing.*?(failed to mark as attached)`),
	words(attacher, Attach, "as attached", `(Error saving VolumeAttachment.* as attached)`),
	words(attacher, Release, "finalizer", `Failed to remove finalizer from (?:PersistentVolume|PV "[^"]*")`),
	words(provisioner, Delete, "deletion", `[vV]olume deletion (?:failed|postponed)`),
	words(provisioner, Delete, "error syncing volume", `error syncing volume "[^"]*"`),
	words(provisioner, Delete, "VolumeFailedDelete", `VolumeFailedDelete'?`),
	words(provisioner, Delete, "still attached", `(persistentvolume \S+ is still attached to node)`),
	words(provisioner, Delete, "persistentvolume", `([fF]ailed to (?:delete|remove finalizer for) persistentvolume)`),
	words(provisioner, Provision, "error syncing claim", `error syncing claim "[^"]*"(?:: failed to provision volume with StorageClass "[^"]*")?`),
	words(provisioner, Provision, "to provision volume", `[fF]ailed to provision volume (?:for claim "[^"]*" )?with StorageClass "[^"]*"`),
	words(provisioner, Provision, "ProvisioningFailed", `ProvisioningFailed'?`),
	words(provisioner, Provision, "error ", `(error (?:getting handle for DataSource|generating accessibility requirements))`),
	words(provisioner, Provision, "fields", `[eE]rror getting claim's StorageClass's fields`),
	words(provisioner, Provision, "Failed to save", `(Failed to save (?:persistent)?volume)`),
	words(resizer, Modify, "VolumeModifyFailed", `VolumeModifyFailed'?`),
	words(resizer, Resize, "Error syncing PVC", `Error syncing PVC`),
	words(resizer, Resize, "VolumeResizeFailed", `VolumeResizeFailed'?`),
	words(resizer, Resize, "by resizer", `[rR]esize volume "[^"]*" by resizer "[^"]*" failed`),
	words(resizer, Resize, "failed", `(Mark (?:pvc|PVC) "[^"]*" as [\w ]+ failed|[uU]pdat\w+ capacity of PV "[^"]*" to \S+ failed)`),
	words(snapshotter, DeleteSnapshot, "to delete snapshot", `failed to delete snapshot (?:content [\w-]+|"[^"]*", err)`),
	words(snapshotter, DeleteSnapshot, "to delete snapshot", `(failed to get input parameters to delete snapshot)`),
	words(snapshotController, DeleteSnapshot, "restore a PVC", `([sS]napshot (?:\S+ is in use \(|is )being used to restore a PVC)`),
	words(snapshotter, Snapshot, "take snapshot", `(failed to take snapshot of the volume)`),
	words(snapshotter, Snapshot, "snapshot content", `Failed to check and update snapshot content`),
	words(snapshotController, Snapshot, "with error", `Failed to (?:create snapshot content|get snapshot class|set default snapshot class) with error`),
	words(snapshotController, Snapshot, "SnapshotClass failed", `checkAndUpdateSnapshotClass failed to \w+`),
	words(snapshotController, Snapshot, "to create snapshot", `(failed to get input parameters to create snapshot)`),
	words(snapshotter, Snapshot, "createSnapshotWrapper", `error occurred in createSnapshotWrapper`),
	words(snapshotController, Snapshot, "snapshot class", `(failed to retrieve snapshot class)`),
	words(snapshotter, SyncSnapshot, "sync content", `(?:could not sync content "[^"]*"|Failed to sync content "[^"]*", will retry again)`),
	words(snapshotController, SyncSnapshot, "sync snapshot", `(?:could not sync snapshot "[^"]*"|Failed to sync snapshot "[^"]*", will retry again)`),
	words(snapshotController, SyncSnapshot, "VolumeSnapshotContent is", `(VolumeSnapshotContent is missing)`),

	// csi-lib-utils and client-go, in any component.
	words("", Connect, "Still", `(Still connecting)`),
	words("", Connect, "Lost", `(Lost connection to CSI driver|^Lost connection)`),
	words("", Connect, "CSI driver", `([fF]ailed to connect to (?:the )?CSI driver|error connecting to CSI driver)`),
	words("", Connect, "probe", `CSI driver probe failed`),
	words("", Watch, "ailed to ", `([fF]ailed to (?:list|watch) \*?v\w+\.\w+|Failed to watch: |Failed to list v1 volumesnapshot\w+)`),
	words("", Lead, "lease", `((?:[fF]ailed to renew|[eE]rror retrieving) lease)`),
	words("", Lead, " lock", `((?:[eE]rror retrieving resource|Failed to update) lock)`),
	words("", Lead, "leading", `([sS]topped leading)`),
	words("", Lead, "election ", `(leaderelection lost|error initially creating leader election record)`),
	words(resizer, Run, "neither supports", `(CSI driver neither supports)`),
	words("", Run, "", `^(panic: |fatal error: |flag provided but not defined|Observed a panic)`),
	words("", Call, "GRPC response", `^GRPC response: `),
	words("", Call, grpcPrefix, `(`+grpcPrefix+`)`),
}

// otherWording is for an error that is about storage and has none of the wordings above.
var otherWording = words("", Work, "", `(?i)\b(?:csi|pvc|(?:persistent)?volume|snapshot)`)

var successWordings = []wording{
	words(kubelet, Stage, "succeeded", `MountVolume\.MountDevice succeeded`),
	words(kubelet, Mount, "succeeded", `(?:MountVolume\.SetUp|MapVolume\.MapPodDevice) succeeded`),
	words(kubelet, Unmount, "succeeded", `Un(?:mount|map)Volume(?:\.TearDown)? succeeded`),
	words(kubelet, Unstage, "succeeded", `Un(?:mount|map)Device succeeded`),
	words(kubelet, ResizeOnNode, "succeeded", `NodeExpandVolume succeeded`),
	words(controllerManager, Attach, "succeeded", `AttachVolume\.Attach succeeded`),
	words(controllerManager, Detach, "succeeded", `DetachVolume\.Detach succeeded`),
	words(attacher, Attach, "ttached", `^(?:Fully attached|Attached|Marked VolumeAttachment as attached)$|^(?:"[^"]+"|VolumeAttachment) is already attached$`),
	words(attacher, Detach, "etached", `^(?:Fully detached|Detached)$`),
	words(attacher, Release, "Removed finalizer", `^Removed finalizer from PersistentVolume`),
	words(provisioner, Provision, "uccessfully", `Successfully provisioned volume|successfully created PV \S+ for PVC`),
	words(provisioner, Provision, "provisioned", `^Volume is provisioned$`),
	words(provisioner, Provision, "Succeeded", `^Succeeded$`),
	words(provisioner, Delete, "deleted", `^(?:Volume deleted|PersistentVolume deleted succeeded)$`),
	words(resizer, Resize, "Resize", `^(?:VolumeResizeSuccessful|FileSystemResizeRequired):`),
	words(resizer, Modify, "VolumeModifySuccessful", `^VolumeModifySuccessful:`),
	words(snapshotController, Snapshot, "napshot", `Snapshot \S+ (?:is ready to use|was successfully created by the CSI driver)`),
	words(snapshotter, Snapshot, "Created snapshot", `^Created snapshot: driver`),
	words("", Connect, "CSI driver", `^(?:Probing CSI driver for readiness|CSI driver name|Detected CSI driver)`),
}

// sources tells a component from the file that logged a line, or from the name of its container.
var sources = []struct{ part, component string }{
	{"provisioner", provisioner}, {"attacher", attacher}, {"csi_handler.go", attacher}, {"resizer", resizer},
	{"snapshotter", snapshotter}, {"snapshot-controller", snapshotController}, {"kubelet", kubelet},
	{"controller-manager", controllerManager}, {"pv_controller", controllerManager},
}

func componentOf(source, container string) string {
	for _, known := range sources {
		if strings.HasPrefix(source, known.part) || strings.HasSuffix(container, known.part) {
			return known.component
		}
	}
	return ""
}

var onlyInLogs = regexp.MustCompile(`Operation for "|\(UniqueName: |error syncing (claim|volume) \\?"|Retrying syncing |Error processing\\?"? (\\?"csi-|\w+=)|` +
	`Error syncing PVC|Event\(v1\.ObjectReference|"Event occurred"|GRPC (call|error|response)|(could not|Failed to) sync (content|snapshot) "|` +
	`Still connecting to|[fF]ailed to (list|watch) \*v|[oO]rphaned pod \\?"`)

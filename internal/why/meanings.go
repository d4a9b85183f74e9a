package why

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/csisim/csisim/internal/messages"
)

// weight says how much a message tells of a cause.
type weight int

const (
	// vague messages say only that something is being waited for.
	vague weight = iota
	// routine messages name a wait that is part of normal operation, and are the cause only if there is no other.
	routine
	// timeout messages say that a call to the driver did not end, or at least not how.
	timeout
	specific
)

// meaning is what a well-known message says, in plain words.
type meaning struct {
	// pattern may have the groups driver, node and other, which text refers to as ${driver} and so on.
	pattern *regexp.Regexp
	weight  weight
	// blocker is CallFails if it is zero and the message is about a call.
	blocker BlockerType
	// otherKind is the kind of the object that the group other names.
	otherKind string
	// beforeCall is set if the driver was not reached, so that any later answer from it makes the message obsolete.
	beforeCall bool
	text       string
}

func matching(pattern string) *regexp.Regexp { return regexp.MustCompile("(?i)" + pattern) }

// schedulerMeanings are for the scheduler's verdict, which has a reason for each group of nodes. All that match apply.
var schedulerMeanings = []meaning{
	{pattern: matching(`volume node affinity conflict|didn't match PersistentVolume's node affinity|no available volume zone`),
		weight: specific, blocker: OutOfReach,
		text: "its volume can be used only in one zone or on one node, and no node there can take the pod; you must make room there, or move the data"},
	{pattern: matching(`exceed max volume count`), weight: specific, blocker: VolumeLimit,
		text: "those nodes have as many volumes as the driver allows for each, by their CSINode; you must add a node or free one"},
	{pattern: matching(`didn't find available persistent volumes to bind`), weight: specific, blocker: NoVolumeFits,
		text: "for those nodes, no Available PersistentVolume fits its claim, and the claim's class cannot make one there; you must supply a volume, or correct the claim or the class"},
	{pattern: matching(`did not have enough free storage`), weight: specific,
		text: "the driver has published no CSIStorageCapacity for those nodes that is large enough for its claim; the driver's administrator must add room, or see why none is published"},
	{pattern: matching(`ReadWriteOncePod`), weight: specific,
		text: "its claim is for one pod at a time, and another pod has it; you must stop that pod"},
	{pattern: matching(`bound to non-existent pv`), weight: specific,
		text: "its claim names a PersistentVolume that does not exist; you must restore that volume, or replace the claim"},
	{pattern: matching(messages.NoClaim), weight: specific, blocker: Missing, otherKind: "pvc",
		text: "the pod's namespace has no claim ${other}; you must create it, or correct the pod"},
	{pattern: matching(`persistentvolumeclaim "(?P<other>[^"]+)" is being deleted`), weight: specific, blocker: NotShown, otherKind: "pvc",
		text: "no new pod may use a deleted claim, and a deletion cannot be taken back; you must let ${other} go, and create it again"},
	{pattern: matching(`unbound (immediate )?PersistentVolumeClaims|PersistentVolumeClaim is not bound`), weight: vague, blocker: NotShown, otherKind: "pvc",
		text: "a claim of the pod has no volume yet; the reason is in that claim's Events"},
	{pattern: matching(`^0/\d+ nodes are available[:. ]*$`), weight: vague, text: "the message is cut off before its reasons"},
	{pattern: matching(`VolumeBinding.*(timed out|deadline exceeded|provisioning failed)`), weight: vague, blocker: NotShown, otherKind: "pvc",
		text: "the scheduler chose a node, and no volume was made for the claim there; the reason is in that claim's Events"},
}

// meanings are for all other messages. The first that matches applies, so what wraps another message comes after it.
var meanings = []meaning{
	// Attaching and detaching.
	{pattern: matching(messages.AttachedElsewhere + `.*already used by pod\(s\) (?P<other>[a-z0-9][a-z0-9.-]*)`), weight: specific, blocker: HoldsVolume, otherKind: "pod",
		text: "the volume is for one node at a time, and pod ${other} has it on another node; that pod must go before this one can start"},
	{pattern: matching(messages.AttachedElsewhere), weight: specific, blocker: AttachedElsewhere,
		text: "the volume is for one node at a time, and Kubernetes still has it attached to another; it must be unmounted and detached there first"},
	{pattern: matching(messages.NotRegistered), weight: specific, blocker: Unregistered, beforeCall: true,
		text: "no node plugin of ${driver} has registered with this node's kubelet; the driver's administrator must get its node pod running there, with the kubelet's real directory"},
	{pattern: matching(messages.NotInCSINode), weight: specific, blocker: Unregistered, beforeCall: true,
		text: "the node plugin of ${driver} has not registered on ${node}, so the attacher has no id for that node; the driver's administrator must get its node pod running there"},
	{pattern: matching(messages.NoTopologyKey), weight: specific, blocker: Unregistered, beforeCall: true,
		text: "the driver's node plugin has not registered on ${node}, or reports no topology there; the driver's administrator must look at its node pod"},
	{pattern: matching(messages.NoTopology), weight: specific, blocker: Unregistered, beforeCall: true,
		text: "no node has registered the driver with a topology; the driver's administrator must look at its node pods"},
	{pattern: matching(messages.NoCSINode), weight: specific, beforeCall: true,
		text: "node ${node} has no CSINode: the node is gone, or its kubelet has not made one"},
	{pattern: matching(`^persistentvolume "(?P<other>[^"]+)" not found|detach.*persistentvolume "(?P<other>[^"]+)" not found`), weight: specific, blocker: AttachmentWithoutVolume, otherKind: "pv",
		text: "the PersistentVolume is gone, and the attacher needs it to tell the driver which disk is meant; no retry can succeed until you step in"},
	{pattern: matching(messages.VolumeTerminating), weight: specific, beforeCall: true,
		text: "the PersistentVolume has been deleted and only its finalizers keep it, so the attacher attaches it no more; you must replace it, with its reclaim policy set to Retain first"},
	{pattern: matching(messages.AttachmentTerminating), weight: specific, blocker: NotShown, otherKind: "va", beforeCall: true,
		text: "an earlier detach from this same node has not finished; the reason is in the VolumeAttachment's status.detachError, or the attacher's log"},
	{pattern: matching(messages.StillAttached), weight: specific, blocker: AttachedElsewhere, beforeCall: true,
		text: "the provisioner deletes no volume that has a VolumeAttachment, and there is one for ${node}; it must be detached there first"},
	{pattern: matching(messages.AttacherTimeout + `|AttachVolume\.Attach failed for volume \S+ : (timed out waiting for the condition|context deadline exceeded)$`), weight: timeout, blocker: Silent,
		text: "the attach or detach got neither a success nor an error in time: the driver's attacher is not running, or its call has not returned; a driver that has no attacher needs a CSIDriver with attachRequired: false"},

	// Binding and provisioning.
	{pattern: matching(messages.NoClass), weight: specific, blocker: Missing, otherKind: "sc", beforeCall: true,
		text: "there is no StorageClass ${other}, so no volume is made, and no existing volume has been bound; you must create the class or a volume that fits, or name another class"},
	{pattern: matching(messages.NoVolumeToBind + ` and no storage class is set`), weight: specific, blocker: NoClass,
		text: "the claim has no StorageClass, so nothing makes a volume for it, and no existing volume fits; you must give it a class or a volume"},
	{pattern: matching(`error getting deleter volume plugin|no deletable volume plugin matched|host_path deleter only supports|No recycler plugin found`), weight: specific, blocker: Unreclaimed,
		text: "nothing can carry out that reclaim policy for this volume, as is usual for one made by hand; you must reuse it or remove it"},
	{pattern: matching(`no (provisionable )?volume plugin matched`), weight: specific, blocker: NoVolumeFits,
		text: "the class names a provisioner that this Kubernetes does not have, or kubernetes.io/no-provisioner; you must supply a volume that fits, or use the class of a CSI driver"},
	{pattern: matching(messages.CannotBind + `|already bound to a different claim|incompatible volumeMode`), weight: specific, blocker: NoVolumeFits,
		text: "the claim is tied to one PersistentVolume, which does not fit it or is another claim's; you must correct one of the two"},
	{pattern: matching(`Bound claim has lost its PersistentVolume`), weight: specific, blocker: Missing, otherKind: "pv",
		text: "its PersistentVolume object has been removed, though the disk may still exist; a PersistentVolume of the same name for that disk would be bound again"},
	{pattern: matching(messages.HasSelector), weight: specific, beforeCall: true,
		text: "no volume is made for a claim with spec.selector; you must supply a volume with those labels, or create the claim without the selector"},
	{pattern: matching(`selfLink was empty`), weight: specific,
		text: "the provisioner is too old for Kubernetes 1.20 and later; its administrator must upgrade it"},
	{pattern: matching(`waiting for first consumer`), weight: routine, blocker: NoConsumer,
		text: "its class is WaitForFirstConsumer, so it gets a volume only once the scheduler places a pod that uses it; that takes such a pod, without spec.nodeName"},
	{pattern: matching(`waiting for pods? (?P<other>[a-z0-9][a-z0-9.-]*).* to be scheduled`), weight: vague, blocker: NotShown, otherKind: "pod",
		text: "it gets a volume once the scheduler places ${other}; the reason why it has not is in that pod's Events"},
	{pattern: matching(`waiting for a volume to be created,? either by (the )?external provisioner ["'](?P<driver>[^"']+)`), weight: vague, blocker: Silent,
		text: "Kubernetes has handed the claim to ${driver}, which has reported nothing; the driver's administrator must see whether a provisioner of exactly that name is running, and read its log"},
	{pattern: matching(`External provisioner is provisioning volume`), weight: vague, blocker: Silent,
		text: "the provisioner is running and has begun, and has reported no result; the driver's log has the rest"},

	// Resizing.
	{pattern: matching(messages.ExternalResize + `|waiting for an external controller to (expand|process)`), weight: vague, blocker: Silent,
		text: "Kubernetes leaves the expansion to the driver's resizer, as it does for every CSI volume, and that has reported nothing; the driver's administrator must see whether one is running"},
	{pattern: matching(`Waiting for user to \(re-\)start a pod|Require file system resize of volume on node|^FileSystemResizePending$|^NodeResizePending$`), weight: routine, blocker: ResizeOnNode,
		text: "the disk has grown, and a kubelet grows the file system while a pod has it mounted; if no pod has, you must start one"},
	{pattern: matching(`External resizer is resizing volume|^Resizing$|^ControllerResizeInProgress$`), weight: vague, blocker: Silent,
		text: "the resizer has begun, and has reported no result; its log has the rest"},
	{pattern: matching(`^ControllerResize(Infeasible|Failed)$`), weight: specific, blocker: InfeasibleResize,
		text: "the driver has refused that size for good; you may ask for less, if that is more than the claim has"},
	{pattern: matching(`only supports offline|(expand|resiz).*code = FailedPrecondition`), weight: specific, blocker: ResizeInUse,
		text: "the driver will not expand the volume in its present state, which by the CSI spec means while it is in use; you must stop its pods until it has grown"},

	// Snapshots.
	{pattern: matching(messages.NoDefaultSnapshotClass + `|` + messages.SeveralDefaultSnapshotClasses), weight: specific, blocker: NoSnapshotClass,
		text: "it names no VolumeSnapshotClass, and its driver does not have exactly one default; you must name one"},
	{pattern: matching(messages.NoSnapshotClass), weight: specific, blocker: Missing, otherKind: "vsclass",
		text: "there is no VolumeSnapshotClass ${other}; you must create it, or name another"},
	{pattern: matching(`cannot add finalizer on claim.* because it is being deleted`), weight: specific, beforeCall: true,
		text: "its claim was deleted before the snapshot began, and no snapshot is taken of such a claim; you must delete the snapshot"},
	{pattern: matching(messages.NotCSI), weight: specific,
		text: "only a PersistentVolume with spec.csi can have a snapshot, and a migrated in-tree volume has none"},
	{pattern: matching(`Waiting for a snapshot \S+ to be created by the CSI driver`), weight: vague, blocker: Silent,
		text: "the snapshot controller has done its part, and the driver's snapshotter has reported nothing here; its VolumeSnapshotContent may say more"},
	{pattern: matching(messages.RestoreInProgress), weight: specific, blocker: NotShown, otherKind: "pvc",
		text: "it stays while a claim that is restored from it is Pending; that claim must be bound or deleted"},
	{pattern: matching(`^Failed to delete snapshot$`), weight: timeout, blocker: CallFails,
		text: "the driver's DeleteSnapshot failed, and only the snapshotter's log has its error"},
	{pattern: matching(messages.Conflict), weight: vague,
		text: "two writers met, which a retry usually gets over; by itself it explains no long wait"},

	// Namespaces.
	{pattern: matching(`unable to retrieve the complete list of server APIs|Discovery failed for some groups`), weight: specific, blocker: UnavailableAPI,
		text: "an aggregated API does not answer, so Kubernetes cannot make sure that the namespace is empty; you must repair or remove that APIService"},
	{pattern: matching(`Some resources are remaining|Some content in the namespace has finalizers remaining`), weight: specific, blocker: NamespaceContents},

	// Mounting, and any call.
	{pattern: matching(messages.NoSecret), weight: specific, beforeCall: true,
		text: "there is no Secret ${other} where it is looked for; you must create it, or correct what names it"},
	{pattern: matching(messages.NoConfigMap), weight: specific, beforeCall: true,
		text: "there is no ConfigMap ${other} where it is looked for; you must create it, or correct what names it"},
	{pattern: matching(`is forbidden: User \\?"`), weight: specific,
		text: "the API server refuses that account the request; whoever installed it must grant the permission"},
	{pattern: matching(`dial unix \S+ connect: (connection refused|no such file)`), weight: specific, beforeCall: true,
		text: "nothing listens on that socket, so the program behind it is down or restarting; the driver's administrator must look at its pod"},
	{pattern: matching(`for several filesystems .* need a /sbin/mount`), weight: specific,
		text: "mount found no helper program for that file system, or was given a bad option; the node's administrator must install the client, such as nfs-common or cifs-utils"},
	{pattern: matching(`access denied by server`), weight: specific,
		text: "the NFS server refuses this node or this path; its administrator must check the export"},
	{pattern: matching(`mount\.nfs4?: (Connection timed out|Connection refused|No route to host|Network is unreachable)`), weight: specific,
		text: "this node cannot reach the NFS server; check the server's address, that it runs, and the firewalls between them"},
	{pattern: matching(`mount\.nfs4?: Failed to resolve server`), weight: specific,
		text: "the server's name does not resolve where the mount is made; a node does not use the cluster's DNS"},
	{pattern: matching(`reason given by server: No such file or directory`), weight: specific,
		text: "the NFS server has no such directory; you must create it, or correct the path"},
	{pattern: matching(`wrong fs type, bad option, bad superblock on /dev`), weight: specific,
		text: "the node's kernel refuses the file system on the disk, or an option; dmesg on the node says which"},
	{pattern: matching(`already mounted or mount point busy`), weight: specific,
		text: "something on the node holds the device, such as an older mount or multipathd; lsblk and findmnt there show what"},
	{pattern: matching(`hostPath type check failed|NewMounter initialization failed .* path \S+ does not exist`), weight: specific, beforeCall: true,
		text: "the node has no such path, or it is of another type; you must create it on that node, or correct the volume"},
	{pattern: matching(`UNEXPECTED INCONSISTENCY|'fsck' found errors on device|structure needs cleaning`), weight: specific,
		text: "the file system on the disk is damaged; you must back it up and repair it by hand"},
	{pattern: matching(`transport endpoint is not connected`), weight: specific,
		text: "the FUSE process behind a mount has ended, as when the node plugin restarts; that mount must be unmounted on the node"},
	{pattern: matching(`Setting volume ownership for .* is taking longer`), weight: specific,
		text: "the kubelet is changing the owner of every file, for the pod's fsGroup; fsGroupChangePolicy: OnRootMismatch skips that the next time"},
	{pattern: matching(`operation (with the given|for|on) .*(already exists|in progress)|operation already exists|already an operation|operation pending for volume`), weight: timeout,
		text: "an earlier call for this volume is still running in the driver, which turns the retries away; the cause is whatever that first call waits for, and only the driver's log has it"},
	{pattern: matching(`code = DeadlineExceeded desc = (context deadline exceeded|stream terminated.*)"?$|code = Canceled desc = context canceled$`), weight: timeout,
		text: "the driver did not answer in time; only its log says what it was waiting for"},
	{pattern: matching(`UnauthorizedOperation|AccessDenied|AuthorizationFailed|NoCredentialProviders|failed to refresh cached credentials|is not authorized to perform`), weight: specific,
		text: "the driver has no credentials for its cloud, or they lack that permission; the cloud's administrator must grant it to the driver's account"},
	{pattern: matching(`rpc error: code = `), weight: specific,
		text: "the call to the driver ended with this error, so look at the driver, its settings and its storage; Kubernetes only retries"},
	{pattern: matching(`(Unable to (attach or )?mount volumes|unmounted volumes=).*(timed out waiting for the condition|timeout expired|context deadline exceeded|context canceled|: timeout$)`), weight: vague, blocker: Silent,
		text: "the kubelet says this of any volume that is not ready after two minutes, so it names no cause"},
	{pattern: matching(`^Unable to (attach or )?mount volumes[^:]*(: (unmounted|unattached) volumes=[^:]*)?(:| ?\.\.\.|: t[a-z ]*)?$`), weight: vague, blocker: Silent,
		text: "the message is cut off before its reason, which is mostly that the kubelet's wait ran out"},
	{pattern: matching(`^Error syncing pod|^[^:]*(: )?(timed out waiting for the condition|context deadline exceeded)$`), weight: vague,
		text: "a wait ran out, and the message does not say why"},
}

// reading is a meaning with the names that one message puts into it.
type reading struct {
	*meaning
	names map[string]string
}

// read returns what a message is known to mean.
func read(message string, byScheduler bool) (readings []reading) {
	table := meanings
	if byScheduler {
		table = schedulerMeanings
		// What follows is about preemption, and repeats the reasons.
		message, _, _ = strings.Cut(message, " preemption:")
	}
	message = strings.Join(strings.Fields(message), " ")
	for i := range table {
		groups := messages.Match(table[i].pattern, message)
		if groups == nil {
			continue
		}
		readings = append(readings, reading{&table[i], groups})
		if !byScheduler {
			break
		}
	}
	return readings
}

func (r reading) String() string {
	return strings.NewReplacer("${driver}", cmp.Or(r.names["driver"], "the driver"), "${node}", r.names["node"], "${other}", r.names["other"]).Replace(r.text)
}

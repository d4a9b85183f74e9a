package triage

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/messages"
)

// Cause is a kind of reason for which an operation fails.
type Cause string

// The causes that code tells apart. The table below has more.
const (
	NotRegistered     Cause = "driver not registered"
	NoCSINode         Cause = "no CSINode"
	NotOnNode         Cause = "no plugin on the node"
	NoTopology        Cause = "no topology"
	NoSecret          Cause = "no Secret"
	NoClass           Cause = "no StorageClass"
	NoVolume          Cause = "no PV"
	VolumeTerminating Cause = "PV terminating"
	StillAttached     Cause = "still attached"
	Selector          Cause = "selector"
	NoSource          Cause = "no data source"
	SourceNotReady    Cause = "snapshot not ready"
	SourceTooLarge    Cause = "source too large"
	NoSnapshotClass   Cause = "no VolumeSnapshotClass"
	NoDefaultClass    Cause = "no default VolumeSnapshotClass"
	NoClaim           Cause = "no PVC"
	ClaimNotBound     Cause = "PVC not bound"
	MultiAttach       Cause = "attached elsewhere"
	ForcedDetach      Cause = "forced detach"
	NoAttacher        Cause = "no answer from the attacher"
	NoProvisioner     Cause = "no answer from the provisioner"
	Forbidden         Cause = "forbidden"

	driverError       Cause = "driver error"
	driverTimeout     Cause = "driver timeout"
	driverBusy        Cause = "driver busy"
	driverUnreachable Cause = "driver unreachable"
	mountTimeout      Cause = "volumes not mounted"
	noAttachment      Cause = "no attachment"
	apiError          Cause = "API error"
	plainError        Cause = "other error"
	unknown           Cause = "unknown"
)

// Diagnosis is what an error says.
type Diagnosis struct {
	Cause Cause
	// Code is the gRPC code of the driver's answer, if there is one. Message is its text, or else the whole error.
	Code, Message string
	// Subject is what the cause is about, such as the Secret that is missing. It may be "namespace/name".
	Subject string
}

// weight ranks failures by how much they explain.
type weight int

const (
	// routine failures also happen in a healthy cluster.
	routine weight = iota
	// aside is for failures that often have nothing to do with the trouble at hand.
	aside
	// symptom is for a component that only waits for another.
	symptom
	// general is for a failure that stops a whole component.
	general
	// partial is for the place where an operation fails, when the text does not say why.
	partial
	specific
)

// cause says how to recognise a Cause, and what it means. In its texts, SUBJECT stands for what the pattern captures,
// and METHOD for the operation's CSI method.
type cause struct {
	name    Cause
	weight  weight
	pattern *regexp.Regexp
	because string
	// who says who must act. It is empty if the text does not show why the operation fails.
	who     string
	collect string
}

func knownCause(name Cause, w weight, pattern, because, who, collect string) cause {
	return cause{name, w, regexp.MustCompile(pattern), because, who, collect}
}

const (
	administrator = "the cluster's administrator"
	installer     = "whoever installed the driver"
	owner         = "the owner of the PVC"
	driverLog     = "the driver's own log from that time"
	nodePlugin    = "kubectl get csinode -o yaml, and the logs of the driver's pod on that node, node-driver-registrar included"
	attachments   = "kubectl get volumeattachment -o yaml, and the attacher's log"
)

// answers classifies an error of gRPC by "CODE: MESSAGE". The first patterns are gRPC's own words, not a driver's.
var answers = []cause{
	knownCause(driverUnreachable, partial,
		`^(?:Unavailable: (?:connection error: .*dial unix|transport is closing|error reading from server: (?:EOF|read unix)|all SubConns|grpc: the connection is unavailable|connection closed|write unix)|DeadlineExceeded: (?:latest|received context error while waiting for new LB).*dial unix)`,
		"nothing answers on the driver's socket, or the connection breaks during the call", "",
		"the state of the driver's pod, and its log with kubectl logs --previous"),
	knownCause(driverTimeout, partial,
		`^(?:(?:DeadlineExceeded|Canceled): (?:context (?:deadline exceeded|canceled)|stream terminated by RST_STREAM.*)?$)`,
		"the driver does not finish METHOD before the caller's timeout", "", driverLog+", which shows what it waits for"),
	knownCause(driverBusy, partial, `(?i)^Aborted: (?:pending$|.*operation.*(?:already exists|in progress|pending)|.*already in progress)`,
		"the driver says that an earlier operation on it is still running", "", driverLog+", back to the first call for this volume"),
	knownCause("empty error", partial, `^\w+: (?:\.\.\.|…)?$`, "METHOD fails, and the error's text is empty or cut off", "", "the whole line, and "+driverLog),
	knownCause(driverError, specific, ``, "the driver answers METHOD with an error",
		"whoever runs the driver and its storage. Kubernetes only passes this error on, and csisim cannot see what lies behind it", driverLog),
}

// causes classifies the errors of Kubernetes and of the sidecars, in their own words.
var causes = []cause{
	knownCause("not for this node", symptom, `no relationship found between node`,
		"the API server knows of nothing that ties the object to this node, as when the object or the pod is gone", "", "kubectl get pod,pvc -o wide, and "+attachments),
	knownCause(Forbidden, specific, `is forbidden: User "[^"]*" cannot (\w+ resource "[^"]+"|\w+ [\w./]+)`,
		"the API server does not authorize it to SUBJECT", installer+" or the component, by checking the RBAC rules of the user that the error names", ""),
	knownCause("API not served", specific, `the server could not find the requested resource(?: \(\w+ ([\w.]+))?|no matches for kind`,
		"the API server does not serve the kind or the version that it asks for", administrator+", by installing the CRDs, or versions of the sidecar, the CRDs and Kubernetes that fit each other",
		"kubectl api-resources, and the sidecar's version"),
	knownCause("conflict", routine, messages.Conflict, "another writer changed the object first, which is common, and harmless if a retry follows", "", ""),
	knownCause("stale finalizers", specific, `no new finalizers can be added if the object is being deleted`,
		"its write would add a finalizer to an object that is already being deleted", "nobody, if a retry succeeds; otherwise "+administrator, "the object's YAML"),
	knownCause("webhook", specific, `(?:failed calling webhook|admission webhook) "([^"]+)"`, "the admission webhook SUBJECT fails or refuses the write", "whoever runs that webhook", ""),
	knownCause("zero capacity", specific, `to 0 failed.*must be greater than zero`, "the driver reported a new capacity of 0, which the API server refuses for a PV", "the driver's authors", driverLog),

	knownCause(NotRegistered, specific, messages.NotRegistered,
		"the driver SUBJECT is not registered with this node's kubelet", installer+": its node plugin must run on this node, and register under that name", nodePlugin),
	knownCause(NoCSINode, specific, messages.NoCSINode,
		"there is no CSINode SUBJECT: the node is gone, or has not registered", administrator, "kubectl get node,csinode"),
	knownCause(NotOnNode, specific, messages.NotInCSINode+`|`+messages.NoTopologyKey+`|node "([^"]+)" has no NodeID annotation|cannot find NodeID for driver "[^"]*" for node "([^"]+)"`,
		"the driver is not registered on node SUBJECT, or reports no topology there", installer+": its node plugin must run and register on that node", nodePlugin),
	knownCause(NoTopology, specific, messages.NoTopology, "no node has registered the driver with a topology", installer+": its node plugin must run and register", nodePlugin),
	knownCause("topology mismatch", specific, `is not in (?:requisite|allowed topologies)|does not match topology keys from CSINode|were not found on any nodes`,
		"the topology labels of the nodes do not fit those that the driver or the StorageClass asks for", administrator, "kubectl get csinode,storageclass -o yaml, and kubectl get node --show-labels"),
	knownCause("no Node", specific, `\bnodes? "([^"]+)" not found`, "the Node SUBJECT does not exist", administrator, "kubectl get node,volumeattachment, and the PVC's selected-node annotation"),
	knownCause(NoSecret, specific, `error getting secret (?P<name>\S+) in namespace (?P<namespace>[^\s:]+): secrets "[^"]+" not found|(?:failed to load secret "|SecretRef )([^"/ ]+/[^" :]+).*secrets "[^"]+" not found|`+messages.NoSecret,
		"the Secret SUBJECT does not exist", administrator+", by creating it or correcting the reference to it", ""),
	knownCause("no ConfigMap", aside, messages.NoConfigMap, "the ConfigMap SUBJECT does not exist", "the owner of the pod", ""),
	knownCause(NoSnapshotClass, specific, messages.NoSnapshotClass+`|failed to retrieve snapshot class (\S+) from the informer`, "the VolumeSnapshotClass SUBJECT does not exist", administrator, ""),
	knownCause(NoDefaultClass, specific, messages.NoDefaultSnapshotClass,
		"the snapshot names no VolumeSnapshotClass, and none is the default for its driver", "the owner of the snapshot, by naming a class, or "+administrator, ""),
	knownCause("several default classes", specific, messages.SeveralDefaultSnapshotClasses, "several VolumeSnapshotClasses are the default for its driver", administrator, ""),
	knownCause(NoClass, specific, messages.NoClass, "the StorageClass SUBJECT does not exist", administrator+" or "+owner, "kubectl get storageclass"),
	knownCause(VolumeTerminating, specific, messages.VolumeTerminating,
		"someone has deleted the PV SUBJECT, and the attacher attaches no PV that is Terminating", administrator, "kubectl get pv,pvc,volumeattachment -o yaml"),
	knownCause(NoVolume, specific, `persistentvolumes? "([^"]+)" not found`,
		"the PV SUBJECT no longer exists", administrator+". No retry can succeed without the PV, which has the volume's id", "kubectl get pv,volumeattachment -o yaml"),
	knownCause(StillAttached, partial, messages.StillAttached,
		"it is still attached to node SUBJECT, and the provisioner deletes no volume that has a VolumeAttachment",
		administrator+", if it lasts. The provisioner's lines do not show why it is not detached", attachments),
	knownCause(Selector, specific, messages.HasSelector,
		"the PVC has a selector, and the provisioner creates no volume for such a PVC", owner+", by removing the selector or creating a PV that it matches", ""),
	knownCause("bad class", specific, `found unknown parameter key|secrets specified in parameters|error resolving value|fstype specified in parameters with both`,
		"the StorageClass has a parameter that the sidecar refuses", "the author of the StorageClass", ""),
	knownCause("no capability", specific, `CSI driver does not support ([\w ]*\w)|CSI driver neither supports controller (resize)`, "the driver does not advertise SUBJECT", installer+" or "+owner, ""),
	knownCause("small volume", specific, `created volume capacity \d+ less than requested`, "the driver created a volume that is smaller than was asked for", "the driver's authors", driverLog),
	knownCause("source ignored", specific, `volume content source missing`, "the driver's answer to CreateVolume does not name the snapshot or volume that it was to copy", "the driver's authors", driverLog),
	knownCause(SourceTooLarge, specific, `is less than the size \d+ for the source snapshot ?([\w.-]*)|must be greater than or equal in size to the specified PVC data source`,
		"the PVC asks for less than the size of its data source", owner, ""),
	knownCause("volume mode", specific, `modifies the mode of the source volume|must have the same volume mode`, "the PVC's volumeMode differs from that of its data source", owner, ""),
	knownCause(NoSource, specific, `volumesnapshots?\.snapshot\.storage\.k8s\.io "([^"]+)" not found`, "the VolumeSnapshot SUBJECT does not exist", owner, "kubectl get volumesnapshot -A"),
	knownCause(SourceNotReady, partial, `snapshot (\S+) is not (?:Ready|bound)`, "its source, the VolumeSnapshot SUBJECT, is not ready", "",
		"kubectl get volumesnapshot,volumesnapshotcontent -o yaml, and the snapshotter's log"),
	knownCause("source terminating", specific, `(?:snapshot|PVC DataSource) (\S+) is (?:currently )?being deleted`, "its data source SUBJECT is being deleted", owner, ""),
	knownCause(NoClaim, specific, messages.NoClaim+`|cannot get claim from snapshot`, "the PVC SUBJECT does not exist", "the owner of what refers to it", "kubectl get pvc -A"),
	knownCause(ClaimNotBound, partial, `the PVC (\S+) is not yet bound|must have a status of Bound|PVC is not bound`, "the PVC that it needs is not bound", "", "kubectl describe pvc, and the provisioner's log"),
	knownCause("PVC terminating", specific, `PVC is being deleted|claim (?:because it )?is being deleted`, "the PVC is being deleted", owner, ""),
	knownCause("not CSI", specific, messages.NotCSI, "the PV is not a CSI volume", "the owner of the snapshot", "the PV's YAML"),
	knownCause("no content", specific, `VolumeSnapshotContent is missing|requests an non-existing content`, "its VolumeSnapshotContent does not exist", administrator, "kubectl get volumesnapshot,volumesnapshotcontent -o yaml"),
	knownCause("restore in progress", specific, messages.RestoreInProgress, "a PVC that is not bound yet is being restored from it", "the owner of that PVC", "kubectl describe pvc"),

	knownCause("disk in use", specific, `(?:Volume|Already)InUse|already attached to (?:an|another) (?:instance|node|VM)|is already being used by`,
		"the cloud has the disk attached to another machine", administrator+", by finding that machine and why the disk was not detached there", "the disk's attachments in the cloud, and "+attachments),
	knownCause("no machine", specific, `instance not found|No VM found`, "the cloud provider does not find the node's machine", administrator, "kubectl get node -o yaml, and the cloud's list of machines"),

	knownCause(MultiAttach, partial, messages.AttachedElsewhere,
		"its access mode allows one node, and Kubernetes still has it attached to another", "",
		"the pods that use the PVC, the state of the other node, and "+attachments+". They show whether a pod still runs there, the node is down, or the detach fails"),
	knownCause(ForcedDetach, partial, `maxWaitForUnmountDuration|out-of-service taint|Force detaching a volume`,
		"the node has not reported it as unmounted, so it is detached by force", "", "the state of that node, and its kubelet's log"),
	knownCause("still mounted", symptom, `because it is still mounted|is still mounted on node|is still in use by node`, "the node still reports it as in use", "", "the state of that node, and its kubelet's log"),
	knownCause(NoAttacher, symptom, messages.AttacherTimeout,
		"the attacher has not reported an outcome in time", "", attachments+", and the state of the driver's controller pod"),
	knownCause("attachment terminating", symptom, messages.AttachmentTerminating, "its VolumeAttachment is still being deleted", "", attachments),
	knownCause(noAttachment, symptom, `volumeattachments?(?:\.storage\.k8s\.io)? "[^"]+" not found|no existing VolumeAttachment found|is not attached for volume attachment`,
		"its VolumeAttachment is missing, or not attached", "", attachments),
	knownCause("not attached", symptom, `not (?:yet )?attached according to node`, "the Node's status does not list it as attached", "", attachments+", and kube-controller-manager's log"),
	knownCause("not reported", routine, `has not been added to the list of VolumesInUse`, "the kubelet has yet to report it as in use, which is normal for some seconds", "", "the kubelet's later lines about this volume"),
	knownCause(NoProvisioner, symptom, `aiting for a volume to be created`, "it waits for an external provisioner, which has made no PV", "",
		"the provisioner's log, the state of its pod, and kubectl get storageclass,csidriver"),
	knownCause("no PV to bind", specific, messages.NoVolumeToBind, "the PVC has no StorageClass, and no PV fits it", owner+" or "+administrator, "kubectl get storageclass,pv"),
	knownCause("PV mismatch", specific, messages.CannotBind, "the PV that it names does not fit it", owner, "kubectl get pv,pvc -o yaml"),
	knownCause("PV lost", specific, `Bound claim has lost`, "the PV to which it was bound is gone", administrator, "kubectl get pv,pvc -o yaml"),
	knownCause("no volume plugin", specific, `no (?:deletable |provisionable )?volume plugin matched`, "Kubernetes has no built-in plugin for this volume or StorageClass", administrator, "kubectl get storageclass,pv -o yaml"),
	knownCause("external resize", routine, messages.ExternalResize, "it leaves that to an external resizer, as it does for every CSI volume", "", "the resizer's log"),
	knownCause("node affinity", specific, `no matching NodeSelectorTerms`, "the node's labels do not match the PV's node affinity", administrator, "the PV's YAML, and kubectl get node --show-labels"),
	knownCause("single pod", specific, `uses the ReadWriteOncePod access mode and is already in use`, "it is ReadWriteOncePod, and another pod uses it", "the owner of the pods", ""),
	knownCause("lifecycle mode", specific, `volume mode "(\w+)" not supported by driver`, "the CSIDriver object is missing, or does not allow SUBJECT volumes", installer, "kubectl get csidriver -o yaml"),
	knownCause("fsGroup", specific, `applyFSGroup failed`, "it cannot change the ownership of the volume's files to the pod's fsGroup", "the owner of the pod, or "+installer, "the pod's securityContext, the CSIDriver's fsGroupPolicy, and "+driverLog),
	knownCause("slow fsGroup", aside, `setting volume ownership could be slow`,
		"it first gives every file to the pod's fsGroup, which can outlast its timeout if there are many", "", "the number of files on the volume, and the pod's fsGroupChangePolicy"),
	knownCause("no volume data", specific, `vol_data\.json: no such file|failed to (?:load|open) volume data file`, "it cannot read the file vol_data.json, which names the volume's driver and id", "the node's administrator", "a listing of that folder, and the kubelet's earlier lines about the volume"),
	knownCause("other mounts", specific, `still mounted by other references`, "the staged volume is still mounted at another path on the node", "the node's administrator", "the output of findmnt on the node"),
	knownCause("broken mount", specific, `(?i)(transport endpoint is not connected|stale (?:NFS )?file handle|host is down)`, "a mount on the node is broken: SUBJECT", "the node's administrator", driverLog+", and whether its pod restarted"),
	knownCause("mount busy", specific, `umount: .*target is busy|(?:remove|unlinkat) .*device or resource busy`, "something on the node still uses the mount", "the node's administrator", "the output of fuser and findmnt on the node"),
	knownCause("not empty", specific, `(?:remove|clean) .*directory not empty`, "the folder that it must remove after the unmount still has files in it", "the node's administrator", "a listing of that folder, and "+driverLog),
	knownCause("orphaned pod", aside, `rphaned pod "[^"]*" found, but`, "the pod is gone, and it cannot remove the folders of the pod's volumes",
		"the node's administrator. The text does not show how they were left behind", "a listing of the pod's folder under /var/lib/kubelet/pods, and the output of findmnt"),
	knownCause(mountTimeout, symptom, `unmounted volumes=|timeout expired waiting for volumes`, "the pod's volumes were not ready in time, which says nothing of the reason", "",
		"the kubelet's lines that have \"failed for volume\", kubectl describe pod, "+attachments),

	knownCause("no registration socket", partial, `dial failed at socket`, "nothing answers on the socket of the driver's node-driver-registrar", "", nodePlugin),
	knownCause("no socket", general, `Still connecting|ed to connect to (?:the )?CSI driver|error connecting to CSI driver`, "nothing answers on the socket that it was given", "",
		"the state and the log of the driver's container in the same pod, and the socket's path in both containers"),
	knownCause(driverUnreachable, partial, `Lost connection|dial unix .*(?:connection refused|no such file)`, "nothing answers on the driver's socket, or the connection breaks during the call", "",
		"the state of the driver's pod, and its log with kubectl logs --previous"),
	knownCause("unknown flag", specific, `flag provided but not defined: (\S+)`, "this version does not have the flag SUBJECT", installer, ""),
	knownCause("crash", partial, `^(?:panic: |fatal error: |Observed a panic)`, "it crashes", "", "the whole stack trace and the image's version, for the program's authors"),
	knownCause(apiError, partial, `etcdserver:|Internal error occurred|Timeout: request did not|unable to handle the request|[tT]oo many requests|client rate limiter|Unauthorized$|`+
		`(?:Get|Put|Post|Patch|Delete) "?https://[^ ]+/apis?/`, "its requests to the API server fail", "", "the health of the API server and etcd, and of the network from that pod"),
	knownCause("lost Lease", general, `[sS]topped leading|leaderelection lost|ailed to renew lease`, "it did not renew the Lease in time, and so exits", "", "the lines before this one, and the health of the API server"),
	knownCause(driverTimeout, partial, `^context deadline exceeded$`, "it does not finish before its timeout", "", driverLog),
	// Such an error speaks for itself, like a driver's. One without these words may be cut off before its reason.
	knownCause(plainError, specific, `(?i)not found|(?:does not|doesn't) exist|no such|denied|invalid|already (?:exists|in use)|exit status \d|not support|`+
		`unsupported|refused|resource busy|unknown service|exceeds|not allowed|read-only file system|no space left`,
		quotedOnly.because, quotedOnly.who, quotedOnly.collect),
	knownCause(unknown, partial, ``, "csisim does not know this error", "", "the lines around it, "+driverLog+", and kubectl describe of the object"),
}

var (
	rpcError = regexp.MustCompile(`rpc error: code = (\w+)(?: desc ?=? ?((?s).*))?`)
	// apiWrite matches a request to the API server, whose error may come from etcd's gRPC.
	apiWrite = regexp.MustCompile(`could not (?:mark|save|add)|failed to mark|Failed to save|can't patch|etcdserver:`)
)

// quotedOnly is for an error that csisim does not know, but that is whole.
var quotedOnly = knownCause(unknown, partial, ``, "the attempt ends with the error below",
	administrator+". csisim does not know this error, and only quotes it", "the lines around it, and kubectl describe of the object")

// emptyEnding matches an error whose reason was left out, by whoever pasted it or by the program.
var emptyEnding = regexp.MustCompile(`(?:\.\.\.|…|:|nil>\)?| (?:with|for|to|of|the|on|in))["\s]*$`)

// notSeen replaces NoVolume if the text also shows the PV.
var notSeen = knownCause(NoVolume, partial, ``, "it does not find the PV SUBJECT, although the text shows that PV: either it was made later, or the sidecar's cache lacks it", "",
	"the PV's creationTimestamp, and the sidecar's log from its start, for errors of its watches")

// NoteObjects takes into account the objects that are shown beside the log.
func (r *Report) NoteObjects(objects []runtime.Object) {
	for i := range r.Failures {
		if f := &r.Failures[i]; f.Cause == NoVolume && slices.ContainsFunc(objects, func(object runtime.Object) bool {
			volume, ok := object.(*corev1.PersistentVolume)
			return ok && volume.Name == f.Subject && volume.Status.Phase != "" && volume.DeletionTimestamp == nil
		}) {
			f.cause = &notSeen
		}
	}
}

// Diagnose classifies an error.
func Diagnose(text string) Diagnosis {
	d, _ := diagnose(text)
	return d
}

func diagnose(text string) (Diagnosis, *cause) {
	d, table, subject := Diagnosis{Message: text}, causes, text
	if at := rpcError.FindStringSubmatchIndex(text); at != nil && !apiWrite.MatchString(text[:at[0]]) {
		found := rpcError.FindStringSubmatch(text)
		d.Code, d.Message = found[1], withoutClosingQuote(found[2])
		table, subject = answers, d.Code+": "+d.Message
	}
	// The last pattern of each table matches anything.
	c := &table[slices.IndexFunc(table, func(c cause) bool { return c.pattern.MatchString(subject) })]
	d.Cause, d.Subject = c.name, subjectOf(c.pattern, subject)
	return d, c
}

// subjectOf returns what a pattern captures. Of a node and its driver, that is the node.
func subjectOf(pattern *regexp.Regexp, text string) string {
	switch groups := messages.Match(pattern, text); {
	case groups["node"] != "":
		return groups["node"]
	case groups["namespace"] != "":
		return groups["namespace"] + "/" + groups["name"]
	}
	return captured(pattern, text)
}

// withoutClosingQuote removes the end of a quotation that began before the text did.
func withoutClosingQuote(text string) string {
	text = strings.TrimRight(text, " `")
	if strings.Count(text, `"`)%2 == 1 {
		return strings.TrimSuffix(text, `"`)
	}
	return text
}

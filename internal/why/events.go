package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// stage is the part of an object's life that a report is about.
type stage int

const (
	// unrelated is for a Warning that is not known to be about storage.
	unrelated stage = iota
	provisioning
	scheduling
	attaching
	mounting
	resizing
	snapshotting
	detaching
	deleting
)

// stages has the reasons of the Events that tell of a failure or a wait.
var stages = map[string]stage{
	"ProvisioningFailed": provisioning, "FailedBinding": provisioning, "VolumeMismatch": provisioning, "ClaimLost": provisioning,
	"ClaimMisbound": provisioning, "ExternalProvisioning": provisioning, "Provisioning": provisioning,
	"WaitForFirstConsumer": provisioning, "WaitForPodScheduled": provisioning,
	"FailedScheduling":   scheduling,
	"FailedAttachVolume": attaching,
	"FailedMount":        mounting, "FailedMapVolume": mounting, "VolumePermissionChangeInProgress": mounting,
	"VolumeResizeFailed": resizing, "FileSystemResizeFailed": resizing, "VolumeModifyFailed": resizing,
	"ExternalExpanding": resizing, "Resizing": resizing, "FileSystemResizeRequired": resizing,
	"CreatingSnapshot": snapshotting, "SnapshotContentCreationFailed": snapshotting, "SnapshotCreationFailed": snapshotting,
	"SnapshotContentCheckandUpdateFailed": snapshotting, "GetSnapshotClassFailed": snapshotting, "SnapshotFinalizerError": snapshotting,
	"SetDefaultSnapshotClassFailed": snapshotting, "SnapshotContentMissing": snapshotting, "SnapshotContentMisbound": snapshotting,
	"SnapshotBindFailed": snapshotting, "SnapshotStatusUpdateFailed": snapshotting, "SnapshotPVCSourceMissing": snapshotting,
	"FailedDetachVolume": detaching,
	"VolumeFailedDelete": deleting, "VolumeFailedRecycle": deleting, "SnapshotDeleteError": deleting, "SnapshotDeletePending": deleting,
	"SnapshotContentObjectDeleteError": deleting, "FailedKillPod": deleting, "FailedUnMount": deleting,
}

// ends has the reasons of the Events which show that some stages are over.
var ends = map[string][]stage{
	"ProvisioningSucceeded": {provisioning}, "Scheduled": {scheduling}, "FailedAttachVolume": {scheduling}, "FailedMount": {scheduling},
	"SuccessfulAttachVolume": {scheduling, attaching}, "SnapshotReady": {snapshotting},
	"VolumeResizeSuccessful": {resizing}, "FileSystemResizeSuccessful": {resizing}, "FileSystemResizeRequired": {resizing},
	"VolumeModifySuccessful": {resizing},
	// The kubelet turns to the sandbox and the containers only when all volumes are mounted.
	"Pulling": podStart, "Pulled": podStart, "Created": podStart, "Started": podStart, "FailedCreatePodSandBox": podStart,
}

var podStart = []stage{scheduling, attaching, mounting}

var aboutStorage = regexp.MustCompile(`(?i)volume|snapshot|claim|mount|storage|\bcsi|\bpvc`)

// stageOf goes by the message if the reason was not pasted.
func stageOf(event *corev1.Event) stage {
	// The container runtime, too, can keep a pod from stopping.
	if event.Reason == "FailedKillPod" && !aboutStorage.MatchString(event.Message) {
		return unrelated
	}
	if known, is := stages[event.Reason]; is || event.Reason != "" {
		return known
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToLower(event.Message), part) })
	}
	switch {
	case has("nodes are available", "unbound immediate"):
		return scheduling
	case has("attachvolume.", "multi-attach", "waiting for detach for volume") && !has("succeeded"):
		return attaching
	case has("detachvolume."):
		return detaching
	case has("unmountvolume."):
		return deleting
	case has("mountvolume.", "mapvolume.", "mount volumes") && !has("succeeded"):
		return mounting
	case has("failed to provision", "waiting for a volume", "first consumer", "no persistent volumes"):
		return provisioning
	}
	return unrelated
}

// complains reports whether an Event tells of a failure or a wait.
func complains(event *corev1.Event) bool {
	return event.Message != "" && (stageOf(event) != unrelated || event.Type == corev1.EventTypeWarning ||
		event.Reason == "" && len(read(event.Message, false)) > 0)
}

func eventReport(event *corev1.Event, intro string) report {
	r := newReport(stageOf(event), intro, event.Message)
	// The container runtime and the network plugin also answer with errors of gRPC.
	if r.stage == unrelated && event.Reason != "" && !aboutStorage.MatchString(event.Reason+event.Message) {
		r.readings = nil
	}
	// These reasons tell of progress, so a message of theirs that is not well known is no failure.
	if len(r.readings) == 0 && (progress(event) >= 0 || event.Reason == "CreatingSnapshot") {
		r.readings = []reading{{meaning: &meaning{weight: vague}}}
	}
	return r
}

// progress places the reasons of routine waits in their order, and is negative for any other.
func progress(event *corev1.Event) int {
	return slices.Index([]string{"WaitForFirstConsumer", "WaitForPodScheduled", "ExternalExpanding", "ExternalProvisioning", "Resizing", "Provisioning"}, event.Reason)
}

// isCutOff reports whether a pasted row ends before it says anything: in the columns before its message, or in words with
// which another message begins.
func isCutOff(event *corev1.Event, others []*corev1.Event) bool {
	return event.UID == "" && (len(strings.Fields(event.Message)) < 2 || strings.HasPrefix(event.Message, "(x") ||
		slices.ContainsFunc(others, func(other *corev1.Event) bool {
			return len(other.Message) > len(event.Message) && strings.HasPrefix(other.Message, event.Message)
		}))
}

func describeEvent(event *corev1.Event) string {
	text := strings.TrimSpace("Event " + event.Reason)
	if count := apiobject.TimesSeen(event); count > 1 {
		text += fmt.Sprintf(", seen %s,", times(count))
	}
	return text + " says: "
}

// introduce is describeEvent for an Event of an object. If nothing else is known of the object, it says when the Event is old.
func (e *Explainer) introduce(object metav1.Object, event *corev1.Event) string {
	// What goes on failing is tried again within this time.
	const longestBackOff = 5 * time.Minute
	text := "its " + describeEvent(event)
	if age := e.newestEvent.Sub(apiobject.LastSeen(event)); e.stubs[object] && !apiobject.LastSeen(event).IsZero() && age > longestBackOff {
		return fmt.Sprintf("this may be over, as other Events are %v newer: %s", age.Truncate(time.Minute), text)
	}
	return text
}

// kindAbout returns the kind of an Event's object. If that was not pasted, the stage gives it away.
func kindAbout(event *corev1.Event) string {
	if kind := event.InvolvedObject.Kind; kind != "" {
		return kind
	}
	switch stage := stageOf(event); {
	case stage == provisioning || stage == resizing || event.Reason == "ProvisioningSucceeded" || strings.HasSuffix(event.Reason, "Successful"):
		return "PersistentVolumeClaim"
	case strings.Contains(event.Reason, "Snapshot"):
		return "VolumeSnapshot"
	case strings.HasPrefix(event.Reason, "VolumeFailed"):
		return "PersistentVolume"
	}
	return "Pod"
}

// indexEvents sorts the stored Events by their object, oldest first. In a dump, an object of which there are only Events
// is added as a partial one.
func (e *Explainer) indexEvents() {
	type kindAndName struct{ kind, name string }
	named := map[kindAndName][]metav1.Object{}
	for _, o := range e.state.Objects {
		key := kindAndName{strings.ToLower(kindOf(o.Object)), o.GetName()}
		named[key] = append(named[key], o.Object)
	}
	events := all[*corev1.Event](e, nil)
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return apiobject.LastSeen(a).Compare(apiobject.LastSeen(b)) })
	if len(events) > 0 {
		e.newestEvent = apiobject.LastSeen(events[len(events)-1])
	}
	mentioned := mentionedObjects(events)
	for _, event := range events {
		about := event.InvolvedObject
		// A describe that has lost its head is an object without a name, and these are its Events.
		headless := len(named[kindAndName{strings.ToLower(kindAbout(event)), ""}]) > 0
		if only := mentioned[kindAbout(event)]; about.Name == "" && event.UID == "" && len(only) == 1 && !headless {
			about.Namespace, about.Name = only[0].Namespace, only[0].Name
		}
		key := kindAndName{strings.ToLower(kindAbout(event)), about.Name}
		at := slices.IndexFunc(named[key], func(o metav1.Object) bool { return sameNamespace(o.GetNamespace(), about.Namespace) })
		if at < 0 && about.Name == "" && event.UID != "" {
			// The Event is whole, and about nothing.
			continue
		} else if at < 0 {
			stub := e.addStub(kindAbout(event), cmp.Or(about.Namespace, event.Namespace), about.Name)
			if stub == nil {
				continue
			}
			at, named[key] = len(named[key]), append(named[key], stub)
		}
		// Another UID is that of an earlier object with this name, such as a StatefulSet's pod.
		if object := named[key][at]; about.UID == "" || object.GetUID() == "" || about.UID == object.GetUID() {
			e.events[object] = append(e.events[object], event)
		}
	}
	for _, stub := range findAll(e, func(o metav1.Object) bool { return e.stubs[o] && o.GetName() == "" }) {
		e.handOverEvents(stub)
	}
}

// handOverEvents gives the Events that name no object to the only object of their kind, if it waits where they say.
func (e *Explainer) handOverEvents(stub metav1.Object) {
	others := findAll(e, func(o metav1.Object) bool { return o != stub && e.refs[o].Kind == e.refs[stub].Kind })
	if len(others) != 1 || len(e.events[others[0]]) > 0 || !e.isUnsettled(others[0]) ||
		slices.ContainsFunc(e.currentEvents(stub), func(event *corev1.Event) bool { return !e.isAt(others[0], stageOf(event)) }) {
		return
	}
	e.events[others[0]], e.events[stub] = e.events[stub], nil
}

var objectInMessage = regexp.MustCompile(`(?:Successfully assigned|provisioning volume for claim|Waiting for a snapshot) "?([a-z0-9-]+)/([a-z0-9.-]+)`)

// mentionedObjects returns, by kind, the objects that are named in the messages of Events which were pasted without theirs.
func mentionedObjects(events []*corev1.Event) map[string][]types.NamespacedName {
	mentioned := map[string][]types.NamespacedName{}
	for _, event := range events {
		if match := objectInMessage.FindStringSubmatch(event.Message); match != nil && event.InvolvedObject.Name == "" {
			if kind, name := kindAbout(event), (types.NamespacedName{Namespace: match[1], Name: match[2]}); !slices.Contains(mentioned[kind], name) {
				mentioned[kind] = append(mentioned[kind], name)
			}
		}
	}
	return mentioned
}

// addStub stands in for an object that only Events name. It returns nil if the dump shows that the object is gone.
func (e *Explainer) addStub(kind, namespace, name string) (stub metav1.Object) {
	ref := trace.Ref{Kind: names.KindNamed(kind).InTrace(), Namespace: namespace, Name: name}
	switch ref.Kind {
	case names.Pod:
		stub = &corev1.Pod{}
	case names.PVC:
		stub = &corev1.PersistentVolumeClaim{}
	case names.VS:
		stub = &snapshotv1.VolumeSnapshot{}
	case names.PV:
		stub, ref.Namespace = &corev1.PersistentVolume{}, ""
	case names.VA:
		stub, ref.Namespace = &storagev1.VolumeAttachment{}, ""
	case names.VSC:
		stub, ref.Namespace = &snapshotv1.VolumeSnapshotContent{}, ""
	}
	// Nobody dumps CSINodes and leaves out these kinds, unless the cluster has none of them.
	if stub == nil || e.includes(ref.Kind, ref.Namespace) || e.includes(names.CSINode, "") && ref.Kind != names.VS && ref.Kind != names.VSC {
		return nil
	}
	stub.SetNamespace(ref.Namespace)
	stub.SetName(name)
	e.refs[stub], e.partial[stub], e.stubs[stub] = ref, true, true
	e.state.Objects = append(e.state.Objects, Object{Ref: ref, Object: stub})
	return stub
}

// currentEvents returns an object's complaints that no later Event has overtaken, the latest first.
func (e *Explainer) currentEvents(object metav1.Object) (current []*corev1.Event) {
	events := slices.DeleteFunc(slices.Clone(e.events[object]), func(event *corev1.Event) bool { return isCutOff(event, e.events[object]) })
	for i, event := range slices.Backward(events) {
		if complains(event) && !slices.ContainsFunc(events[i+1:], func(later *corev1.Event) bool { return overtakes(later, event) }) {
			current = append(current, event)
		}
	}
	// The binder repeats its waits after the provisioner has got further.
	return slices.DeleteFunc(current, func(event *corev1.Event) bool {
		return progress(event) >= 0 && slices.ContainsFunc(events, func(other *corev1.Event) bool { return progress(other) > progress(event) })
	})
}

// overtakes reports whether a later Event makes an earlier one obsolete.
func overtakes(later, earlier *corev1.Event) bool {
	if a, b := volumeIn(later.Message), volumeIn(earlier.Message); a != "" && b != "" && a != b {
		return false
	}
	stage := stageOf(earlier)
	if slices.Contains(ends[later.Reason], stage) {
		return true
	}
	if !complains(later) || stageOf(later) != stage {
		// The kubelet calls the driver only for a volume that is attached.
		return stage == attaching && stageOf(later) == mounting && strings.Contains(later.Message, "rpc error")
	}
	was, is := eventReport(earlier, ""), eventReport(later, "")
	unreached := len(was.readings) > 0 && was.readings[0].beforeCall
	return stage == scheduling || is.weight() >= was.weight() && is.weight() >= timeout || unreached && strings.Contains(later.Message, "rpc error")
}

// pastWarnings tells of the last Warning of each object that is as it should be.
func (e *Explainer) pastWarnings() (chains []fact) {
	for _, o := range e.state.Objects {
		for _, event := range slices.Backward(e.events[o.Object]) {
			if event.Type == corev1.EventTypeWarning && stageOf(event) != unrelated {
				status, _ := e.status(o.Object)
				chains = append(chains, factf("%s %s, and seems to have got over its last warning", e.nameOf(o.Object), status).
					because(e.quote(eventReport(event, "its "+describeEvent(event)))))
				break
			}
		}
	}
	return truncate(chains)
}

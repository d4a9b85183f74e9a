package why

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/partial"
	"github.com/csisim/csisim/sim/trace"
)

// report is something that an object says of itself: an error in its status, a condition or an Event.
type report struct {
	// intro is what stands before the message in a chain.
	intro, message string
	stage          stage
	readings       []reading
}

func newReport(stage stage, intro, message string) report {
	return report{intro: intro, message: message, stage: stage, readings: read(message, stage == scheduling)}
}

// weight takes a message that is not well known for a specific one.
func (r report) weight() weight {
	if len(r.readings) == 0 {
		return specific
	}
	return slices.MaxFunc(r.readings, func(a, b reading) int { return cmp.Compare(a.weight, b.weight) }).weight
}

// quote is the report's line in a chain. In a dump, what it means hangs from it.
func (e *Explainer) quote(r report) fact {
	head := factf("%s%s", r.intro, r.message)
	head.quoted = r.message
	if e.state.Dump == nil {
		return head
	}
	head.open = r.weight() == vague || r.weight() == timeout
	for _, known := range r.readings {
		if known.text != "" {
			head = head.because(factf("that means: %s", known))
		}
	}
	return head
}

// withReports puts what an object says of itself ahead of the causes that follow from other objects.
func (e *Explainer) withReports(head fact, object metav1.Object, causes []fact) fact {
	decisive := false
	for _, r := range e.reportsOf(object) {
		if r.weight() < timeout && (anyFound(causes) || slices.ContainsFunc(causes, fact.leadsOn)) {
			continue
		}
		head = head.blockedBy(e.blockersIn(r, object)...)
		if !quotes(causes, r.message) && !quotes(head.causes, r.message) {
			line := e.quote(r)
			// A Warning that is not about storage is worth quoting, but is no answer to this question.
			line.open = line.open || r.stage == unrelated && len(r.readings) == 0
			head, decisive = head.because(line), decisive || r.weight() > vague
		}
	}
	for _, cause := range causes {
		switch {
		case cause.filler && len(head.causes) > 0:
		case cause.found() || cause.mentionsOthers() || !decisive || object.GetDeletionTimestamp() != nil:
			head = head.because(cause)
			continue
		}
		// Beside an error, what the dump lacks is no answer. It may still be worth asking for, but no process is silent.
		head = head.blockedBy(slices.DeleteFunc(cause.allBlockers(), func(b Blocker) bool { return b.Type != NotShown && b.Type != Unreclaimed })...)
	}
	if e.partial[object] && object.GetName() != "" && !anyFound(head.causes) && object.GetAnnotations()[partial.FormKey] != partial.Describe {
		head = head.blockedBy(e.blocker(NotShown, object))
	}
	return head
}

// reportsOf returns those of an object's reports that still apply, the most telling first.
func (e *Explainer) reportsOf(object metav1.Object) []report {
	reports := statusReports(object)
	for _, event := range e.currentEvents(object) {
		reports = append(reports, eventReport(event, e.introduce(object, event)))
	}
	reports = slices.DeleteFunc(reports, func(r report) bool { return !e.isAt(object, r.stage) || e.hasAppeared(r, object) })
	if slices.ContainsFunc(reports, func(r report) bool { return r.stage != unrelated }) {
		reports = slices.DeleteFunc(reports, func(r report) bool { return r.stage == unrelated })
	}
	slices.SortStableFunc(reports, func(a, b report) int { return cmp.Compare(b.weight(), a.weight()) })
	if len(reports) > 0 && reports[0].weight() < timeout {
		return reports[:1]
	}
	reports = slices.DeleteFunc(reports, func(r report) bool { return r.weight() < timeout })
	return reports[:min(len(reports), maxBranches)]
}

// hasAppeared reports whether a report misses a class or a claim that is there by now.
func (e *Explainer) hasAppeared(r report, object metav1.Object) bool {
	if len(r.readings) == 0 || r.readings[0].blocker != Missing {
		return false
	}
	switch known, name := r.readings[0], r.readings[0].names["other"]; known.otherKind {
	case names.SC:
		class := find[*storagev1.StorageClass](e, "", name)
		return class != nil && (class.UID != "" || class.Annotations[partial.ShownKey] != "")
	case names.PVC:
		claim := find[*corev1.PersistentVolumeClaim](e, object.GetNamespace(), name)
		return claim != nil && claim.Namespace == object.GetNamespace() && claim.Status.Phase != ""
	}
	return false
}

// isAt reports whether an object may still be at a stage, going by its state.
func (e *Explainer) isAt(object metav1.Object, stage stage) bool {
	if object.GetDeletionTimestamp() != nil {
		// A snapshot that is still being cut cannot be deleted.
		return stage == deleting || stage == detaching || stage == snapshotting
	}
	switch o := object.(type) {
	case *corev1.Pod:
		started := o.Status.Phase == corev1.PodRunning && restartStatus(o) == "" || waitAfterMounting(o) != nil
		switch stage {
		case scheduling:
			return o.Spec.NodeName == "" && !started && restartStatus(o) == ""
		case attaching:
			return !started && !e.allAttached(o)
		case mounting:
			return !started
		}
	case *corev1.PersistentVolumeClaim:
		switch stage {
		case provisioning:
			return o.Status.Phase != corev1.ClaimBound
		case resizing:
			return o.Status.Phase != corev1.ClaimPending && (e.partial[o] || pendingChanges(o) != "")
		}
	case *storagev1.VolumeAttachment:
		return stage != attaching || !o.Status.Attached
	case *snapshotv1.VolumeSnapshot:
		return stage != snapshotting || !snapshotIsReady(o)
	case *snapshotv1.VolumeSnapshotContent:
		return stage != snapshotting || !contentIsReady(o)
	}
	return true
}

// allAttached reports whether the dump shows each of a pod's claims attached to its node.
func (e *Explainer) allAttached(pod *corev1.Pod) bool {
	for _, name := range apiobject.ClaimNames(pod) {
		claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
		if claim == nil || len(all(e, func(a *storagev1.VolumeAttachment) bool {
			return volumeName(a) == claim.Spec.VolumeName && a.Spec.NodeName == pod.Spec.NodeName && a.Status.Attached && a.DeletionTimestamp == nil
		})) == 0 {
			return false
		}
	}
	return len(apiobject.ClaimNames(pod)) > 0
}

func statusReports(object metav1.Object) (reports []report) {
	add := func(stage stage, intro, message string) {
		if message != "" {
			reports = append(reports, newReport(stage, intro, message))
		}
	}
	const hasError = "its status has the error: "
	switch o := object.(type) {
	case *corev1.Pod:
		for _, c := range o.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				add(scheduling, "the scheduler says: ", c.Message)
			}
		}
	case *corev1.PersistentVolumeClaim:
		for _, c := range o.Status.Conditions {
			switch {
			case c.Status == corev1.ConditionFalse || !strings.Contains(string(c.Type), "Resiz") && !strings.Contains(string(c.Type), "Modify"):
			case c.Message != "":
				add(resizing, "its condition "+string(c.Type)+" says: ", c.Message)
			case c.Type != corev1.PersistentVolumeClaimVolumeModifyingVolume:
				add(resizing, "it has the condition ", string(c.Type))
			}
		}
		if state := o.Status.AllocatedResourceStatuses[corev1.ResourceStorage]; state != corev1.PersistentVolumeClaimNodeResizeInProgress {
			add(resizing, "its expansion is in the state ", string(state))
		}
	case *corev1.PersistentVolume:
		add(deleting, "its status says: ", o.Status.Message)
	case *storagev1.VolumeAttachment:
		add(detaching, "its last detach failed: ", ptr.Deref(o.Status.DetachError, storagev1.VolumeError{}).Message)
		add(attaching, "its last attach failed: ", ptr.Deref(o.Status.AttachError, storagev1.VolumeError{}).Message)
	case *snapshotv1.VolumeSnapshot:
		if o.Status != nil && o.Status.Error != nil {
			add(snapshotting, hasError, ptr.Deref(o.Status.Error.Message, ""))
		}
	case *snapshotv1.VolumeSnapshotContent:
		if o.Status != nil && o.Status.Error != nil {
			add(snapshotting, hasError, ptr.Deref(o.Status.Error.Message, ""))
		}
	case *corev1.Namespace:
		for _, c := range o.Status.Conditions {
			if c.Status == corev1.ConditionTrue {
				add(deleting, "its condition "+string(c.Type)+" says: ", c.Message)
			}
		}
	}
	return reports
}

var volumeInMessage = regexp.MustCompile(`(?:for volume|persistentvolume) "?([^"\s]+)`)

// volumeIn returns the name by which a message of the kubelet or a controller calls its volume, or "".
func volumeIn(message string) string {
	if match := volumeInMessage.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

// blockersIn returns what can be acted on in a report about an object.
func (e *Explainer) blockersIn(r report, object metav1.Object) (blockers []Blocker) {
	base := Blocker{Object: e.refs[object], Volume: volumeIn(r.message), Message: r.message}
	base.Role, base.Method = r.call(object)
	switch o := object.(type) {
	case *corev1.Pod:
		base.Node = o.Spec.NodeName
	case *corev1.PersistentVolumeClaim:
		base.Volume, base.Driver = o.Spec.VolumeName, provisionerOf(o)
	case *corev1.PersistentVolume:
		base.Volume = o.Name
	case *storagev1.VolumeAttachment:
		base.Volume, base.Driver, base.Node = volumeName(o), o.Spec.Attacher, o.Spec.NodeName
	case *snapshotv1.VolumeSnapshotContent:
		base.Driver = o.Spec.Driver
	}
	base.Driver = cmp.Or(base.Driver, driverOf(find[*corev1.PersistentVolume](e, "", base.Volume)))
	for _, event := range e.events[object] {
		for _, known := range read(event.Message, false) {
			base.Driver = cmp.Or(base.Driver, known.names["driver"])
		}
	}
	readings := r.readings
	if len(readings) == 0 {
		readings = []reading{{meaning: &meaning{weight: specific}}}
	}
	for _, known := range readings {
		blocker := base
		blocker.Type = known.blocker
		blocker.Driver, blocker.Node = cmp.Or(known.names["driver"], base.Driver), cmp.Or(known.names["node"], base.Node)
		other := trace.Ref{Kind: known.otherKind, Name: known.names["other"]}
		if other.Kind == names.Pod || other.Kind == names.PVC {
			other.Namespace = object.GetNamespace()
		}
		if other.Kind == names.PV {
			other.Name = base.Volume
		}
		switch known.blocker {
		case Missing, NotShown, HoldsVolume:
			blocker.Object = other
		case AttachedElsewhere:
			blocker.Node = known.names["node"]
		case 0:
			if blocker.Method == "" || known.weight == vague {
				continue
			}
			blocker.Type = CallFails
			if known.weight == timeout {
				blocker.Type = CallHangs
			} else if known.beforeCall {
				// The driver's log has nothing on it.
				blocker.Role = ""
			}
		}
		blockers = append(blockers, blocker)
	}
	return blockers
}

// call names the process that makes the attempts which a report is about, and their CSI method.
func (r report) call(object metav1.Object) (names.Role, string) {
	switch r.stage {
	case provisioning:
		return names.Provisioner, "CreateVolume"
	case attaching:
		return names.Attacher, "ControllerPublishVolume"
	case detaching:
		return names.Attacher, "ControllerUnpublishVolume"
	case snapshotting:
		return names.Snapshotter, "CreateSnapshot"
	case mounting:
		switch {
		case strings.Contains(r.message, "NodeExpandVolume"):
			return names.Kubelet, "NodeExpandVolume"
		case strings.Contains(r.message, "MountDevice") || strings.Contains(r.message, "SetUpDevice"):
			return names.Kubelet, "NodeStageVolume"
		}
		return names.Kubelet, "NodePublishVolume"
	case resizing:
		switch text := r.intro + r.message; {
		case strings.Contains(text, "NodeExpand") || strings.Contains(text, "NodeResize"):
			return names.Kubelet, "NodeExpandVolume"
		case strings.Contains(text, "Modify"):
			return names.Resizer, "ControllerModifyVolume"
		}
		return names.Resizer, "ControllerExpandVolume"
	case deleting:
		switch object.(type) {
		case *corev1.PersistentVolume:
			return names.Provisioner, "DeleteVolume"
		case *snapshotv1.VolumeSnapshotContent:
			return names.Snapshotter, "DeleteSnapshot"
		case *corev1.Pod:
			return names.Kubelet, "NodeUnpublishVolume"
		}
	}
	return "", ""
}

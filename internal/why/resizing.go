package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

func wantsExpansion(claim *corev1.PersistentVolumeClaim) bool {
	has := claim.Status.Capacity.Storage()
	return !has.IsZero() && claim.Spec.Resources.Requests.Storage().Cmp(*has) > 0
}

// wantedAttributes is the VolumeAttributesClass that a claim asks for and does not have yet.
func wantedAttributes(claim *corev1.PersistentVolumeClaim) string {
	if wanted := ptr.Deref(claim.Spec.VolumeAttributesClassName, ""); wanted != ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, "") {
		return wanted
	}
	return ""
}

// shortfall says what a bound claim still lacks, or is empty.
func shortfall(claim *corev1.PersistentVolumeClaim) (text string) {
	if wantsExpansion(claim) {
		text = fmt.Sprintf(", and has %s of the %s asked for", claim.Status.Capacity.Storage(), claim.Spec.Resources.Requests.Storage())
	}
	if name := wantedAttributes(claim); name != "" {
		text += ", and does not have vac/" + name + " yet"
	}
	return text
}

func (e *Explainer) unfinishedChanges(claim *corev1.PersistentVolumeClaim) (causes []link) {
	volume := e.volumeOf(claim)
	if volume == nil {
		return []link{e.missing(volumeRef(claim.Spec.VolumeName))}
	}
	if volume.Spec.CSI == nil {
		return []link{say("%s is not a CSI volume, and nothing here changes any other kind", e.refs[volume])}
	}
	if wantsExpansion(claim) {
		causes = append(causes, e.expansion(claim, volume))
	}
	if name := wantedAttributes(claim); name != "" {
		causes = append(causes, e.modification(claim, volume, name))
	}
	return causes
}

func conditionOf(claim *corev1.PersistentVolumeClaim, kind corev1.PersistentVolumeClaimConditionType) (message string, found bool) {
	for _, condition := range claim.Status.Conditions {
		if condition.Type == kind {
			return condition.Message, true
		}
	}
	return "", false
}

func (e *Explainer) resizerMove(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, task, method string) move {
	m := e.sidecarMove(claim, driverOf(volume), "resizer", task, e.refs[volume])
	m.calls = func(step *trace.Step) bool { return step.Verb == method && isCallOn(step, volume) }
	return m
}

// mounters are the pods that a kubelet mounts the claim for.
func (e *Explainer) mounters(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return slices.DeleteFunc(e.podsUsing(claim), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || hasEnded(pod) })
}

func (e *Explainer) expansion(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) link {
	state := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
	_, pending := conditionOf(claim, corev1.PersistentVolumeClaimFileSystemResizePending)
	if strings.HasPrefix(string(state), "NodeResize") || pending && state == "" {
		return e.nodeExpansion(claim, volume, state)
	}
	wanted := claim.Spec.Resources.Requests.Storage()
	m := e.resizerMove(claim, volume, "expand the disk to "+wanted.String(), "ControllerExpandVolume")
	if volume.Spec.Capacity.Storage().Cmp(*wanted) >= 0 {
		m.task = "record in the claim that the disk has grown"
	}
	if e.cannotExpand(m.process) {
		return say("%s will never %s", m.process, m.task).
			because(say("the driver %s does not have the capability EXPAND_VOLUME, in its controller or on a node", driverOf(volume)))
	}
	m.warnings = []string{"VolumeResizeFailed"}
	m.recorded, _ = conditionOf(claim, corev1.PersistentVolumeClaimControllerResizeError)
	if pods := e.mounters(claim); len(pods) > 0 && e.lastAnswer(m) == "FailedPrecondition" {
		return say("the driver has refused to expand a volume in use, so %s waits until no pod uses the claim", m.process).
			because(each(pods, func(pod *corev1.Pod) link { return e.stays(pod) })...)
	}
	if state == corev1.PersistentVolumeClaimControllerResizeInfeasible && claim.Status.AllocatedResources.Storage().Cmp(*wanted) == 0 {
		return say("the driver has refused that size as infeasible, so it is tried only rarely; you may ask for less, if that is more than %s",
			claim.Status.Capacity.Storage()).because(e.obstacles(m)...)
	}
	return e.awaits(m)
}

// heard is the latest response of a kind that a process has had since it started.
func heard[T proto.Message](e *Explainer, process string) (response T, found bool) {
	for _, step := range slices.Backward(e.steps[process]) {
		response, found = step.Response.(T)
		if found || step.Kind == trace.Crash {
			break
		}
	}
	return response, found
}

// lacks reports whether the driver has told a process that it has no such capability.
func (e *Explainer) lacks(process string, wanted csi.ControllerServiceCapability_RPC_Type) bool {
	response, found := heard[*csi.ControllerGetCapabilitiesResponse](e, process)
	return found && !slices.ContainsFunc(response.GetCapabilities(), func(has *csi.ControllerServiceCapability) bool { return has.GetRpc().GetType() == wanted })
}

// cannotExpand also needs the node's answer, since the resizer serves a driver that expands only there.
func (e *Explainer) cannotExpand(resizer string) bool {
	response, found := heard[*csi.NodeGetCapabilitiesResponse](e, resizer)
	return found && e.lacks(resizer, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME) &&
		!slices.ContainsFunc(response.GetCapabilities(), func(has *csi.NodeServiceCapability) bool {
			return has.GetRpc().GetType() == csi.NodeServiceCapability_RPC_EXPAND_VOLUME
		})
}

// lastAnswer is the code with which the move's latest call failed, if it did.
func (e *Explainer) lastAnswer(m move) string {
	for _, step := range slices.Backward(e.steps[m.process]) {
		if step.Kind == trace.Crash {
			break
		} else if step.Kind == trace.CSIReply && m.covers(step) {
			return ptr.Deref(step.Failure, trace.Failure{}).Code
		}
	}
	return ""
}

func (e *Explainer) nodeExpansion(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, state corev1.ClaimResourceStatus) link {
	told := say("%s has %s, and the rest is done on a node that mounts it", e.refs[volume], volume.Spec.Capacity.Storage())
	if state == corev1.PersistentVolumeClaimNodeResizeInfeasible {
		told = say("%s has %s, but the node plugin has refused to follow, as infeasible", e.refs[volume], volume.Spec.Capacity.Storage())
	}
	pods := e.mounters(claim)
	if len(pods) == 0 {
		return told.because(say("no pod on a node uses the claim: start one"))
	}
	return told.because(each(pods, func(pod *corev1.Pod) link {
		if _, settled := e.status(pod); !settled && !e.open[pod] {
			return e.explain(pod)
		}
		m := e.kubeletMove(pod, pod.Spec.NodeName, "expand the file system for "+e.refs[pod].String())
		m.objects = append(m.objects, e.refs[claim], e.refs[volume])
		m.calls = func(step *trace.Step) bool { return step.Verb == "NodeExpandVolume" && isCallOn(step, volume) }
		m.recorded, _ = conditionOf(claim, corev1.PersistentVolumeClaimNodeResizeError)
		m.warnings, m.timer = []string{"VolumeResizeFailed"}, "it notices the new size when it next syncs the pod"
		return e.awaits(m)
	})...)
}

func (e *Explainer) modification(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, name string) link {
	ref, class := trace.Ref{Kind: "vac", Name: name}, get[*storagev1.VolumeAttributesClass](e, "", name)
	if class == nil {
		return say("the change is Pending until the class exists").because(e.missing(ref))
	}
	if class.DriverName != driverOf(volume) {
		return say("%s is for the driver %s, and the volume's is %s", ref, class.DriverName, driverOf(volume))
	}
	m := e.resizerMove(claim, volume, "apply "+ref.String(), "ControllerModifyVolume")
	if e.lacks(m.process, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME) {
		return say("%s will never %s", m.process, m.task).
			because(say("the driver %s does not have the capability MODIFY_VOLUME", driverOf(volume)))
	}
	m.objects, m.warnings = append(m.objects, ref), []string{"VolumeModifyFailed"}
	m.recorded, _ = conditionOf(claim, corev1.PersistentVolumeClaimVolumeModifyVolumeError)
	switch status := ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}); {
	case status.Status == corev1.PersistentVolumeClaimModifyVolumeInfeasible && status.TargetVolumeAttributesClassName == name:
		return say("the driver has refused %s as infeasible, so it is tried only rarely; you may name another class", ref).because(e.obstacles(m)...)
	case status.Status == corev1.PersistentVolumeClaimModifyVolumeInProgress && status.TargetVolumeAttributesClassName != name:
		m.task = "finish with vac/" + status.TargetVolumeAttributesClassName + ", and then " + m.task
	}
	return e.awaits(m)
}

func (e *Explainer) attributesProtection(class *storagev1.VolumeAttributesClass, finalizer string) link {
	names := func(name *string) bool { return ptr.Deref(name, "") == class.Name }
	var users []Object
	for _, o := range e.state.Objects {
		switch user := o.Object.(type) {
		case *corev1.PersistentVolume:
			if names(user.Spec.VolumeAttributesClassName) {
				users = append(users, o)
			}
		case *corev1.PersistentVolumeClaim:
			target := ptr.Deref(user.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName
			if names(user.Spec.VolumeAttributesClassName) || names(user.Status.CurrentVolumeAttributesClassName) || names(&target) {
				users = append(users, o)
			}
		}
	}
	if len(users) == 0 {
		return e.awaits(e.moveOn(class, "vac-protection", "remove finalizer "+finalizer))
	}
	return say("finalizer %s stays while a claim or volume names the class", finalizer).
		because(each(users, func(user Object) link { return e.stays(user.Object) })...)
}

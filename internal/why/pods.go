package why

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func (e *Explainer) podStatus(pod *corev1.Pod) (string, bool) {
	phase := string(cmp.Or(pod.Status.Phase, corev1.PodPending))
	if pod.DeletionTimestamp != nil {
		phase = "Terminating"
	}
	if phase == "Running" {
		phase = cmp.Or(restartStatus(pod), phase)
	}
	if pod.Spec.NodeName == "" {
		return "is " + phase, false
	}
	return "is " + phase + " on " + pod.Spec.NodeName, phase == "Succeeded" ||
		phase == "Running" && !e.nodeIsLost(pod.Spec.NodeName)
}

// restartStatus gives what kubectl shows for a pod whose phase stays Running while its volumes are mounted again: Unknown
// after a reboot, and ContainerCreating on a machine that never had its containers. For any other pod it gives "".
func restartStatus(pod *corev1.Pod) (status string) {
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Waiting != nil && state.Waiting.Reason == "ContainerCreating":
			status = state.Waiting.Reason
		case state.Terminated != nil && state.Terminated.Reason == "Unknown":
			status = state.Terminated.Reason
		default:
			return ""
		}
	}
	return status
}

func (e *Explainer) podsUsing(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return all(e, func(pod *corev1.Pod) bool {
		return pod.Namespace == claim.Namespace && slices.Contains(apiobject.ClaimNames(pod), claim.Name)
	})
}

// hasEnded reports whether the attach-detach controller regards a pod as terminated. That includes a deleted pod that
// never started.
func hasEnded(pod *corev1.Pod) bool {
	running := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil && c.State.Waiting == nil
	})
	return pod.Status.Phase == corev1.PodSucceeded ||
		pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil && !running
}

// podInTheWay is stillExists for a pod whose deletion would end a wait.
func (e *Explainer) podInTheWay(pod *corev1.Pod, as BlockerType, other trace.Ref) fact {
	if pod.DeletionTimestamp != nil {
		return e.stillExists(pod)
	}
	return e.stillExists(pod).blockedBy(Blocker{Type: as, Object: e.refs[pod], Other: other, Node: pod.Spec.NodeName})
}

func (e *Explainer) unsettledPod(pod *corev1.Pod) []fact {
	switch {
	case pod.Status.Phase == corev1.PodFailed:
		return []fact{factf("it has ended for good: %s",
			cmp.Or(pod.Status.Message, pod.Status.Reason, "its status gives no reason"))}
	case e.nodeIsLost(pod.Spec.NodeName):
		return e.podOnLostNode(pod)
	}
	if other := waitAfterMounting(pod); other != nil && e.state.Dump != nil {
		return []fact{*other}
	}
	if causes := e.unusableClaims(pod); len(causes) > 0 {
		return causes
	}
	if pod.Spec.NodeName == "" {
		return []fact{e.unscheduled(pod)}
	}
	return e.unmounted(pod)
}

func (e *Explainer) unusableClaims(pod *corev1.Pod) (causes []fact) {
	for _, volume := range pod.Spec.Volumes {
		name := ephemeral.VolumeClaimName(pod, &volume)
		if volume.PersistentVolumeClaim != nil {
			name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral == nil {
			continue
		}
		ref, claim := claimRef(pod.Namespace, name), get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
		needs := factf("it needs %s", ref)
		switch {
		case claim == nil && volume.Ephemeral != nil && e.includes(names.PVC, pod.Namespace):
			causes = append(causes, needs.because(e.awaits(e.controllerAction(pod, names.Workloads, "create it", ref))))
		case claim == nil:
			causes = append(causes, needs.because(e.missing(ref)))
		case volume.Ephemeral != nil && !isOwnedBy(claim, pod):
			causes = append(causes,
				factf("its ephemeral volume needs the name %s, which a claim that it does not own has taken", ref))
		case claim.DeletionTimestamp != nil:
			if pod.Spec.NodeName == "" || claim.Status.Phase != corev1.ClaimBound ||
				!slices.Contains(claim.Finalizers, claimProtectionFinalizer) {
				causes = append(causes, factf("it needs %s, which is being deleted: no new pod may use it", ref))
			}
		case pod.Spec.NodeName == "" && e.awaitsConsumer(claim):
		default:
			if !e.isBound(claim) {
				causes = append(causes, needs.because(e.explain(claim)))
			}
		}
	}
	return causes
}

func (e *Explainer) unscheduled(pod *corev1.Pod) fact {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return factf("the scheduler leaves it alone until you remove its scheduling gate %s", gates[0].Name)
	}
	if name := pod.Spec.SchedulerName; name != "" && name != corev1.DefaultSchedulerName && e.state.Dump == nil {
		return factf("it asks for the scheduler %s, and only %s is simulated", name, corev1.DefaultSchedulerName)
	}
	act := e.controllerAction(pod, names.Scheduler, "pick a node for it")
	for _, name := range apiobject.ClaimNames(pod) {
		act.objects = append(act.objects, claimRef(pod.Namespace, name))
	}
	at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		// A message about missing or unbound claims is out of date, because unusableClaims has found none.
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable &&
			!strings.Contains(c.Message, "unbound immediate") && !strings.Contains(c.Message, `persistentvolumeclaim "`)
	})
	if at < 0 || e.isStopped(act.process) || e.waiting(act.process, true, act.covers) != nil {
		if refusals := e.refusalsToProvision(pod); len(refusals) > 0 {
			return factf("each time that the scheduler picks a node for it, the provisioner gives up there").because(refusals...)
		}
		return e.awaits(act)
	}
	verdict, _, _ := strings.Cut(pod.Status.Conditions[at].Message, " preemption:")
	verdict = strings.TrimSuffix(strings.TrimSuffix(verdict, " not found"), " no new claims to deallocate,")
	head := e.quote(newReport(scheduling, "the scheduler last found no node for it: ", verdict))
	for _, name := range apiobject.ClaimNames(pod) {
		claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
		head = head.because(e.constraints(pod, claim)...)
		if strings.Contains(verdict, "enough free storage") {
			head = head.because(e.insufficientCapacity(claim)...)
		}
	}
	return head
}

// refusalsToProvision is empty unless a provisioner has handed a pod back to the scheduler, which is about to try again.
func (e *Explainer) refusalsToProvision(pod *corev1.Pod) (facts []fact) {
	if e.isStopped(string(names.Scheduler)) || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulerError
	}) {
		return nil
	}
	for _, name := range apiobject.ClaimNames(pod) {
		claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
		if class := e.classOf(claim); class != nil && !e.isBound(claim) {
			process := names.Process{Driver: strings.TrimSuffix(e.state.Drivers[class.Provisioner], "/"), Role: names.Provisioner}
			facts = append(facts, e.lastWarning(action{process: process.String(), objects: []trace.Ref{e.refs[claim]}, warnings: []string{"ProvisioningFailed"}})...)
		}
	}
	return facts
}

// constraints describes how a claim narrows the scheduler's choice.
func (e *Explainer) constraints(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) (facts []fact) {
	if volume := e.volumeOf(claim); volume != nil && volume.Spec.NodeAffinity != nil {
		facts = append(facts, factf("%s is bound to %s, which %s", e.refs[claim], e.refs[volume], e.accessibleNodes(volume)))
		if class := e.classOf(claim); class != nil && metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned) &&
			ptr.Deref(class.VolumeBindingMode, storagev1.VolumeBindingImmediate) == storagev1.VolumeBindingImmediate &&
			(class.VolumeBindingMode != nil || e.shows(class, "volumeBindingMode")) {
			facts[0] = facts[0].because(factf("%s lacks WaitForFirstConsumer, so that place was chosen without regard to any pod", e.refs[class]))
		}
	} else if class := e.classOf(claim); volume == nil && class != nil &&
		class.Provisioner == storagehelpers.NotSupportedProvisioner {
		facts = append(facts, e.unsuitableVolumes(claim))
	}
	for _, other := range e.podsUsing(claim) {
		if other != pod && other.Spec.NodeName != "" && !hasEnded(other) &&
			slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			facts = append(facts, factf("%s is ReadWriteOncePod, and %s has it", e.refs[claim], e.refs[other]).
				because(e.podInTheWay(other, HoldsVolume, trace.Ref{})))
		}
	}
	return facts
}

// csiVolumes returns the CSI volumes that a pod's claims are bound to, and the drivers of those and of its inline volumes.
func (e *Explainer) csiVolumes(pod *corev1.Pod) (volumes []*corev1.PersistentVolume, drivers []string) {
	for _, name := range apiobject.ClaimNames(pod) {
		if claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name); claim != nil {
			if volume := e.volumeOf(claim); volume != nil && volume.Spec.CSI != nil {
				volumes, drivers = append(volumes, volume), append(drivers, volume.Spec.CSI.Driver)
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.CSI != nil {
			drivers = append(drivers, volume.CSI.Driver)
		}
	}
	slices.Sort(drivers)
	return volumes, slices.Compact(drivers)
}

func (e *Explainer) unregistered(drivers []string, node string) (causes []fact) {
	for _, driver := range drivers {
		if cause := e.registration(driver, node); cause != nil {
			causes = append(causes, *cause)
		}
	}
	return causes
}

func (e *Explainer) unmounted(pod *corev1.Pod) []fact {
	if other := waitAfterMounting(pod); other != nil {
		return []fact{*other}
	}
	// A dump may have no nodes.
	node := cmp.Or(get[*corev1.Node](e, "", pod.Spec.NodeName),
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pod.Spec.NodeName}})
	volumes, drivers := e.csiVolumes(pod)
	causes := e.unregistered(drivers, node.Name)
	if len(causes) > 0 {
		return causes
	}
	for _, volume := range volumes {
		if cause := e.attaching(pod, volume, node); cause != nil {
			causes = append(causes, *cause)
		}
	}
	if len(causes) > 0 {
		return causes
	}
	if twice := e.volumeNamedTwice(pod); twice != nil && strings.HasPrefix(node.Status.NodeInfo.KubeletVersion, "v1.34.") {
		return []fact{factf("it has one volume under the two names %s and %s", twice[0], twice[1]).
			because(factf("the kubelet of Kubernetes 1.34 remembers one name, and waits for the other for ever: use one name in both mounts"))}
	}
	act := e.kubeletAction(pod, node.Name, "mount its volumes and start it")
	act.warnings = []string{"FailedMount", "FailedMapVolume"}
	if !e.includes(names.VA, "") {
		act.warnings = append(act.warnings, "FailedAttachVolume")
	}
	act.calls = func(step *trace.Step) bool {
		if _, hasTarget := step.Request.(hasTargetPath); hasTarget {
			return isCallFor(step, pod)
		}
		return step.Verb == "NodeGetCapabilities" ||
			slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return isCallOn(step, v) })
	}
	return []fact{e.awaits(act)}
}

// volumeNamedTwice returns two names by which a pod's containers use the same CSI volume, or nil.
func (e *Explainer) volumeNamedTwice(pod *corev1.Pod) []string {
	used, seen := map[string]bool{}, map[[2]string]string{}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, mount := range container.VolumeMounts {
			used[mount.Name] = true
		}
		for _, device := range container.VolumeDevices {
			used[device.Name] = true
		}
	}
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil || !used[source.Name] {
			continue
		}
		claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, source.PersistentVolumeClaim.ClaimName)
		if claim == nil {
			continue
		}
		if volume := e.volumeOf(claim); volume != nil && volume.Spec.CSI != nil {
			id := [2]string{volume.Spec.CSI.Driver, volume.Spec.CSI.VolumeHandle}
			if seen[id] != "" {
				return []string{seen[id], source.Name}
			}
			seen[id] = source.Name
		}
	}
	return nil
}

type hasTargetPath interface{ GetTargetPath() string }

// isCallFor reports whether a call is about a pod's own mount. The kubelet puts the pod's UID into the path.
func isCallFor(step *trace.Step, pod *corev1.Pod) bool {
	request, is := step.Request.(hasTargetPath)
	return is && strings.Contains(request.GetTargetPath(), string(pod.UID))
}

// podOnLostNode explains a pod that is not deleted, on a node that is lost.
func (e *Explainer) podOnLostNode(pod *corev1.Pod) []fact {
	node := find[*corev1.Node](e, "", pod.Spec.NodeName)
	if node == nil {
		return []fact{e.orphanedPod(pod)}
	}
	causes := []fact{factf("that is only the last word from its node").because(e.explain(node))}
	for _, taint := range node.Spec.Taints {
		at := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.Key == taint.Key && t.TolerationSeconds != nil
		})
		if taint.Effect == corev1.TaintEffectNoExecute && at >= 0 {
			causes = append(causes,
				factf("node-controller evicts it once it has tolerated the taint %s for %ds",
					taint.Key, *pod.Spec.Tolerations[at].TolerationSeconds))
		}
	}
	return causes
}

func (e *Explainer) orphanedPod(pod *corev1.Pod) fact {
	act := e.controllerAction(pod, names.NodeController, "remove the pod")
	act.idleReason = "it does so 40 to 60 seconds after a Node has gone"
	return factf("its node is not there").
		because(e.missing(trace.Ref{Kind: names.Node, Name: pod.Spec.NodeName}), e.awaits(act))
}

// terminatingPod explains a deleted pod whose kubelet has not finished the deletion.
func (e *Explainer) terminatingPod(pod *corev1.Pod) fact {
	node := find[*corev1.Node](e, "", pod.Spec.NodeName)
	switch {
	case pod.Spec.NodeName == "" || node != nil && !isReady(node) && hasTaint(node, corev1.TaintNodeOutOfService):
		act := e.controllerAction(pod, names.NodeController, "remove the pod by force")
		act.idleReason = "it looks for such pods every 20s"
		return e.awaits(act)
	case node == nil && e.includes(names.Node, ""):
		return e.orphanedPod(pod)
	case e.nodeIsLost(pod.Spec.NodeName):
		return factf("only its kubelet can confirm that it has stopped").because(e.explain(node),
			factf("no timer ends this: bring the node back, delete the pod with --force, or taint the node %s",
				corev1.TaintNodeOutOfService))
	}
	act := e.kubeletAction(pod, pod.Spec.NodeName, "unmount its volumes and finish the deletion")
	act.calls = func(step *trace.Step) bool { return isCallFor(step, pod) }
	_, drivers := e.csiVolumes(pod)
	if causes := e.unregistered(drivers, pod.Spec.NodeName); len(causes) > 0 {
		return factf("%s has yet to %s", act.process, act.task).because(causes...)
	}
	return e.awaits(act)
}

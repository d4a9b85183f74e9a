package manifests

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// state is what one side holds.
type state struct {
	pods      []corev1.Pod
	claims    []corev1.PersistentVolumeClaim
	volumes   []corev1.PersistentVolume
	snapshots []snapshotv1.VolumeSnapshot
	events    []trace.Event
	// refusals holds the API server's reason for each object of the input that it refused.
	refusals map[trace.Ref]string
}

const (
	// separator joins the values of the pods or claims that share a path.
	separator          = "; "
	lacksConfiguration = "waits for a Secret or ConfigMap"
)

var exceededQuota = regexp.MustCompile(`exceeded quota: ([^,]+),`)

// facts describes the state without generated names. Pods that have such names share a path, and so do their claims.
func (s state) facts() compare.Facts {
	facts := compare.Facts{}
	for object, reason := range s.refusals {
		facts["refused "+object.String()] = reason
	}
	if s.abandoned() {
		return facts
	}
	values := map[string][]string{}
	add := func(path, value string) { values[path] = append(values[path], value) }
	stableNames, spread := map[string]string{}, map[placement]int{}
	for _, pod := range s.pods {
		stableNames[pod.Name] = stableName(&pod)
		add(refOf(names.Pod, pod.Namespace, stableName(&pod)).String(), s.describePod(&pod))
		switch workload := workloadOf(&pod); {
		case pod.Spec.NodeName == "" || s.racesWithProvisioning(&pod):
		case mustSpread(&pod):
			spread[placement{workload, pod.Spec.NodeName}]++
		default:
			add("nodes of "+workload, pod.Spec.NodeName)
		}
	}
	for place, count := range spread {
		add("pods per node of "+place.workload, strconv.Itoa(count))
	}
	for _, claim := range s.claims {
		name := claim.Name
		if owner := metav1.GetControllerOf(&claim); owner != nil && owner.Kind == "Pod" {
			name = strings.Replace(name, owner.Name, stableNames[owner.Name], 1)
		}
		add(refOf(names.PVC, claim.Namespace, name).String(), s.describeClaim(&claim))
	}
	for _, snapshot := range s.snapshots {
		ready := snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
		add(refOf(names.VS, snapshot.Namespace, snapshot.Name).String(), fmt.Sprint("readyToUse: ", ready))
	}
	for path, list := range values {
		slices.Sort(list)
		facts[path] = strings.Join(list, separator)
	}
	for _, event := range s.events {
		if match := exceededQuota.FindStringSubmatch(event.Message); match != nil {
			facts[refOf("quota", event.Object.Namespace, match[1]).String()] = "exceeded"
		}
	}
	return facts
}

type placement struct{ workload, node string }

// mustSpread reports whether the nodes that a pod may take depend on the order in which its peers are scheduled.
func mustSpread(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(constraint corev1.TopologySpreadConstraint) bool {
		return constraint.WhenUnsatisfiable == corev1.DoNotSchedule
	})
}

// racesWithProvisioning reports whether a pod has a ReadWriteMany claim that waited for a first pod. The pods that are
// scheduled before its volume exists all get that pod's node, and later ones need not.
func (s state) racesWithProvisioning(pod *corev1.Pod) bool {
	return slices.ContainsFunc(s.claims, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Namespace == pod.Namespace && claim.Annotations[storagehelpers.AnnSelectedNode] != "" &&
			slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) &&
			slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
				return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
			})
	})
}

// abandoned reports whether the input was not applied to its end. Only a refusal by admission lets the simulator go on.
func (s state) abandoned() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.refusals)), func(reason string) bool {
		return reason != string(metav1.StatusReasonForbidden)
	})
}

func refOf(kind, namespace, name string) trace.Ref {
	return trace.Ref{Kind: kind, Namespace: namespace, Name: name}
}

// stableName has a * for the part of a pod's name that differs between the sides.
func stableName(pod *corev1.Pod) string {
	if pod.GenerateName == "" || pod.Labels[appsv1.StatefulSetPodNameLabel] != "" {
		return pod.Name
	}
	return ownerName(pod) + "-*"
}

// ownerName names a pod's workload, or else the pod itself.
func ownerName(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	return cmp.Or(strings.TrimSuffix(pod.GenerateName, "-"), pod.Name)
}

func workloadOf(pod *corev1.Pod) string { return pod.Namespace + "/" + ownerName(pod) }

// pendingCause is a reason to be Pending, with a pattern for the Events that show it, written as "Reason: message".
type pendingCause struct {
	name  string
	event *regexp.Regexp
}

// In these lists the first cause that has an Event counts, since the order of Events varies on a real cluster.
var (
	podCauses = []pendingCause{
		{"Multi-Attach error", regexp.MustCompile(`^FailedAttachVolume: Multi-Attach`)},
		{"FailedAttachVolume", regexp.MustCompile(`^FailedAttachVolume:`)},
		{lacksConfiguration, regexp.MustCompile(`^Failed(Mount)?: .*(secret|configmap)s? "[^"]*" not found`)},
		{"FailedMount", regexp.MustCompile(`^Failed(Mount|MapVolume):`)},
	}
	claimCauses = []pendingCause{
		{"no such class", regexp.MustCompile(`^ProvisioningFailed: storageclass.* not found`)},
		{"ProvisioningFailed", regexp.MustCompile(`^ProvisioningFailed:`)},
		{"ExternalProvisioning", regexp.MustCompile(`^ExternalProvisioning:`)},
		{"VolumeMismatch", regexp.MustCompile(`^VolumeMismatch:`)},
		{"FailedBinding", regexp.MustCompile(`^FailedBinding:`)},
		{"waits for a pod to be placed", regexp.MustCompile(`^WaitFor(FirstConsumer|PodScheduled):`)},
	}
)

func (s state) causeOf(object trace.Ref, causes []pendingCause) string {
	for _, cause := range causes {
		if slices.ContainsFunc(s.events, func(event trace.Event) bool {
			return event.Object == object && cause.event.MatchString(event.Reason+": "+event.Message)
		}) {
			return cause.name
		}
	}
	return "Pending without an Event"
}

// schedulerDetails matches what varies in the scheduler's message: the numbers of nodes, which depend on when it last
// tried, the names of objects, and the outcome of preemption.
var schedulerDetails = regexp.MustCompile(`^\S+ nodes are available: |\b\d+ | ?"[^"]*"|\. (no new claims|preemption:|not found).*|\.$`)

func (s state) describePod(pod *corev1.Pod) string {
	if pod.Status.Phase != corev1.PodPending {
		return string(pod.Status.Phase)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse &&
			!strings.HasPrefix(condition.Message, "running PreBind plugin") {
			reasons := strings.Split(schedulerDetails.ReplaceAllString(condition.Message, ""), ", ")
			slices.Sort(reasons)
			return "unschedulable: " + strings.Join(reasons, ", ")
		}
	}
	if pod.Spec.NodeName == "" {
		// The scheduler reports this only after ten minutes, which the real cluster is not given.
		return "waits for its volumes before it is bound to a node"
	}
	return s.causeOf(refOf(names.Pod, pod.Namespace, pod.Name), podCauses)
}

func (s state) describeClaim(claim *corev1.PersistentVolumeClaim) string {
	at := slices.IndexFunc(s.volumes, func(volume corev1.PersistentVolume) bool { return volume.Name == claim.Spec.VolumeName })
	if claim.Status.Phase != corev1.ClaimBound || at < 0 {
		return string(claim.Status.Phase) + ": " + s.causeOf(refOf(names.PVC, claim.Namespace, claim.Name), claimCauses)
	}
	volume := s.volumes[at]
	if volume.Name != "pvc-"+string(claim.UID) {
		return "Bound to pv/" + volume.Name
	}
	description := fmt.Sprintf("Bound to a new volume of class %s from %s", volume.Spec.StorageClassName,
		volume.Annotations[storagehelpers.AnnDynamicallyProvisioned])
	if volume.Spec.NodeAffinity != nil {
		description += " with node affinity"
	}
	return description
}

// outcomes counts the pods and claims by their state, leaving out which volume a claim has.
func outcomes(facts compare.Facts) map[string]int {
	counts := map[string]int{}
	for path, values := range facts {
		kind, _, _ := strings.Cut(path, "/")
		if kind != names.Pod && kind != names.PVC {
			continue
		}
		for value := range strings.SplitSeq(values, separator) {
			value, _, _ = strings.Cut(value, " to a new volume")
			counts[kind+" "+value]++
		}
	}
	return counts
}

// sumUp shows how much was compared.
func sumUp(facts compare.Facts) string {
	counts := outcomes(facts)
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", counts[outcome], outcome))
	}
	for _, path := range slices.Sorted(maps.Keys(facts)) {
		if strings.HasPrefix(path, "refused ") || strings.HasPrefix(path, "quota/") {
			parts = append(parts, path+" "+facts[path])
		}
	}
	return cmp.Or(strings.Join(parts, separator), "no pods or claims")
}

var finalOutcome = regexp.MustCompile(`^(pod (Running|Succeeded)$|pvc Bound)`)

// allReady reports whether nothing is left to wait for.
func allReady(facts compare.Facts) bool {
	for outcome := range outcomes(facts) {
		if !finalOutcome.MatchString(outcome) {
			return false
		}
	}
	return true
}

package overview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulingcorev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/internal/names"
)

// nodeLoss says which pods with claims could not run elsewhere if their node were lost. It takes for granted that a node
// has room, since a lost one is usually replaced.
func (x index) nodeLoss() string {
	var stay, move grouped
	for _, pod := range x.Pods {
		workload, ref := x.workloadOf(pod), refTo(names.Pod, pod)
		if pod.Status.Phase != corev1.PodRunning || len(ClaimsOf(pod)) == 0 || workload.Kind == names.DaemonSet {
			continue
		}
		volumes := x.lastingVolumes(pod)
		reached := slices.DeleteFunc(slices.Clone(x.Nodes), func(node *corev1.Node) bool { return !reaches(node, volumes) })
		others := slices.DeleteFunc(slices.Clone(reached), func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName })
		switch {
		case len(others) == 0 && len(x.Nodes) == 1:
			stay.add(ref, "there is no other node")
		case len(others) == 0:
			stay.add(ref, "no other node reaches the volume")
		case !slices.ContainsFunc(others, func(node *corev1.Node) bool { return admits(node, pod) }):
			stay.add(ref, "no other node that reaches the volume matches the pod's selector, affinity and tolerations")
		case slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
			return volume.Spec.HostPath != nil && volume.Spec.NodeAffinity == nil
		}):
			stay.add(ref, "on another node, the hostPath volume would not have the data")
		case x.mustBeNearAFixedPod(pod):
			stay.add(ref, "the pod must be near another that cannot move")
		case workload == ref:
			stay.add(ref, "no controller would create the pod again")
		default:
			move.add(ref, "%s", x.howItMoves(pod, volumes, len(reached) == len(x.Nodes)))
		}
	}
	if len(stay.texts) == 0 {
		return section("If its node were lost, every pod with a PVC could move:", move.lines())
	}
	text := section("If their node were lost, these pods could not move:", stay.lines())
	if len(move.texts) > 0 {
		text += "\n" + section("These could:", move.lines())
	}
	return text
}

func (x index) howItMoves(pod *corev1.Pod, volumes []*corev1.PersistentVolume, anywhere bool) string {
	text := "only within the volume's zone"
	if anywhere {
		text = "to any node"
	}
	if anywhere && slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
		// Nothing says where an existing disk is, unless its PV has a node affinity.
		static := !metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned)
		return volume.Spec.CSI != nil && (slices.Contains(x.Guessed, volume.Spec.CSI.Driver) || static && slices.Contains(x.Attaching, volume.Spec.CSI.Driver))
	}) {
		text += " that the real volume reaches, which csisim cannot know"
	}
	if x.avoidsEveryOtherNode(pod) {
		text += ", but only if a node is added, since each of the others has a pod that it must avoid"
	}
	unreachable := &corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}
	switch {
	case !slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		return toleration.TolerationSeconds != nil && toleration.ToleratesTaint(klog.Logger{}, unreachable, false)
	}):
		text += ", once the lost Node is deleted, since the pod is never evicted"
	case x.workloadOf(pod).Kind == names.StatefulSet:
		text += ", once the lost Node is deleted or tainted out-of-service"
	}
	return text
}

// avoidsEveryOtherNode reports whether required anti-affinity rules out all the other nodes that would suit a pod.
func (x index) avoidsEveryOtherNode(pod *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	free := slices.DeleteFunc(x.nodesFor(pod), func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName })
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, _ := metav1.LabelSelectorAsSelector(term.LabelSelector) // The API server has accepted it.
		for _, other := range x.Pods {
			taken := x.nodes[other.Spec.NodeName]
			if selector == nil || taken == nil || taken.Name == pod.Spec.NodeName || other.Namespace != pod.Namespace ||
				other.Status.Phase != corev1.PodRunning || !selector.Matches(labels.Set(other.Labels)) {
				continue
			}
			free = slices.DeleteFunc(free, func(node *corev1.Node) bool { return node.Labels[term.TopologyKey] == taken.Labels[term.TopologyKey] })
		}
	}
	return len(free) == 0
}

func requiredAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// mustBeNearAFixedPod reports whether all the other pods with which a pod must share a node are tied to its present one.
func (x index) mustBeNearAFixedPod(pod *corev1.Pod) bool {
	return slices.ContainsFunc(requiredAffinity(pod), func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && term.TopologyKey == corev1.LabelHostname && !slices.ContainsFunc(x.Pods, func(other *corev1.Pod) bool {
			return selector.Matches(labels.Set(other.Labels)) && (other.Spec.NodeName != pod.Spec.NodeName || len(x.nodesFor(other)) > 1)
		})
	})
}

// nodesFor lists the nodes that suit a pod and reach its volumes.
func (x index) nodesFor(pod *corev1.Pod) []*corev1.Node {
	volumes := x.lastingVolumes(pod)
	return slices.DeleteFunc(slices.Clone(x.Nodes), func(node *corev1.Node) bool { return !reaches(node, volumes) || !admits(node, pod) })
}

// lastingVolumes leaves out ephemeral volumes, which a new pod gets anew.
func (x index) lastingVolumes(pod *corev1.Pod) (volumes []*corev1.PersistentVolume) {
	for _, claim := range ClaimsOf(pod) {
		if volume := x.volumeOf(claim); volume != nil && !metav1.IsControlledBy(x.claims[claim], pod) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

func reaches(node *corev1.Node, volumes []*corev1.PersistentVolume) bool {
	return !slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
		return storagehelpers.CheckNodeAffinity(volume, node.Labels) != nil
	})
}

func admits(node *corev1.Node, pod *corev1.Pod) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // A term that does not parse matches nothing.
	_, tainted := schedulingcorev1.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations,
		func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return matches && !tainted
}

package overview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulingcorev1 "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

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
		case workload == ref:
			stay.add(ref, "no controller would create the pod again")
		default:
			where := "to any node"
			if len(reached) < len(x.Nodes) {
				where = "only within the volume's zone"
			}
			if workload.Kind == names.StatefulSet {
				where += ", once the lost Node is deleted or tainted out-of-service"
			}
			move.add(ref, "%s", where)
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

// luckyZones finds the pods that run only because volumes which were made without regard to them came out in the right
// place. The provisioner chooses by a hash of the claim's name, so a cluster with other zones may choose otherwise.
func (x index) luckyZones() []string {
	var lucky grouped
	for _, pod := range x.Pods {
		if pod.Status.Phase == corev1.PodPending {
			continue
		}
		early := 0
		for _, claim := range ClaimsOf(pod) {
			class := x.classOfEarlyVolume(x.volumeOf(claim))
			if class == nil {
				continue
			}
			early++
			places := slices.DeleteFunc(slices.Clone(x.Nodes), func(node *corev1.Node) bool { return !allows(class, node) })
			missed := slices.ContainsFunc(places, func(place *corev1.Node) bool {
				return !slices.ContainsFunc(places, func(node *corev1.Node) bool { return samePlace(node, place) && admits(node, pod) })
			})
			apart := early > 1 && slices.ContainsFunc(places, func(node *corev1.Node) bool { return !samePlace(node, places[0]) })
			if missed || apart {
				lucky.add(refTo(names.Pod, pod), "sc/%s could have made a volume where the pod cannot use it; give it WaitForFirstConsumer", class.Name)
				break
			}
		}
	}
	return lucky.lines()
}

// classOfEarlyVolume is nil unless the volume reaches only some nodes, and was provisioned before it had a pod.
func (x index) classOfEarlyVolume(volume *corev1.PersistentVolume) *storagev1.StorageClass {
	if volume == nil || volume.Spec.NodeAffinity == nil || !metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned) {
		return nil
	}
	for _, class := range x.Classes {
		if class.Name == volume.Spec.StorageClassName && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingImmediate {
			return class
		}
	}
	return nil
}

// samePlace reports whether two nodes are in one zone or, where there are no zones, are the same.
func samePlace(a, b *corev1.Node) bool { return a == b || zoneOf(a) != "" && zoneOf(a) == zoneOf(b) }

func allows(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(required corev1.TopologySelectorLabelRequirement) bool {
			return !slices.Contains(required.Values, node.Labels[required.Key])
		})
	})
}

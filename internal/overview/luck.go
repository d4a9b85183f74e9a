package overview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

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

// luckyNeighbours finds the running pods that share a volume which attaches to one node, though nothing keeps them together.
func (x index) luckyNeighbours() []string {
	users := map[trace.Ref][]*corev1.Pod{}
	for _, pod := range x.Pods {
		for _, claim := range ClaimsOf(pod) {
			if pod.Status.Phase != corev1.PodPending && !slices.Contains(users[claim], pod) {
				users[claim] = append(users[claim], pod)
			}
		}
	}
	var lucky grouped
	for _, claim := range x.Claims {
		ref := refTo(names.PVC, claim)
		volume, pods := x.volumeOf(ref), users[ref]
		if len(pods) < 2 || volume == nil || volume.Spec.CSI == nil || !slices.Contains(x.Attaching, volume.Spec.CSI.Driver) ||
			slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany) {
			continue
		}
		running := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		free := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			hook := pod.Status.Phase != corev1.PodRunning && ranFirst(pod, running)
			return hook || requiredAffinity(pod) != nil
		})
		if len(running) > 0 && len(free) > 1 && slices.ContainsFunc(free, func(pod *corev1.Pod) bool { return len(x.nodesFor(pod)) > 1 }) {
			lucky.add(ref, "pods share it, it attaches to one node at a time, and no pod affinity keeps them together")
		}
	}
	return lucky.lines()
}

// ranFirst reports whether a pod had finished before any of some others was created.
func ranFirst(pod *corev1.Pod, others []*corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool {
		exit := container.State.Terminated
		return exit != nil && !slices.ContainsFunc(others, func(other *corev1.Pod) bool { return other.CreationTimestamp.Before(&exit.FinishedAt) })
	})
}

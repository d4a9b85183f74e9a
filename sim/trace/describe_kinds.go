package trace

import (
	"cmp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// describeNew gives the facts about a new object that the rest of a story turns on.
func describeNew(object runtime.Object) []string {
	var facts []string
	add := func(prefix, value string) {
		if value != "" {
			facts = append(facts, prefix+value)
		}
	}
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		add("", string(o.Status.Phase))
		add("wants ", size(o.Spec.Resources.Requests))
		if class := o.Spec.StorageClassName; class != nil {
			add("class ", *class)
		}
		add("asks for pv/", o.Spec.VolumeName)
		add("from ", dataSourceOf(o).String())
		add("vac/", ptr.Deref(o.Spec.VolumeAttributesClassName, ""))
	case *corev1.PersistentVolume:
		add("", string(o.Status.Phase))
		add("", size(o.Spec.Capacity))
		if o.Spec.CSI != nil {
			add("backed by volume/", o.Spec.CSI.VolumeHandle)
		}
		add("for ", claimOf(o).String())
	case *storagev1.StorageClass:
		add("provisioner ", o.Provisioner)
		if mode := o.VolumeBindingMode; mode != nil && *mode != storagev1.VolumeBindingImmediate {
			add("", string(*mode))
		}
		if policy := o.ReclaimPolicy; policy != nil && *policy != corev1.PersistentVolumeReclaimDelete {
			add("", string(*policy))
		}
		if ptr.Deref(o.AllowVolumeExpansion, false) {
			add("", "allows expansion")
		}
	case *storagev1.VolumeAttributesClass:
		add("driver ", o.DriverName)
		add("", parametersText(o.Parameters))
	case *storagev1.CSIStorageCapacity:
		add("", join(" free for ", quantityText(o.Capacity), reachOf(o)))
		add("largest volume ", quantityText(o.MaximumVolumeSize))
		add("class ", o.StorageClassName)
	case *snapshotv1.VolumeSnapshot:
		add("of ", sourceOfSnapshot(o).String())
		add("class ", factsOfSnapshot(o).class)
	case *snapshotv1.VolumeSnapshotContent:
		add("wants a snapshot of volume/", ptr.Deref(o.Spec.Source.VolumeHandle, ""))
		add("backed by snapshot/", factsOfContent(o).handle)
		add("for ", snapshotOf(o).String())
		add("deletion policy ", string(o.Spec.DeletionPolicy))
	case *snapshotv1.VolumeSnapshotClass:
		add("driver ", o.Driver)
		add("deletion policy ", string(o.DeletionPolicy))
	case *coordinationv1.Lease:
		add("held by ", holderOf(o))
	case *storagev1.VolumeAttachment:
		add("wants ", join(" attached to ", cmp.Or(volumeOf(o).String(), "an inline volume"), o.Spec.NodeName))
		add("driver ", o.Spec.Attacher)
	case *corev1.Pod:
		add("", string(o.Status.Phase))
		for _, claim := range claimsOf(o) {
			add("uses ", claim.String())
		}
		add("on ", o.Spec.NodeName)
	case *unstructured.Unstructured:
		facts = describeNewCustom(o)
	case *storagev1.CSINode:
		facts = listed("driver", driversOf(o))
	}
	return facts
}

// describeFields puts into words the changes that matter for storage.
func describeFields(before, after runtime.Object) []string {
	return slices.Concat(
		describeAs(before, after, describeClaim), describeAs(before, after, describeVolume),
		describeAs(before, after, describeAttachment), describeAs(before, after, describePod),
		describeAs(before, after, describeNode), describeAs(before, after, describeCustom),
		describeAs(before, after, describeResizing), describeAs(before, after, describeCapacity),
		describeAs(before, after, describeSnapshot), describeAs(before, after, describeContent),
		describeAs(before, after, describeLease),
		describeAs(before, after, func(was, is *storagev1.CSINode) []string {
			return difference("driver", driversOf(was), driversOf(is))
		}),
	)
}

// describeAs calls describe if both objects are of its kind, and drops its empty phrases.
func describeAs[T runtime.Object](before, after runtime.Object, describe func(was, is T) []string) []string {
	was, wasOK := before.(T)
	is, isOK := after.(T)
	if !wasOK || !isOK {
		return nil
	}
	return slices.DeleteFunc(describe(was, is), func(phrase string) bool { return phrase == "" })
}

// transition gives "was → is" after the prefix, or nothing if they are the same.
func transition[T ~string](prefix string, was, is T) string {
	if was == is {
		return ""
	}
	return prefix + join(" → ", string(was), cmp.Or(string(is), "none"))
}

// setting gives the prefix and the value if that is new, and unset if it was taken away.
func setting(prefix, was, is, unset string) string {
	switch is {
	case was:
		return ""
	case "":
		return unset
	}
	return prefix + is
}

func describeClaim(was, is *corev1.PersistentVolumeClaim) []string {
	const provisioner, node = "volume.kubernetes.io/storage-provisioner", "volume.kubernetes.io/selected-node"
	phrases := []string{
		transition("", was.Status.Phase, is.Status.Phase),
		setting("bound to pv/", was.Spec.VolumeName, is.Spec.VolumeName, "names no volume"),
		setting("asks for a volume from ", was.Annotations[provisioner], is.Annotations[provisioner], ""),
		setting("selected node ", was.Annotations[node], is.Annotations[node], "no node selected"),
		transition("wants ", size(was.Spec.Resources.Requests), size(is.Spec.Resources.Requests)),
	}
	if was.Status.Phase == is.Status.Phase {
		phrases = append(phrases, transition("capacity ", size(was.Status.Capacity), size(is.Status.Capacity)))
	}
	return phrases
}

func describeVolume(was, is *corev1.PersistentVolume) []string {
	claim := setting("bound to ", claimOf(was).String(), claimOf(is).String(), "no longer reserved for "+claimOf(was).String())
	if claim == "" && is.Spec.ClaimRef != nil && was.Spec.ClaimRef != nil {
		claim = setting("", string(was.Spec.ClaimRef.UID), string(is.Spec.ClaimRef.UID), "")
		if claim != "" {
			claim = "bound to " + claimOf(is).String()
		}
	}
	return []string{
		transition("", was.Status.Phase, is.Status.Phase), setting("", was.Status.Message, is.Status.Message, ""), claim,
		transition("capacity ", size(was.Spec.Capacity), size(is.Spec.Capacity)),
		setting("has vac/", ptr.Deref(was.Spec.VolumeAttributesClassName, ""), ptr.Deref(is.Spec.VolumeAttributesClassName, ""), "has no vac"),
		transition("reclaim policy ", was.Spec.PersistentVolumeReclaimPolicy, is.Spec.PersistentVolumeReclaimPolicy),
	}
}

func describeAttachment(was, is *storagev1.VolumeAttachment) []string {
	var attached string
	if was.Status.Attached != is.Status.Attached {
		attached = "detached"
		if is.Status.Attached {
			attached = "attached"
		}
	}
	return []string{
		attached,
		describeError("attach", was.Status.AttachError, is.Status.AttachError),
		describeError("detach", was.Status.DetachError, is.Status.DetachError),
	}
}

func describeError(operation string, was, is *storagev1.VolumeError) string {
	switch {
	case is == nil && was != nil:
		return operation + " error cleared"
	case is == nil, was != nil && was.Message == is.Message && was.Time.Equal(&is.Time):
		return ""
	}
	return operation + " error: " + plainError(is.Message)
}

// repeatsError reports whether all that a step did was to save an error in a status.
func repeatsError(s *Step) bool {
	if len(s.Changes) != 1 || s.Fault {
		return false
	}
	phrases := describeAs(s.Changes[0].Before, s.Changes[0].After, describeAttachment)
	return len(phrases) == 1 && strings.Contains(phrases[0], " error: ") || repeatsSnapshotError(s.Changes[0])
}

func describePod(was, is *corev1.Pod) []string {
	ready := func(pod *corev1.Pod) string {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			return "ready"
		}
		return ""
	}
	unschedulable := func(pod *corev1.Pod) string {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
				return join(": ", c.Reason, c.Message)
			}
		}
		return ""
	}
	waiting := func(pod *corev1.Pod) string {
		for _, container := range pod.Status.ContainerStatuses {
			if container.State.Waiting != nil {
				return container.State.Waiting.Reason
			}
		}
		return ""
	}
	return []string{
		setting("", waiting(was), waiting(is), ""),
		setting("scheduled to ", was.Spec.NodeName, is.Spec.NodeName, ""),
		setting("", unschedulable(was), unschedulable(is), ""),
		transition("", was.Status.Phase, is.Status.Phase),
		setting("", ready(was), ready(is), "not ready"),
	}
}

func describeNode(was, is *corev1.Node) []string {
	ready := func(node *corev1.Node) string {
		if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return "Ready"
		}
		return "NotReady"
	}
	taints := func(node *corev1.Node) []string {
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		return taints
	}
	phrases := []string{transition("", ready(was), ready(is))}
	if was.Spec.Unschedulable != is.Spec.Unschedulable {
		phrases = append(phrases, map[bool]string{true: "cordoned", false: "uncordoned"}[is.Spec.Unschedulable])
	}
	return slices.Concat(phrases, difference("taint", taints(was), taints(is)),
		difference("volumesAttached", volumesAttached(was), volumesAttached(is)),
		difference("volumesInUse", volumesInUse(was), volumesInUse(is)))
}

func volumesAttached(node *corev1.Node) []string {
	var volumes []string
	for _, volume := range node.Status.VolumesAttached {
		volumes = append(volumes, uniqueVolume(volume.Name))
	}
	return volumes
}

func volumesInUse(node *corev1.Node) []string {
	var volumes []string
	for _, name := range node.Status.VolumesInUse {
		volumes = append(volumes, uniqueVolume(name))
	}
	return volumes
}

// uniqueVolume turns "kubernetes.io/csi/DRIVER^ID" into "volume/ID".
func uniqueVolume(name corev1.UniqueVolumeName) string {
	if _, id, found := strings.Cut(string(name), "^"); found {
		return "volume/" + id
	}
	return string(name)
}

func driversOf(node *storagev1.CSINode) []string {
	var names []string
	for _, driver := range node.Spec.Drivers {
		names = append(names, driver.Name)
	}
	return names
}

func size(resources corev1.ResourceList) string {
	if quantity, found := resources[corev1.ResourceStorage]; found {
		return quantity.String()
	}
	return ""
}

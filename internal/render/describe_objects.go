package render

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

// transition gives the prefix and "was → is", or "" if the value did not change.
func transition[T ~string](prefix string, was, is T) string {
	if was == is {
		return ""
	}
	return prefix + join(" → ", string(was), cmp.Or(string(is), "none"))
}

// newValue gives the prefix and the new value, the text unset if the value was cleared, or "" if it did not change.
func newValue(prefix, was, is, unset string) string {
	switch is {
	case was:
		return ""
	case "":
		return unset
	}
	return prefix + is
}

func describeNewClaim(claim *corev1.PersistentVolumeClaim) []string {
	return []string{
		string(claim.Status.Phase),
		labelled("wants ", storageText(claim.Spec.Resources.Requests)),
		labelled("class ", ptr.Deref(claim.Spec.StorageClassName, "")),
		labelled("asks for pv/", claim.Spec.VolumeName),
		labelled("from ", dataSourceOf(claim).String()),
		labelled("vac/", ptr.Deref(claim.Spec.VolumeAttributesClassName, "")),
	}
}

func claimState(claim *corev1.PersistentVolumeClaim) []string {
	return []string{
		string(claim.Status.Phase), storageText(claim.Status.Capacity), expansionOf(claim), modificationOf(claim),
	}
}

func describeClaim(was, is *corev1.PersistentVolumeClaim) []string {
	const provisioner, node = "volume.kubernetes.io/storage-provisioner", "volume.kubernetes.io/selected-node"
	phrases := []string{
		transition("", was.Status.Phase, is.Status.Phase),
		newValue("bound to pv/", was.Spec.VolumeName, is.Spec.VolumeName, "names no volume"),
		newValue("asks for a volume from ", was.Annotations[provisioner], is.Annotations[provisioner], ""),
		newValue("selected node ", was.Annotations[node], is.Annotations[node], "no node selected"),
		transition("wants ", storageText(was.Spec.Resources.Requests), storageText(is.Spec.Resources.Requests)),
	}
	if was.Status.Phase == is.Status.Phase {
		phrases = append(phrases, transition("capacity ", storageText(was.Status.Capacity), storageText(is.Status.Capacity)))
	}
	return append(phrases, describeResizing(was, is)...)
}

func describeNewVolume(volume *corev1.PersistentVolume) []string {
	phrases := volumeState(volume)
	if volume.Spec.CSI != nil {
		phrases = append(phrases, labelled("backed by volume/", volume.Spec.CSI.VolumeHandle))
	}
	return append(phrases, labelled("for ", claimOf(volume).String()))
}

func volumeState(volume *corev1.PersistentVolume) []string {
	return []string{string(volume.Status.Phase), storageText(volume.Spec.Capacity)}
}

func describeVolume(was, is *corev1.PersistentVolume) []string {
	before, after := claimOf(was).String(), claimOf(is).String()
	claim := newValue("bound to ", before, after, "no longer reserved for "+before)
	// A PV that was reserved for a claim by name becomes bound when the claim's UID is filled in.
	if old, now := was.Spec.ClaimRef, is.Spec.ClaimRef; old != nil && now != nil && now.UID != "" && now.UID != old.UID {
		claim = "bound to " + after
	}
	return []string{
		transition("", was.Status.Phase, is.Status.Phase), newValue("", was.Status.Message, is.Status.Message, ""), claim,
		transition("capacity ", storageText(was.Spec.Capacity), storageText(is.Spec.Capacity)),
		newValue("has vac/", ptr.Deref(was.Spec.VolumeAttributesClassName, ""),
			ptr.Deref(is.Spec.VolumeAttributesClassName, ""), "has no vac"),
		transition("reclaim policy ", was.Spec.PersistentVolumeReclaimPolicy, is.Spec.PersistentVolumeReclaimPolicy),
	}
}

// describeNewStorageClass leaves out the settings that have their default value.
func describeNewStorageClass(class *storagev1.StorageClass) []string {
	phrases := []string{labelled("provisioner ", class.Provisioner)}
	if mode := class.VolumeBindingMode; mode != nil && *mode != storagev1.VolumeBindingImmediate {
		phrases = append(phrases, string(*mode))
	}
	if policy := class.ReclaimPolicy; policy != nil && *policy != corev1.PersistentVolumeReclaimDelete {
		phrases = append(phrases, string(*policy))
	}
	if ptr.Deref(class.AllowVolumeExpansion, false) {
		phrases = append(phrases, "allows expansion")
	}
	return phrases
}

func describeNewAttachment(attachment *storagev1.VolumeAttachment) []string {
	volume := cmp.Or(volumeOf(attachment).String(), "an inline volume")
	return []string{
		"wants " + join(" attached to ", volume, attachment.Spec.NodeName),
		labelled("driver ", attachment.Spec.Attacher),
	}
}

func attachmentState(attachment *storagev1.VolumeAttachment) []string {
	if attachment.Status.Attached {
		return []string{"attached"}
	}
	return []string{"not attached"}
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
	case isNewError(was, is):
		return operation + " error: " + plainError(is.Message)
	case is == nil && was != nil:
		return operation + " error cleared"
	}
	return ""
}

// isNewError also counts the same message with a new time, which is how the attacher records a failed retry.
func isNewError(was, is *storagev1.VolumeError) bool {
	return is != nil && (was == nil || was.Message != is.Message || !was.Time.Equal(&is.Time))
}

func attachmentHasNewError(was, is *storagev1.VolumeAttachment) bool {
	return isNewError(was.Status.AttachError, is.Status.AttachError) ||
		isNewError(was.Status.DetachError, is.Status.DetachError)
}

func describeNewPod(pod *corev1.Pod) []string {
	phrases := podState(pod)
	for _, claim := range claimsOf(pod) {
		phrases = append(phrases, "uses "+claim.String())
	}
	return append(phrases, labelled("on ", pod.Spec.NodeName))
}

func podState(pod *corev1.Pod) []string { return []string{string(pod.Status.Phase)} }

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
		newValue("", waiting(was), waiting(is), ""),
		newValue("scheduled to ", was.Spec.NodeName, is.Spec.NodeName, ""),
		newValue("", unschedulable(was), unschedulable(is), ""),
		transition("", was.Status.Phase, is.Status.Phase),
		newValue("", ready(was), ready(is), "not ready"),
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
		difference("volumesAttached", volumeTexts(volumesAttached(was)), volumeTexts(volumesAttached(is))),
		difference("volumesInUse", volumeTexts(was.Status.VolumesInUse), volumeTexts(is.Status.VolumesInUse)))
}

func volumesAttached(node *corev1.Node) (volumes []corev1.UniqueVolumeName) {
	for _, volume := range node.Status.VolumesAttached {
		volumes = append(volumes, volume.Name)
	}
	return volumes
}

// volumeID returns the id in a name of the form "kubernetes.io/csi/DRIVER^ID".
func volumeID(name corev1.UniqueVolumeName) (id string, isCSI bool) {
	_, id, isCSI = strings.Cut(string(name), "^")
	return id, isCSI
}

// volumeTexts writes each CSI volume as "volume/ID", like the rest of the story.
func volumeTexts(volumes []corev1.UniqueVolumeName) (texts []string) {
	for _, name := range volumes {
		text := string(name)
		if id, isCSI := volumeID(name); isCSI {
			text = "volume/" + id
		}
		texts = append(texts, text)
	}
	return texts
}

func describeNewCSINode(node *storagev1.CSINode) []string { return listed("driver", driversOf(node)) }

func describeCSINode(was, is *storagev1.CSINode) []string {
	return difference("driver", driversOf(was), driversOf(is))
}

func driversOf(node *storagev1.CSINode) []string {
	var drivers []string
	for _, driver := range node.Spec.Drivers {
		drivers = append(drivers, driver.Name)
	}
	return drivers
}

func storageText(resources corev1.ResourceList) string {
	if quantity, found := resources[corev1.ResourceStorage]; found {
		return quantity.String()
	}
	return ""
}

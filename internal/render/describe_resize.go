package render

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// bytesText formats a size. It returns "" for zero, which in CSI means that the size is unknown.
func bytesText(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}

func quantityText(quantity *resource.Quantity) string {
	if quantity == nil {
		return ""
	}
	// String caches its result in the Quantity, and objects in a trace must not be changed.
	return new(quantity.DeepCopy()).String()
}

func parametersText(parameters map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		pairs = append(pairs, key+"="+parameters[key])
	}
	return strings.Join(pairs, " ")
}

func expansionOf(claim *corev1.PersistentVolumeClaim) string {
	return string(claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage])
}

func modificationOf(claim *corev1.PersistentVolumeClaim) string {
	if status := claim.Status.ModifyVolumeStatus; status != nil {
		return "change to vac/" + status.TargetVolumeAttributesClassName + " " + string(status.Status)
	}
	return ""
}

// describeResizing describes the progress of a claim's expansion, and of a change of its VolumeAttributesClass.
func describeResizing(was, is *corev1.PersistentVolumeClaim) []string {
	phrases := []string{
		newValue("aims at ", storageText(was.Status.AllocatedResources), storageText(is.Status.AllocatedResources), ""),
		newValue("", expansionOf(was), expansionOf(is), "expansion over"),
		newValue("wants vac/", ptr.Deref(was.Spec.VolumeAttributesClassName, ""),
			ptr.Deref(is.Spec.VolumeAttributesClassName, ""), "wants no vac"),
		newValue("has vac/", ptr.Deref(was.Status.CurrentVolumeAttributesClassName, ""),
			ptr.Deref(is.Status.CurrentVolumeAttributesClassName, ""), "has no vac"),
		newValue("", modificationOf(was), modificationOf(is), ""),
	}
	// If the state changed, a condition that is not an error would only repeat it.
	stateChanged := join("", phrases...) != ""
	conditions := func(claim *corev1.PersistentVolumeClaim) (texts []string) {
		for _, c := range claim.Status.Conditions {
			if strings.HasSuffix(string(c.Type), "Error") {
				texts = append(texts, join(": ", string(c.Type), plainError(c.Message)))
			} else if c.Type == corev1.PersistentVolumeClaimUnused {
				texts = append(texts, string(c.Type)+"="+string(c.Status))
			} else if !stateChanged {
				texts = append(texts, string(c.Type))
			}
		}
		return texts
	}
	for _, phrase := range difference("condition", conditions(was), conditions(is)) {
		if strings.HasPrefix(phrase, "-") {
			phrase, _, _ = strings.Cut(phrase, ": ")
		}
		phrases = append(phrases, phrase)
	}
	return phrases
}

// topologyOf names the nodes that can use a capacity.
func topologyOf(capacity *storagev1.CSIStorageCapacity) string {
	switch topology := capacity.NodeTopology; {
	case topology == nil:
		return "no node"
	case len(topology.MatchLabels)+len(topology.MatchExpressions) == 0:
		return "every node"
	}
	return metav1.FormatLabelSelector(capacity.NodeTopology)
}

func describeNewAttributesClass(class *storagev1.VolumeAttributesClass) []string {
	return []string{labelled("driver ", class.DriverName), parametersText(class.Parameters)}
}

func describeNewCapacity(capacity *storagev1.CSIStorageCapacity) []string {
	return append(capacityState(capacity),
		labelled("largest volume ", quantityText(capacity.MaximumVolumeSize)),
		labelled("class ", capacity.StorageClassName))
}

func capacityState(capacity *storagev1.CSIStorageCapacity) []string {
	return []string{join(" free for ", quantityText(capacity.Capacity), topologyOf(capacity))}
}

func describeCapacity(was, is *storagev1.CSIStorageCapacity) []string {
	free := transition("", quantityText(was.Capacity), quantityText(is.Capacity))
	if free != "" {
		free += " free for " + topologyOf(is)
	}
	largest := transition("largest volume ", quantityText(was.MaximumVolumeSize), quantityText(is.MaximumVolumeSize))
	return []string{free, largest}
}

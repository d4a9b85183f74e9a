package trace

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

// bytesText is empty for zero, which means unknown.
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
	return new(quantity.DeepCopy()).String() // String writes to its receiver, which the trace shares.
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

// describeResizing tells how a claim's expansion and modification move on.
func describeResizing(was, is *corev1.PersistentVolumeClaim) []string {
	phrases := []string{
		setting("aims at ", size(was.Status.AllocatedResources), size(is.Status.AllocatedResources), ""),
		setting("", expansionOf(was), expansionOf(is), "expansion over"),
		setting("wants vac/", ptr.Deref(was.Spec.VolumeAttributesClassName, ""), ptr.Deref(is.Spec.VolumeAttributesClassName, ""), "wants no vac"),
		setting("has vac/", ptr.Deref(was.Status.CurrentVolumeAttributesClassName, ""), ptr.Deref(is.Status.CurrentVolumeAttributesClassName, ""), "has no vac"),
		setting("", modificationOf(was), modificationOf(is), ""),
	}
	// Conditions that are not errors only repeat a state that has just been told.
	quiet := join("", phrases...) != ""
	conditions := func(claim *corev1.PersistentVolumeClaim) (texts []string) {
		for _, c := range claim.Status.Conditions {
			if strings.HasSuffix(string(c.Type), "Error") {
				texts = append(texts, join(": ", string(c.Type), plainError(c.Message)))
			} else if !quiet {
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

// reachOf names the nodes that a capacity is for.
func reachOf(capacity *storagev1.CSIStorageCapacity) string {
	switch topology := capacity.NodeTopology; {
	case topology == nil:
		return "no node"
	case len(topology.MatchLabels)+len(topology.MatchExpressions) == 0:
		return "every node"
	}
	return metav1.FormatLabelSelector(capacity.NodeTopology)
}

func describeCapacity(was, is *storagev1.CSIStorageCapacity) []string {
	free := transition("", quantityText(was.Capacity), quantityText(is.Capacity))
	if free != "" {
		free += " free for " + reachOf(is)
	}
	return []string{free, transition("largest volume ", quantityText(was.MaximumVolumeSize), quantityText(is.MaximumVolumeSize))}
}

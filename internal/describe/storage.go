package describe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

func (p printer) claim(claim *corev1.PersistentVolumeClaim) {
	p.row(0, "Name:", claim.Name)
	p.row(0, "Namespace:", claim.Namespace)
	p.row(0, "StorageClass:", volume.GetPersistentVolumeClaimClass(claim))
	p.status(claim, string(claim.Status.Phase))
	p.row(0, "Volume:", claim.Spec.VolumeName)
	p.labels(0, claim)
	p.row(0, "Finalizers:", fmt.Sprint(claim.Finalizers))
	var capacity, modes string
	if claim.Spec.VolumeName != "" {
		capacity, modes = claim.Status.Capacity.Storage().String(), accessModes(claim.Status.AccessModes)
	}
	p.row(0, "Capacity:", capacity)
	p.row(0, "Access Modes:", modes)
	p.row(0, "VolumeMode:", string(ptr.Deref(claim.Spec.VolumeMode, "")))
	if source := claim.Spec.DataSource; source != nil {
		p.row(0, "DataSource:")
		if source.APIGroup != nil {
			p.row(1, "APIGroup:", *source.APIGroup)
		}
		p.row(1, "Kind:", source.Kind)
		p.row(1, "Name:", source.Name)
	}
	var users []string
	for _, pod := range p.Pods {
		uses := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
		owns := slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.UID == pod.UID
		})
		if pod.Namespace == claim.Namespace && (uses || owns) {
			users = append(users, pod.Name)
		}
	}
	p.list(0, "Used By:", users)
	if len(claim.Status.Conditions) > 0 {
		p.row(0, "Conditions:")
		p.row(1, "Type", "Status", "LastProbeTime", "LastTransitionTime", "Reason", "Message")
		p.row(1, "----", "------", "-----------------", "------------------", "------", "-------")
	}
	for _, c := range claim.Status.Conditions {
		p.row(1, string(c.Type), string(c.Status)+" ", date(c.LastProbeTime)+" ",
			date(c.LastTransitionTime)+" ", c.Reason+" ", c.Message)
	}
}

func accessModes(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for i, mode := range []corev1.PersistentVolumeAccessMode{
		corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod,
	} {
		if slices.Contains(modes, mode) {
			short = append(short, []string{"RWO", "ROX", "RWX", "RWOP"}[i])
		}
	}
	return strings.Join(short, ",")
}

const csiType = "CSI (a Container Storage Interface (CSI) volume source)"

func (p printer) volume(pv *corev1.PersistentVolume) {
	p.row(0, "Name:", pv.Name)
	p.labels(0, pv)
	p.row(0, "Finalizers:", fmt.Sprint(pv.Finalizers))
	p.row(0, "StorageClass:", volume.GetPersistentVolumeClass(pv))
	p.status(pv, string(pv.Status.Phase))
	var claim string
	if ref := pv.Spec.ClaimRef; ref != nil {
		claim = ref.Namespace + "/" + ref.Name
	}
	p.row(0, "Claim:", claim)
	p.row(0, "Reclaim Policy:", string(pv.Spec.PersistentVolumeReclaimPolicy))
	p.row(0, "Access Modes:", accessModes(pv.Spec.AccessModes))
	p.row(0, "VolumeMode:", string(ptr.Deref(pv.Spec.VolumeMode, "")))
	p.row(0, "Capacity:", pv.Spec.Capacity.Storage().String())
	p.affinity(pv.Spec.NodeAffinity)
	p.row(0, "Message:", pv.Status.Message)
	p.row(0, "Source:")
	switch source := pv.Spec.PersistentVolumeSource; {
	case source.CSI != nil:
		p.row(2, "Type:", csiType)
		p.row(2, "Driver:", source.CSI.Driver)
		p.row(2, "FSType:", source.CSI.FSType)
		p.row(2, "VolumeHandle:", source.CSI.VolumeHandle)
		p.row(2, "ReadOnly:", fmt.Sprint(source.CSI.ReadOnly))
		p.attributes(source.CSI.VolumeAttributes)
	case source.Local != nil:
		p.row(2, "Type:", "LocalVolume (a persistent volume backed by local storage on a node)")
		p.row(2, "Path:", source.Local.Path)
	case source.HostPath != nil:
		p.hostPath(source.HostPath)
	default:
		p.fields(2, fieldsOf(&source))
	}
}

func (p printer) attributes(attributes map[string]string) {
	texts := pairs(attributes, "=")
	if len(texts) == 0 {
		texts = []string{none}
	}
	for i := range texts {
		texts[i] = "    " + texts[i]
	}
	p.list(2, "VolumeAttributes:", texts)
}

func (p printer) hostPath(source *corev1.HostPathVolumeSource) {
	p.row(2, "Type:", "HostPath (bare host directory volume)")
	p.row(2, "Path:", source.Path)
	p.row(2, "HostPathType:", string(ptr.Deref(source.Type, none)))
}

func (p printer) affinity(affinity *corev1.VolumeNodeAffinity) {
	if affinity == nil || affinity.Required == nil {
		p.row(0, "Node Affinity:", none)
		return
	}
	p.row(0, "Node Affinity:", "")
	p.row(1, "Required Terms:", "")
	for i, term := range affinity.Required.NodeSelectorTerms {
		var texts []string
		for _, rule := range term.MatchExpressions {
			texts = append(texts, requirement(rule.Key, string(rule.Operator), rule.Values))
		}
		p.list(2, fmt.Sprintf("Term %d:", i), texts)
	}
}

func requirement(key, operator string, values []string) string {
	text := key + " " + strings.ToLower(operator)
	if len(values) > 0 {
		text += " [" + strings.Join(values, ", ") + "]"
	}
	return text
}

func (p printer) class(class *storagev1.StorageClass) {
	isDefault, expands := "No", unset
	for _, prefix := range []string{"storageclass.kubernetes.io", "storageclass.beta.kubernetes.io"} {
		if class.Annotations[prefix+"/is-default-class"] == "true" {
			isDefault = "Yes"
		}
	}
	if class.AllowVolumeExpansion != nil {
		expands = titleCaseBool(*class.AllowVolumeExpansion)
	}
	p.row(0, "Name:", class.Name)
	p.row(0, "IsDefaultClass:", isDefault)
	p.row(0, "Annotations:", cmp.Or(strings.Join(pairs(class.Annotations, "="), ","), none))
	p.row(0, "Provisioner:", class.Provisioner)
	p.row(0, "Parameters:", cmp.Or(strings.Join(pairs(class.Parameters, "="), ","), none))
	p.row(0, "AllowVolumeExpansion:", expands)
	p.heading(0, "MountOptions:", len(class.MountOptions))
	for _, option := range class.MountOptions {
		p.row(1, option)
	}
	p.row(0, "ReclaimPolicy:", string(ptr.Deref(class.ReclaimPolicy, "")))
	p.row(0, "VolumeBindingMode:", string(ptr.Deref(class.VolumeBindingMode, "")))
	if len(class.AllowedTopologies) > 0 {
		p.row(0, "AllowedTopologies:", "")
	}
	for i, term := range class.AllowedTopologies {
		var texts []string
		for _, rule := range term.MatchLabelExpressions {
			texts = append(texts, requirement(rule.Key, "in", rule.Values))
		}
		p.list(1, fmt.Sprintf("Term %d:", i), texts)
	}
}

func (p printer) attributesClass(class *storagev1.VolumeAttributesClass) {
	p.row(0, "Name:", class.Name)
	p.row(0, "Annotations:", cmp.Or(strings.Join(pairs(class.Annotations, "="), ","), none))
	p.row(0, "DriverName:", class.DriverName)
	p.row(0, "Parameters:", cmp.Or(strings.Join(pairs(class.Parameters, "="), ","), none))
}

// heading writes the title of a block of rows, followed by "<none>" if the block is empty.
func (p printer) heading(level int, title string, rows int) {
	if rows == 0 {
		p.row(level, title, none)
	} else {
		p.row(level, title)
	}
}

func titleCaseBool(value bool) string {
	if value {
		return "True"
	}
	return "False"
}

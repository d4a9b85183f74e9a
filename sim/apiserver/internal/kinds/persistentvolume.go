package kinds

import (
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/persistentvolume/strategy.go,
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go and k8s.io/kubernetes/pkg/api/persistentvolume/util.go.

var volumeRules = rules[*corev1.PersistentVolume]{
	Traits: Traits{ReturnDeleted: true, recheck: []check{wholeObject, wholeObject}},
	defaults: func(volume *corev1.PersistentVolume) {
		fillZero(&volume.Status.Phase, corev1.VolumePending)
		fillZero(&volume.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		fill(&volume.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		roundUp(volume.Spec.Capacity)
		defaultPersistentSource(&volume.Spec.PersistentVolumeSource)
	},
	admit: func(_ Cluster, volume *corev1.PersistentVolume) error {
		protect(volume, "kubernetes.io/pv-protection")
		return nil
	},
	prepareCreate: func(_ Cluster, volume *corev1.PersistentVolume) {
		volume.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: new(metav1.Now())}
	},
	validate: func(volume *corev1.PersistentVolume) field.ErrorList {
		var p problems
		p.volumeSpec(specPath, &volume.Spec, false)
		p.mountOptionAnnotation(volume)
		return p.list
	},
	validateUpdate: validateVolumeUpdate,
	prepareStatus: func(_ Cluster, volume, old *corev1.PersistentVolume) {
		status, since := &volume.Status, old.Status.LastPhaseTransitionTime
		switch {
		case status.Phase == old.Status.Phase && status.LastPhaseTransitionTime == nil:
			status.LastPhaseTransitionTime = since
		case status.Phase != old.Status.Phase &&
			(status.LastPhaseTransitionTime == nil || status.LastPhaseTransitionTime.Equal(since)):
			status.LastPhaseTransitionTime = new(metav1.Now())
		}
	},
	warnings: volumeWarnings,
}

// protect adds a protection finalizer, as
// k8s.io/kubernetes/plugin/pkg/admission/storage/storageobjectinuseprotection/admission.go does.
func protect(object Object, finalizer string) {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}

// roundUp rounds quantities up to thousandths, as defaulting does.
func roundUp(resources corev1.ResourceList) {
	for name, quantity := range resources {
		if exact := quantity.RoundUp(resource.Milli); !exact {
			resources[name] = quantity
		}
	}
}

// volumeSpec checks a PersistentVolume's spec, or one that is inline in a VolumeAttachment.
func (p *problems) volumeSpec(at *field.Path, spec *corev1.PersistentVolumeSpec, inline bool) {
	const notInline = "may not be specified in the context of inline volumes"
	if inline {
		if spec.ClaimRef != nil {
			p.forbidden(at.Child("claimRef"), notInline)
		}
		if len(spec.Capacity) > 0 {
			p.forbidden(at.Child("capacity"), notInline)
		}
		if spec.CSI == nil {
			p.required(at.Child("csi"), "has to be specified in the context of inline volumes")
		}
	}
	if len(spec.AccessModes) == 0 {
		p.required(at.Child("accessModes"), "")
	}
	p.accessModes(at.Child("accessModes"), spec.AccessModes)
	if !inline {
		p.capacity(at.Child("capacity"), spec.Capacity)
	}
	if policy, at := spec.PersistentVolumeReclaimPolicy, at.Child("persistentVolumeReclaimPolicy"); policy != "" {
		if !inline {
			oneOf(p, at, policy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle,
				corev1.PersistentVolumeReclaimRetain)
		} else if policy != corev1.PersistentVolumeReclaimRetain {
			p.forbidden(at, "may only be Retain in the context of inline volumes")
		}
	}
	switch affinity := spec.NodeAffinity; {
	case affinity == nil:
	case inline:
		p.forbidden(at.Child("nodeAffinity"), notInline)
	case affinity.Required == nil:
		p.required(at.Child("nodeAffinity", "required"), "must specify required node constraints")
	default:
		p.nodeSelector(at.Child("nodeAffinity", "required"), affinity.Required)
	}

	p.persistentSource(at, spec)
	if spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" &&
		spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		p.forbidden(at.Child("persistentVolumeReclaimPolicy"), "may not be 'recycle' for a hostPath mount of '/'")
	}
	if spec.StorageClassName != "" && inline {
		p.forbidden(at.Child("storageClassName"), notInline)
	} else if spec.StorageClassName != "" {
		p.subdomain(at.Child("storageClassName"), spec.StorageClassName)
	}
	if mode := spec.VolumeMode; mode != nil && !inline {
		p.volumeMode(at, *mode)
	} else if mode != nil && *mode != corev1.PersistentVolumeFilesystem {
		p.forbidden(at.Child("volumeMode"), "may not specify volumeMode other than Filesystem in the context of inline volumes")
	}
	if class := spec.VolumeAttributesClassName; class != nil {
		if *class == "" {
			p.required(at.Child("volumeAttributesClassName"), "an empty string is disallowed")
		} else {
			p.subdomain(at.Child("volumeAttributesClassName"), *class)
		}
		if spec.CSI == nil {
			p.required(at.Child("csi"), "has to be specified when using volumeAttributesClassName")
		}
	}
}

func (p *problems) accessModes(path *field.Path, modes []corev1.PersistentVolumeAccessMode) {
	supported := []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce,
		corev1.ReadWriteOncePod}
	others := false
	for _, mode := range modes {
		oneOf(p, path, mode, supported...)
		others = others || mode != corev1.ReadWriteOncePod && slices.Contains(supported, mode)
	}
	if others && slices.Contains(modes, corev1.ReadWriteOncePod) {
		p.forbidden(path, "may not use ReadWriteOncePod with other access modes")
	}
}

func (p *problems) volumeMode(spec *field.Path, mode corev1.PersistentVolumeMode) {
	oneOf(p, spec.Child("volumeMode"), mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

func (p *problems) capacity(path *field.Path, capacity corev1.ResourceList) {
	if len(capacity) == 0 {
		p.required(path, "")
	}
	if _, ok := capacity[corev1.ResourceStorage]; !ok || len(capacity) > 1 {
		p.add(field.NotSupported(path, capacity, []corev1.ResourceName{corev1.ResourceStorage}))
	}
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		p.basicResource(path.Key(string(name)), capacity[name])
		p.positiveQuantity(path.Key(string(name)), capacity[name])
	}
}

func (p *problems) basicResource(path *field.Path, quantity resource.Quantity) {
	if quantity.Value() < 0 {
		p.invalid(path, quantity.Value(), "must be a valid resource quantity")
	}
}

func (p *problems) mountOptionAnnotation(volume *corev1.PersistentVolume) {
	source := volume.Spec.PersistentVolumeSource
	supported := source.GCEPersistentDisk != nil || source.AWSElasticBlockStore != nil || source.Glusterfs != nil ||
		source.NFS != nil ||
		source.RBD != nil || source.Quobyte != nil || source.ISCSI != nil || source.Cinder != nil || source.CephFS != nil ||
		source.AzureFile != nil || source.VsphereVolume != nil || source.AzureDisk != nil || source.PhotonPersistentDisk != nil
	if _, ok := volume.Annotations[corev1.MountOptionAnnotation]; ok && !supported {
		p.forbidden(metadataPath.Child("annotations", corev1.MountOptionAnnotation),
			"may not specify mount options for this volume type")
	}
}

func validateVolumeUpdate(_ Cluster, volume, old *corev1.PersistentVolume) field.ErrorList {
	var p problems
	source, oldSource := volume.Spec.PersistentVolumeSource, old.Spec.PersistentVolumeSource
	// An expansion secret may be added once.
	if source.CSI != nil && oldSource.CSI != nil && oldSource.CSI.ControllerExpandSecretRef == nil {
		source.CSI = new(*source.CSI)
		source.CSI.ControllerExpandSecretRef = nil
	}
	if !same(&source, &oldSource) {
		p.forbidden(specPath.Child("persistentvolumesource"),
			"spec.persistentvolumesource is immutable after creation\n"+internalDiff(oldSource, source))
	}
	p.immutable(field.NewPath("volumeMode"), volume.Spec.VolumeMode, old.Spec.VolumeMode)
	if affinity := volume.Spec.NodeAffinity; old.Spec.NodeAffinity != nil && !same(affinity, old.Spec.NodeAffinity) &&
		!same(affinity, withStableLabels(old.Spec.NodeAffinity, affinity)) {
		p.invalid(field.NewPath("nodeAffinity"), affinity, "field is immutable, except for updating from beta label to GA")
	}
	if old.Spec.VolumeAttributesClassName != nil && volume.Spec.VolumeAttributesClassName == nil {
		p.forbidden(specPath.Child("volumeAttributesClassName"), "update from non-nil value to nil is forbidden")
	}
	return p.list
}

// withStableLabels returns old, with each beta label renamed if wanted has renamed it. That is the one change allowed
// to node affinity.
func withStableLabels(old, wanted *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	if wanted == nil || wanted.Required == nil || old.Required == nil {
		return old
	}
	old = old.DeepCopy()
	terms, wantedTerms := old.Required.NodeSelectorTerms, wanted.Required.NodeSelectorTerms
	for i := range min(len(terms), len(wantedTerms)) {
		expressions, wantedExpressions := terms[i].MatchExpressions, wantedTerms[i].MatchExpressions
		for j := range min(len(expressions), len(wantedExpressions)) {
			if stable, ok := stableLabels[expressions[j].Key]; ok && stable.name == wantedExpressions[j].Key {
				expressions[j].Key = stable.name
			}
		}
	}
	return old
}

func volumeWarnings(volume *corev1.PersistentVolume) []string {
	warnings := classAnnotationWarning(volume)
	if _, ok := volume.Annotations[corev1.MountOptionAnnotation]; ok {
		warnings = append(warnings, fmt.Sprintf(`metadata.annotations[%s]: deprecated since v1.31; use "mountOptions" attribute instead`, corev1.MountOptionAnnotation))
	}
	spec := &volume.Spec
	if spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		warnings = append(warnings, "spec.persistentVolumeReclaimPolicy: The Recycle reclaim policy is deprecated. "+
			"Instead, the recommended approach is to use dynamic provisioning.")
	}
	if spec.NodeAffinity != nil && spec.NodeAffinity.Required != nil {
		for i, term := range spec.NodeAffinity.Required.NodeSelectorTerms {
			for j, expression := range term.MatchExpressions {
				if advice := labelAdvice(expression.Key); advice != "" {
					warnings = append(warnings,
						fmt.Sprintf("spec.nodeAffinity.required.nodeSelectorTerms[%d].matchExpressions[%d].key: %s is %s", i, j, expression.Key, advice))
				}
			}
		}
	}
	for _, removed := range []struct {
		used    bool
		warning string
	}{
		{spec.CephFS != nil, "spec.cephfs: deprecated in v1.28, non-functional in v1.31+"},
		{spec.PhotonPersistentDisk != nil, "spec.photonPersistentDisk: deprecated in v1.11, non-functional in v1.16+"},
		{spec.ScaleIO != nil, "spec.scaleIO: deprecated in v1.16, non-functional in v1.22+"},
		{spec.StorageOS != nil, "spec.storageOS: deprecated in v1.22, non-functional in v1.25+"},
		{spec.Glusterfs != nil, "spec.glusterfs: deprecated in v1.25, non-functional in v1.26+"},
		{spec.RBD != nil, "spec.rbd: deprecated in v1.28, non-functional in v1.31+"},
	} {
		if removed.used {
			warnings = append(warnings, removed.warning)
		}
	}
	return warnings
}

func classAnnotationWarning(object Object) []string {
	if _, ok := object.GetAnnotations()[corev1.BetaStorageClassAnnotation]; !ok {
		return nil
	}
	return []string{fmt.Sprintf(`metadata.annotations[%s]: deprecated since v1.8; use "storageClassName" attribute instead`, corev1.BetaStorageClassAnnotation)}
}

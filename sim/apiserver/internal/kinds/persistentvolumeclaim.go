package kinds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/persistentvolumeclaim/strategy.go,
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go and k8s.io/kubernetes/pkg/api/persistentvolumeclaim/util.go.
// The admission plugins follow k8s.io/kubernetes/plugin/pkg/admission/storage/storageclass/setdefault/admission.go and
// k8s.io/kubernetes/plugin/pkg/admission/storage/persistentvolume/resize/admission.go.

var claimRules = rules[*corev1.PersistentVolumeClaim]{
	Traits:   Traits{ReturnDeleted: true, recheck: []check{wholeObject, metadataChange, wholeObject}},
	defaults: defaultClaim,
	admit: func(cluster Cluster, claim *corev1.PersistentVolumeClaim) error {
		if _, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]; !annotated && claim.Spec.StorageClassName == nil {
			claim.Spec.StorageClassName = defaultClassName(cluster)
		}
		protect(claim, "kubernetes.io/pvc-protection")
		return nil
	},
	prepareCreate: func(_ Cluster, claim *corev1.PersistentVolumeClaim) {
		normalizeDataSources(&claim.Spec, &corev1.PersistentVolumeClaimSpec{})
	},
	validate: func(claim *corev1.PersistentVolumeClaim) field.ErrorList {
		var p problems
		p.claimSpec(specPath, &claim.Spec)
		return p.list
	},
	prepareUpdate: func(_ Cluster, claim, old *corev1.PersistentVolumeClaim) {
		normalizeDataSources(&claim.Spec, &old.Spec)
	},
	validateUpdate: validateClaimUpdate,
	admitUpdate:    admitResize,
	validateStatus: validateClaimStatus,
	warnings: func(claim *corev1.PersistentVolumeClaim) []string {
		return slices.Concat(classAnnotationWarning(claim),
			fractionWarning("spec.resources.requests", claim.Spec.Resources.Requests),
			fractionWarning("spec.resources.limits", claim.Spec.Resources.Limits))
	},
}

func defaultClaim(claim *corev1.PersistentVolumeClaim) {
	fillZero(&claim.Status.Phase, corev1.ClaimPending)
	defaultClaimSpec(&claim.Spec)
	roundUp(claim.Status.Capacity)
	roundUp(claim.Status.AllocatedResources)
}

func defaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	fill(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundUp(spec.Resources.Requests)
	roundUp(spec.Resources.Limits)
}

// defaultClassName is the DefaultStorageClass plugin. It picks the newest default class, and breaks a tie by name.
func defaultClassName(cluster Cluster) *string {
	var chosen Object
	for _, class := range cluster.List(storageClasses) {
		annotations := class.GetAnnotations()
		isDefault := annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (chosen == nil || class.GetCreationTimestamp().After(chosen.GetCreationTimestamp().Time)) {
			chosen = class
		}
	}
	if chosen == nil {
		return nil
	}
	return new(chosen.GetName())
}

// normalizeDataSources makes dataSource and dataSourceRef agree when only one is set.
func normalizeDataSources(spec, old *corev1.PersistentVolumeClaimSpec) {
	// Sources in other namespaces are behind a feature gate that is off. It does not apply to a field that is in use.
	if namesNamespace(spec.DataSourceRef) && old.DataSourceRef == nil {
		spec.DataSourceRef = nil
	}
	hadSource := old.DataSource != nil || old.DataSourceRef != nil
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source != nil && ref == nil:
		group := ptr.Deref(source.APIGroup, "")
		if hadSource || group == "" && source.Kind == "PersistentVolumeClaim" || group == "snapshot.storage.k8s.io" &&
			source.Kind == "VolumeSnapshot" {
			spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		} else {
			spec.DataSource = nil // dataSource has always ignored kinds other than PVCs and snapshots.
		}
	case source == nil && ref != nil && !namesNamespace(ref):
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	}
}

func namesNamespace(ref *corev1.TypedObjectReference) bool {
	return ref != nil && ptr.Deref(ref.Namespace, "") != ""
}

func (p *problems) claimSpec(path *field.Path, spec *corev1.PersistentVolumeClaimSpec) {
	if len(spec.AccessModes) == 0 {
		p.required(path.Child("accessModes"), "at least 1 access mode is required")
	}
	if spec.Selector != nil {
		p.labelSelector(path.Child("selector"), spec.Selector)
	}
	p.accessModes(path.Child("accessModes"), spec.AccessModes)
	if size, ok := spec.Resources.Requests[corev1.ResourceStorage]; ok {
		p.positiveQuantity(path.Child("resources").Key("storage"), size)
	} else {
		p.required(path.Child("resources").Key("storage"), "")
	}
	if class := ptr.Deref(spec.StorageClassName, ""); class != "" {
		p.subdomain(path.Child("storageClassName"), class)
	}
	if spec.VolumeMode != nil {
		p.volumeMode(path, *spec.VolumeMode)
	}
	source, ref := spec.DataSource, spec.DataSourceRef
	if source != nil {
		p.dataSource(path.Child("dataSource"), source.APIGroup, source.Kind, source.Name)
	}
	if ref != nil {
		p.dataSource(path.Child("dataSourceRef"), ref.APIGroup, ref.Kind, ref.Name)
	}
	if namesNamespace(ref) {
		for _, message := range validation.IsDNS1123Label(*ref.Namespace) {
			p.invalid(path.Child("dataSourceRef", "namespace"), *ref.Namespace, message)
		}
		if source != nil {
			p.invalid(path, path.Child("dataSource"), "may not be specified when dataSourceRef.namespace is specified")
		}
	} else if source != nil && ref != nil && (!same(source.APIGroup, ref.APIGroup) || source.Kind != ref.Kind || source.Name != ref.Name) {
		p.invalid(path, path.Child("dataSource"), "must match dataSourceRef")
	}
	if class := ptr.Deref(spec.VolumeAttributesClassName, ""); class != "" {
		p.subdomain(path.Child("volumeAttributesClassName"), class)
	}
}

func (p *problems) dataSource(path *field.Path, apiGroup *string, kind, name string) {
	p.present(path.Child("name"), name)
	p.present(path.Child("kind"), kind)
	if group := ptr.Deref(apiGroup, ""); group != "" {
		p.subdomain(path.Child("apiGroup"), group)
	} else if kind != "PersistentVolumeClaim" {
		p.invalid(path, kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
	}
}

func validateClaimUpdate(_ Cluster, claim, old *corev1.PersistentVolumeClaim) field.ErrorList {
	var p problems
	// The changes that are allowed are copied from one spec to the other. Any difference that remains is forbidden.
	spec, oldSpec := claim.Spec, old.Spec
	if oldSpec.VolumeName == "" {
		oldSpec.VolumeName = spec.VolumeName
	}
	annotation, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]
	oldAnnotation, wasAnnotated := old.Annotations[corev1.BetaStorageClassAnnotation]
	classSet := oldSpec.StorageClassName == nil && spec.StorageClassName != nil &&
		(!wasAnnotated || *spec.StorageClassName == oldAnnotation)
	if classSet {
		spec.StorageClassName = nil
	}
	if movedToField := classSet && wasAnnotated && !annotated; !movedToField {
		p.immutable(metadataPath.Child("annotations", corev1.BetaStorageClassAnnotation), annotation, oldAnnotation)
	}
	size, oldSize := spec.Resources.Requests[corev1.ResourceStorage], oldSpec.Resources.Requests[corev1.ResourceStorage]
	if claim.Status.Phase == corev1.ClaimBound {
		if spec.Resources.Requests != nil {
			spec.Resources.Requests = maps.Clone(spec.Resources.Requests)
			spec.Resources.Requests[corev1.ResourceStorage] = oldSize
		}
		spec.VolumeAttributesClassName = oldSpec.VolumeAttributesClassName
	}
	if !same(&spec, &oldSpec) {
		p.forbidden(specPath, "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n"+
			internalDiff(oldSpec, spec))
	}
	// A request may be lowered after a failed expansion, but must stay above the present capacity.
	if size.Cmp(oldSize) < 0 && size.Cmp(old.Status.Capacity[corev1.ResourceStorage]) <= 0 {
		p.forbidden(specPath.Child("resources", "requests", "storage"), "field can not be less than status.capacity")
	}
	p.immutable(field.NewPath("volumeMode"), spec.VolumeMode, oldSpec.VolumeMode)

	class, path := claim.Spec.VolumeAttributesClassName, specPath.Child("volumeAttributesClassName")
	if old.Status.CurrentVolumeAttributesClassName != nil && !same(class, old.Spec.VolumeAttributesClassName) {
		if class == nil {
			p.forbidden(path, "update to nil is forbidden when status.currentVolumeAttributesClassName is not nil")
		} else if *class == "" {
			p.forbidden(path, "update to empty string is forbidden when status.currentVolumeAttributesClassName is not nil")
		}
	}
	return p.list
}

// admitResize is the PersistentVolumeClaimResize plugin. Validation has already refused to grow
// a claim that is not bound.
func admitResize(cluster Cluster, claim, old *corev1.PersistentVolumeClaim) error {
	if claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	name := volume.GetPersistentVolumeClaimClass(claim)
	class, ok := cluster.Get(storageClasses, name).(*storagev1.StorageClass)
	if ok && name == volume.GetPersistentVolumeClaimClass(old) && ptr.Deref(class.AllowVolumeExpansion, false) {
		return nil
	}
	return apierrors.NewForbidden(corev1.Resource("persistentvolumeclaims"), claim.Name,
		errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize"))
}

func validateClaimStatus(_ Cluster, claim, _ *corev1.PersistentVolumeClaim) field.ErrorList {
	var p problems
	status := &claim.Status
	for _, name := range slices.Sorted(maps.Keys(status.Capacity)) {
		p.basicResource(statusPath.Child("capacity").Key(string(name)), status.Capacity[name])
	}
	path := statusPath.Child("allocatedResourceStatuses")
	known := []corev1.ClaimResourceStatus{
		corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
		corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress,
		corev1.PersistentVolumeClaimNodeResizeInfeasible,
	}
	for _, name := range slices.Sorted(maps.Keys(status.AllocatedResourceStatuses)) {
		p.claimResourceName(path, name)
		if !slices.Contains(known, status.AllocatedResourceStatuses[name]) {
			p.add(field.NotSupported(path, name, slices.Sorted(slices.Values(known))))
		}
	}
	path = statusPath.Child("allocatedResources")
	for _, name := range slices.Sorted(maps.Keys(status.AllocatedResources)) {
		if p.claimResourceName(path, name) {
			p.basicResource(path.Key(string(name)), status.AllocatedResources[name])
		}
	}
	return p.list
}

// claimResourceName accepts storage, and resources under a domain other than Kubernetes' own.
func (p *problems) claimResourceName(path *field.Path, name corev1.ResourceName) bool {
	if messages := validation.IsQualifiedName(string(name)); len(messages) > 0 {
		p.invalid(path, name, messages...)
		return false
	}
	if name != corev1.ResourceStorage && isNativeResource(name) {
		p.add(field.NotSupported(path, name, []corev1.ResourceName{corev1.ResourceStorage}))
		return false
	}
	return true
}

func isNativeResource(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// fractionWarning catches "100m" written for "100M".
func fractionWarning(path string, resources corev1.ResourceList) []string {
	if size, ok := resources[corev1.ResourceStorage]; ok && size.MilliValue()%1000 != 0 {
		return []string{fmt.Sprintf("%s[storage]: fractional byte value %q is invalid, must be an integer", path, size.String())}
	}
	return nil
}

// Package quota works out how much of a ResourceQuota objects use. Only the limits on storage are applied. Those on
// pods are only estimated, to tell when a verdict cannot be trusted.
//
// It follows k8s.io/kubernetes/pkg/quota/v1/evaluator/core/persistent_volume_claims.go.
package quota

import (
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

const (
	claimCount corev1.ResourceName = "count/persistentvolumeclaims"
	// SnapshotCount limits the number of VolumeSnapshots.
	SnapshotCount corev1.ResourceName = "count/volumesnapshots." + snapshotv1.GroupName

	ofClass = ".storageclass.storage.k8s.io/"
)

// limitsClaims reports whether a resource is one that claims use.
func limitsClaims(name corev1.ResourceName) bool {
	_, afterClass, hasClass := strings.Cut(string(name), ofClass)
	if hasClass {
		name = corev1.ResourceName(afterClass)
	}
	return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage || name == claimCount
}

// OfClaim is what a claim uses of a quota's resources. A claim that was once larger still counts with that size.
func OfClaim(quota *corev1.ResourceQuota, claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	if !covers(quota, claim) {
		return nil
	}
	one, size := *resource.NewQuantity(1, resource.DecimalSI), claim.Spec.Resources.Requests.Storage().DeepCopy()
	if allocated := claim.Status.AllocatedResources.Storage(); allocated.Cmp(size) > 0 {
		size = allocated.DeepCopy()
	}
	size.RoundUp(0)
	used := corev1.ResourceList{}
	class := corev1.ResourceName(volume.GetPersistentVolumeClaimClass(claim) + ofClass)
	for name := range quota.Spec.Hard {
		switch name {
		case claimCount, corev1.ResourcePersistentVolumeClaims, class + corev1.ResourcePersistentVolumeClaims:
			used[name] = one
		case corev1.ResourceRequestsStorage, class + corev1.ResourceRequestsStorage:
			used[name] = size
		}
	}
	return used
}

// Used is what the claims of a quota's namespace use together.
func Used(quota *corev1.ResourceQuota, claims []*corev1.PersistentVolumeClaim) corev1.ResourceList {
	total := corev1.ResourceList{}
	for name := range quota.Spec.Hard {
		if limitsClaims(name) {
			total[name] = resource.Quantity{}
		}
	}
	for _, claim := range claims {
		for name, amount := range OfClaim(quota, claim) {
			sum := total[name]
			sum.Add(amount)
			total[name] = sum
		}
	}
	return total
}

// covers applies a quota's scopes. Only the scope VolumeAttributesClass can match a claim.
func covers(quota *corev1.ResourceQuota, claim *corev1.PersistentVolumeClaim) bool {
	scopes := ptr.Deref(quota.Spec.ScopeSelector, corev1.ScopeSelector{}).MatchExpressions
	for _, name := range quota.Spec.Scopes {
		scopes = append(slices.Clip(scopes), corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	classes := []string{ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, "")}
	if modifying := claim.Status.ModifyVolumeStatus; modifying != nil {
		classes = append(classes, modifying.TargetVolumeAttributesClassName)
	}
	classes = slices.DeleteFunc(classes, func(class string) bool { return class == "" })
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return scope.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass || !selects(scope, classes)
	})
}

func selects(scope corev1.ScopedResourceSelectorRequirement, classes []string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpExists:
		return len(classes) > 0
	case corev1.ScopeSelectorOpDoesNotExist:
		return len(classes) == 0
	}
	wanted := scope.Operator == corev1.ScopeSelectorOpIn
	return len(classes) == 0 && !wanted || slices.ContainsFunc(classes, func(class string) bool { return slices.Contains(scope.Values, class) == wanted })
}

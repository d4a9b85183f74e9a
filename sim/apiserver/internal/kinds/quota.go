package kinds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/csisim/csisim/internal/quota"
)

// These admission plugins follow k8s.io/kubernetes/plugin/pkg/admission/limitranger/admission.go and
// k8s.io/apiserver/pkg/admission/plugin/resourcequota/controller.go, for claims and snapshots alone. Usage is counted
// from the store, and not taken from the quota's status, so it is never out of date.

var (
	limitRanges    = corev1.SchemeGroupVersion.WithResource("limitranges")
	resourceQuotas = corev1.SchemeGroupVersion.WithResource("resourcequotas")
	claims         = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	snapshots      = snapshotv1.SchemeGroupVersion.WithResource("volumesnapshots")
)

// AdmitUsage refuses an object that a LimitRange or a ResourceQuota does not allow. For a new object, old is nil.
func (k *Kind) AdmitUsage(cluster Cluster, object, old Object) error {
	var err error
	if claim, ok := object.(*corev1.PersistentVolumeClaim); ok {
		before, _ := old.(*corev1.PersistentVolumeClaim)
		if err = checkLimitRanges(cluster, claim, before); err == nil {
			err = checkClaimQuotas(cluster, claim, before)
		}
	} else if k.GroupVersionResource == snapshots && old == nil {
		err = checkSnapshotQuotas(cluster, object.GetNamespace())
	}
	if err != nil {
		return apierrors.NewForbidden(k.GroupResource(), object.GetName(), err)
	}
	return nil
}

func inNamespace[T Object](objects []Object, namespace string) (found []T) {
	for _, object := range objects {
		if object.GetNamespace() == namespace {
			found = append(found, object.(T))
		}
	}
	return found
}

// checkLimitRanges also applies to updates, so a claim that is older than a limit which it breaks can no longer be changed.
func checkLimitRanges(cluster Cluster, claim, old *corev1.PersistentVolumeClaim) error {
	if old != nil && old.DeletionTimestamp != nil {
		return nil
	}
	size := claim.Spec.Resources.Requests.Storage()
	for _, limits := range inNamespace[*corev1.LimitRange](cluster.List(limitRanges), claim.Namespace) {
		var broken []error
		for _, limit := range limits.Spec.Limits {
			if limit.Type != corev1.LimitTypePersistentVolumeClaim {
				continue
			}
			if least, ok := limit.Min[corev1.ResourceStorage]; ok && size.Cmp(least) < 0 {
				broken = append(broken, fmt.Errorf("minimum storage usage per %s is %s, but request is %s", limit.Type, &least, size))
			}
			if most, ok := limit.Max[corev1.ResourceStorage]; ok && size.Cmp(most) > 0 {
				broken = append(broken, fmt.Errorf("maximum storage usage per %s is %s, but request is %s", limit.Type, &most, size))
			}
		}
		if len(broken) > 0 {
			return utilerrors.NewAggregate(broken)
		}
	}
	return nil
}

func checkClaimQuotas(cluster Cluster, claim, old *corev1.PersistentVolumeClaim) error {
	for _, each := range inNamespace[*corev1.ResourceQuota](cluster.List(resourceQuotas), claim.Namespace) {
		requested := quota.OfClaim(each, claim)
		if old != nil {
			for name, had := range quota.OfClaim(each, old) {
				if more, ok := requested[name]; ok {
					more = more.DeepCopy()
					more.Sub(had)
					requested[name] = more
				}
			}
		}
		maps.DeleteFunc(requested, func(_ corev1.ResourceName, more resource.Quantity) bool { return more.Sign() <= 0 })
		if len(requested) == 0 {
			continue
		}
		if err := checkQuota(each, requested, quota.Used(each, inNamespace[*corev1.PersistentVolumeClaim](cluster.List(claims), claim.Namespace))); err != nil {
			return err
		}
	}
	return nil
}

func checkSnapshotQuotas(cluster Cluster, namespace string) error {
	count := func(n int) corev1.ResourceList {
		return corev1.ResourceList{quota.SnapshotCount: *resource.NewQuantity(int64(n), resource.DecimalSI)}
	}
	for _, each := range inNamespace[*corev1.ResourceQuota](cluster.List(resourceQuotas), namespace) {
		if _, limited := each.Spec.Hard[quota.SnapshotCount]; !limited {
			continue
		}
		if err := checkQuota(each, count(1), count(len(inNamespace[Object](cluster.List(snapshots), namespace)))); err != nil {
			return err
		}
	}
	return nil
}

func checkQuota(limits *corev1.ResourceQuota, requested, used corev1.ResourceList) error {
	exceeded := slices.DeleteFunc(slices.Sorted(maps.Keys(requested)), func(name corev1.ResourceName) bool {
		total := used[name].DeepCopy()
		total.Add(requested[name])
		return total.Cmp(limits.Spec.Hard[name]) <= 0
	})
	if len(exceeded) == 0 {
		return nil
	}
	list := func(amounts corev1.ResourceList) string {
		var pairs []string
		for _, name := range exceeded {
			amount := amounts[name]
			pairs = append(pairs, string(name)+"="+amount.String())
		}
		return strings.Join(pairs, ",")
	}
	return errors.New("exceeded quota: " + limits.Name + ", requested: " + list(requested) + ", used: " + list(used) + ", limited: " + list(limits.Spec.Hard))
}

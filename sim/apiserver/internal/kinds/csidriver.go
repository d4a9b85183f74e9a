package kinds

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/csidriver/strategy.go,
// k8s.io/kubernetes/pkg/apis/storage/v1/defaults.go and k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var csiDriverRules = rules[*storagev1.CSIDriver]{
	Traits: Traits{ConditionalUpdate: true, ReturnDeleted: true, recheck: []check{metadataChange}},
	defaults: func(driver *storagev1.CSIDriver) {
		spec := &driver.Spec
		fill(&spec.AttachRequired, true)
		fill(&spec.PodInfoOnMount, false)
		fill(&spec.StorageCapacity, false)
		fill(&spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
		fill(&spec.RequiresRepublish, false)
		fill(&spec.SELinuxMount, false)
		if len(spec.VolumeLifecycleModes) == 0 {
			spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
		}
	},
	gated: func(cluster Cluster, driver *storagev1.CSIDriver) bool {
		return driver.Spec.NodeAllocatableUpdatePeriodSeconds != nil && !cluster.MutableAllocatableCount()
	},
	prepareCreate: dropGatedDriverFields,
	validate:      validateCSIDriver,
	prepareUpdate: func(cluster Cluster, driver, old *storagev1.CSIDriver) {
		dropGatedDriverFields(cluster, driver)
		// Unlike that of other kinds, a CSIDriver's generation starts at 0.
		if !same(&driver.Spec, &old.Spec) {
			driver.Generation = old.Generation + 1
		}
	},
	validateUpdate: func(_ Cluster, driver, old *storagev1.CSIDriver) field.ErrorList {
		p := problems{validateCSIDriver(driver)}
		p.immutable(specPath.Child("attachedRequired"), driver.Spec.AttachRequired, old.Spec.AttachRequired)
		p.immutable(specPath.Child("volumeLifecycleModes"), driver.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
		return p.list
	},
}

func dropGatedDriverFields(cluster Cluster, driver *storagev1.CSIDriver) {
	if !cluster.MutableAllocatableCount() {
		driver.Spec.NodeAllocatableUpdatePeriodSeconds = nil
	}
}

func validateCSIDriver(driver *storagev1.CSIDriver) field.ErrorList {
	var p problems
	spec := &driver.Spec
	oneOf(&p, specPath.Child("fsGroupPolicy"), *spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	for i, request := range spec.TokenRequests {
		path := specPath.Child("tokenRequests").Index(i)
		switch seconds := request.ExpirationSeconds; {
		case slices.ContainsFunc(spec.TokenRequests[:i],
			func(other storagev1.TokenRequest) bool { return other.Audience == request.Audience }):
			p.add(field.Duplicate(path.Child("audience"), request.Audience))
		case seconds != nil:
			p.tokenLifetime(path.Child("expirationSeconds"), *seconds)
		}
	}
	for _, mode := range spec.VolumeLifecycleModes {
		oneOf(&p, specPath.Child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent,
			storagev1.VolumeLifecycleEphemeral)
	}
	if period := spec.NodeAllocatableUpdatePeriodSeconds; period != nil && *period < 10 {
		p.invalid(specPath.Child("nodeAllocatableUpdatePeriodSeconds"), *period, "must be greater than or equal to 10 seconds")
	}
	return p.list
}

func (p *problems) tokenLifetime(path *field.Path, seconds int64) {
	if seconds < 10*60 {
		p.invalid(path, seconds, "may not specify a duration less than 10 minutes")
	}
	if seconds > 1<<32 {
		p.invalid(path, seconds, "may not specify a duration larger than 2^32 seconds")
	}
}

package scheduler

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/volumebinding/binder.go: hasEnoughCapacity, capacitySufficient, volumeLimit,
//     nodeHasAccess
//
// Differs on purpose: the CSIStorageCapacity informer starts only when a driver tracks capacity, so that other runs
// do not spend steps on it.

func tracksCapacity(driver *storagev1.CSIDriver) bool {
	return driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
}

// watchCapacities starts the informer, unless it is running.
func (s *scheduler) watchCapacities() {
	if s.capacities != nil {
		return
	}
	informers := s.process.Informers(0)
	s.capacities = informers.Storage().V1().CSIStorageCapacities()
	onChange(s.capacities.Informer(), 0, func(old, current *storagev1.CSIStorageCapacity) {
		if current != nil && (old == nil || old.UID != current.UID || exceeds(largestVolume(current), largestVolume(old))) {
			s.notify(capacityGrew)
		}
	})
	informers.Start()
}

// awaitCapacities waits until that informer has synced, so that its late start cannot make a pod unschedulable. It
// reports false if the process died.
func (s *scheduler) awaitCapacities() bool {
	if s.capacities == nil {
		return true
	}
	select {
	case <-s.capacities.Informer().HasSyncedChecker().Done():
		return true
	case <-s.process.Context().Done():
		return false
	}
}

// largestVolume is nil if the object does not say.
func largestVolume(capacity *storagev1.CSIStorageCapacity) *resource.Quantity {
	return cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
}

func exceeds(size, other *resource.Quantity) bool {
	return size != nil && (other == nil || size.Value() > other.Value())
}

// findCapacity checks each claim on its own. Nothing is subtracted for the pod's other claims or for volumes
// that are being provisioned, so provisioning can still fail for lack of space. A driver that does not track
// capacity always has enough, and no object that says so.
func (s *scheduler) findCapacity(
	claim *v1.PersistentVolumeClaim, class *storagev1.StorageClass, node *v1.Node,
) (found *storagev1.CSIStorageCapacity, enough bool) {
	if driver, err := s.drivers.Get(class.Provisioner); err != nil || !tracksCapacity(driver) {
		return nil, true
	}
	capacities, err := s.capacities.Lister().List(labels.Everything())
	utilruntime.Must(err)
	at := slices.IndexFunc(capacities, func(capacity *storagev1.CSIStorageCapacity) bool {
		if capacity.StorageClassName != class.Name || exceeds(claim.Spec.Resources.Requests.Storage(), largestVolume(capacity)) {
			return false
		}
		// No topology selects no node, and an empty one selects all.
		nodes, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		return err == nil && nodes.Matches(labels.Set(node.Labels))
	})
	if at < 0 {
		return nil, false
	}
	return capacities[at], true
}

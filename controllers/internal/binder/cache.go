package binder

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller_base.go: storeObjectUpdate, storeClaimUpdate,
//     storeVolumeUpdate
//   - pkg/controller/volume/persistentvolume/index.go: newPersistentVolumeOrderedIndex
//
// Differs on purpose: upstream indexes volumes by access modes only. The indexes here make a sync cheap in a cluster
// with thousands of volumes.

// The private caches hold the newest version seen of each object, whether it came from an informer or in the reply to
// a write. Informers alone would not be enough: just after a volume is bound they still show it as free, and the next
// claim would try to take it.
//
// Like upstream's caches, they keep no record of deletions. A reply that arrives after its object's deletion was
// handled puts the object back (kubernetes/kubernetes#124224).
//
// Only workers use them, and the simulator runs one worker of a process at a time, so they need no lock.

type claimCache struct {
	byKey map[string]*v1.PersistentVolumeClaim
	// byVolume finds claims by spec.volumeName.
	byVolume index
}

func newClaimCache() *claimCache {
	return &claimCache{byKey: map[string]*v1.PersistentVolumeClaim{}, byVolume: index{}}
}

// store reports false, and changes nothing, if the cache has a newer version.
func (c *claimCache) store(claim *v1.PersistentVolumeClaim) bool {
	key := claimKey(claim)
	if cached := c.byKey[key]; cached == claim {
		return true
	} else if cached != nil && newer(cached, claim) {
		return false
	}
	c.remove(key)
	c.byKey[key] = claim
	if claim.Spec.VolumeName != "" {
		c.byVolume.add(claim.Spec.VolumeName, key)
	}
	return true
}

// remove returns the claim that the cache held, or nil.
func (c *claimCache) remove(key string) *v1.PersistentVolumeClaim {
	claim := c.byKey[key]
	if claim != nil {
		delete(c.byKey, key)
		c.byVolume.remove(claim.Spec.VolumeName, key)
	}
	return claim
}

type volumeCache struct {
	byName map[string]*v1.PersistentVolume
	// byClaim finds volumes by the namespace and name in spec.claimRef.
	byClaim index
	// unclaimed holds the other volumes.
	unclaimed volumesBySize
}

func newVolumeCache() *volumeCache {
	return &volumeCache{byName: map[string]*v1.PersistentVolume{}, byClaim: index{}, unclaimed: volumesBySize{}}
}

// store reports false, and changes nothing, if the cache has a newer version.
func (c *volumeCache) store(volume *v1.PersistentVolume) bool {
	if cached := c.byName[volume.Name]; cached == volume {
		return true
	} else if cached != nil && newer(cached, volume) {
		return false
	}
	c.remove(volume.Name)
	c.byName[volume.Name] = volume
	if volume.Spec.ClaimRef != nil {
		c.byClaim.add(referenceKey(volume.Spec.ClaimRef), volume.Name)
	} else {
		c.unclaimed.add(volume)
	}
	return true
}

// remove returns the volume that the cache held, or nil.
func (c *volumeCache) remove(name string) *v1.PersistentVolume {
	volume := c.byName[name]
	if volume == nil {
		return nil
	}
	delete(c.byName, name)
	if volume.Spec.ClaimRef != nil {
		c.byClaim.remove(referenceKey(volume.Spec.ClaimRef), name)
	} else {
		c.unclaimed.remove(volume)
	}
	return volume
}

// newer reports whether a is a later version than b. An equal version is not newer, so a resync, which delivers the
// same version again, is not dropped as stale.
func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

// index maps the target of a pointer to the sorted keys of the objects that point at it.
type index map[string][]string

func (x index) add(target, key string) {
	if at, found := slices.BinarySearch(x[target], key); !found {
		x[target] = slices.Insert(x[target], at, key)
	}
}

func (x index) remove(target, key string) {
	if at, found := slices.BinarySearch(x[target], key); found {
		x[target] = slices.Delete(x[target], at, at+1)
	}
	if len(x[target]) == 0 {
		delete(x, target)
	}
}

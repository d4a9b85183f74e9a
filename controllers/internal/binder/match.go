package binder

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/index.go: findBestMatchForClaim, findByClaim,
//     allPossibleMatchingAccessModes
//   - pkg/controller/volume/persistentvolume/pv_controller.go: checkVolumeSatisfyClaim
//
// Differs on purpose: among equally good volumes, the first by name wins. Upstream takes them in map order, which
// would make runs differ.

// findBestMatchForClaim picks the volume for a claim that names none. It returns nil if no volume fits.
//
// A volume with fewer access modes always wins, so that volumes with many modes are kept for the claims that need
// them. Among volumes with the same modes, one that is pre-bound to the claim wins, whatever its class and labels.
// After that the smallest volume that fits wins.
//
// A claim that waits for its first consumer gets only a pre-bound volume. The scheduler chooses among the other
// volumes, and pre-binds the one that it has chosen.
func (c *volumeCache) findBestMatchForClaim(
	claim *v1.PersistentVolumeClaim, waitsForConsumer bool,
) (*v1.PersistentVolume, error) {
	wanted := modesOf(claim.Spec.AccessModes)
	class := storagehelpers.GetPersistentVolumeClaimClass(claim)
	for _, modes := range fewestModesFirst {
		if modes&wanted != wanted {
			continue
		}
		var reserved []*v1.PersistentVolume
		for _, name := range c.byClaim[claimKey(claim)] {
			if volume := c.byName[name]; modesOf(volume.Spec.AccessModes) == modes {
				reserved = append(reserved, volume)
			}
		}
		match, err := firstMatch(claim, reserved)
		if match == nil && err == nil && !waitsForConsumer {
			largeEnough := c.unclaimed.atLeast(classAndModes{class, modes}, *claim.Spec.Resources.Requests.Storage())
			match, err = firstMatch(claim, largeEnough)
		}
		if match != nil || err != nil {
			return match, err
		}
	}
	return nil, nil
}

// firstMatch calls upstream's own matching function on a few volumes at a time. Unclaimed volumes are sorted by size,
// so the search can stop at the first match instead of comparing every volume with every claim.
func firstMatch(claim *v1.PersistentVolumeClaim, volumes []*v1.PersistentVolume) (*v1.PersistentVolume, error) {
	const delayBinding, attributesClassesEnabled = false, true
	for chunk := range slices.Chunk(volumes, 16) {
		match, err := storagehelpers.FindMatchingVolume(claim, chunk, nil, nil, delayBinding, attributesClassesEnabled)
		if match != nil || err != nil {
			return match, err
		}
	}
	return nil, nil
}

// checkVolumeSatisfyClaim says why a claim cannot have the unclaimed volume that it names, or returns nil. It ignores
// the claim's selector.
func checkVolumeSatisfyClaim(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	switch {
	case volume.DeletionTimestamp != nil:
		return fmt.Errorf("the volume is marked for deletion %q", volume.Name)
	case volume.Spec.Capacity.Storage().Value() < claim.Spec.Resources.Requests.Storage().Value():
		return errors.New("requested PV is too small")
	case storagehelpers.GetPersistentVolumeClass(volume) != storagehelpers.GetPersistentVolumeClaimClass(claim):
		return errors.New("storageClassName does not match")
	case ptr.Deref(volume.Spec.VolumeAttributesClassName, "") != ptr.Deref(claim.Spec.VolumeAttributesClassName, ""):
		return errors.New("volumeAttributesClassName does not match")
	case storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return errors.New("incompatible volumeMode")
	case !storagehelpers.CheckAccessModes(claim, volume):
		return errors.New("incompatible accessMode")
	}
	return nil
}

// modeSet has one bit for each of accessModes.
type modeSet uint8

var accessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce, v1.ReadOnlyMany, v1.ReadWriteMany, v1.ReadWriteOncePod}

func modesOf(modes []v1.PersistentVolumeAccessMode) modeSet {
	var set modeSet
	for bit, mode := range accessModes {
		if slices.Contains(modes, mode) {
			set |= 1 << bit
		}
	}
	return set
}

var fewestModesFirst = func() []modeSet {
	var sets []modeSet
	for set := range modeSet(1) << len(accessModes) {
		sets = append(sets, set)
	}
	slices.SortStableFunc(sets, func(a, b modeSet) int {
		return bits.OnesCount8(uint8(a)) - bits.OnesCount8(uint8(b))
	})
	return sets
}()

// volumesBySize groups volumes by class and access modes, each group sorted by size and name.
type volumesBySize map[classAndModes][]*v1.PersistentVolume

type classAndModes struct {
	class string
	modes modeSet
}

func (s volumesBySize) locate(volume *v1.PersistentVolume) (key classAndModes, at int) {
	key = classAndModes{storagehelpers.GetPersistentVolumeClass(volume), modesOf(volume.Spec.AccessModes)}
	at, _ = slices.BinarySearchFunc(s[key], volume, func(a, b *v1.PersistentVolume) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	})
	return key, at
}

func (s volumesBySize) add(volume *v1.PersistentVolume) {
	key, at := s.locate(volume)
	s[key] = slices.Insert(s[key], at, volume)
}

func (s volumesBySize) remove(volume *v1.PersistentVolume) {
	key, at := s.locate(volume)
	s[key] = slices.Delete(s[key], at, at+1)
}

func (s volumesBySize) atLeast(key classAndModes, size resource.Quantity) []*v1.PersistentVolume {
	at, _ := slices.BinarySearchFunc(s[key], size, func(volume *v1.PersistentVolume, size resource.Quantity) int {
		return volume.Spec.Capacity.Storage().Cmp(size)
	})
	return s[key][at:]
}

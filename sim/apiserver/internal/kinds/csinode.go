package kinds

import (
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/csinode/strategy.go and
// k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var csiNodeRules = rules[*storagev1.CSINode]{
	Traits: Traits{ConditionalUpdate: true, ReturnDeleted: true, recheck: []check{wholeObject, wholeObject}},
	validate: func(node *storagev1.CSINode) field.ErrorList {
		var p problems
		for i, driver := range node.Spec.Drivers {
			p.nodeDriver(specPath.Child("drivers").Index(i), driver, node.Spec.Drivers[:i])
		}
		return p.list
	},
	// A driver's entry can be removed and added again, but not changed.
	validateUpdate: func(cluster Cluster, node, old *storagev1.CSINode) field.ErrorList {
		var p problems
		for _, oldDriver := range old.Spec.Drivers {
			for _, driver := range node.Spec.Drivers {
				if driver.Name != oldDriver.Name {
					continue
				}
				if cluster.MutableAllocatableCount() {
					driver.Allocatable, oldDriver.Allocatable = nil, nil
				}
				p.immutable(specPath.Child("drivers"), driver, oldDriver)
			}
		}
		return p.list
	},
}

func (p *problems) nodeDriver(path *field.Path, driver storagev1.CSINodeDriver, earlier []storagev1.CSINodeDriver) {
	const longestNodeID = 256
	p.driverName(path.Child("name"), driver.Name)
	p.present(path.Child("nodeID"), driver.NodeID)
	if len(driver.NodeID) > longestNodeID {
		p.invalid(path.Child("nodeID"), driver.NodeID, "must be 256 characters or less")
	}
	if driver.Allocatable != nil && driver.Allocatable.Count != nil {
		p.notNegative(path.Child("allocatable", "count"), int64(*driver.Allocatable.Count))
	}
	if slices.ContainsFunc(earlier, func(other storagev1.CSINodeDriver) bool { return other.Name == driver.Name }) {
		p.add(field.Duplicate(path.Child("name"), driver.Name))
	}
	for i, key := range driver.TopologyKeys {
		if key == "" {
			p.required(path, "")
		}
		if slices.Contains(driver.TopologyKeys[:i], key) {
			p.add(field.Duplicate(path, key))
		}
		p.qualifiedName(path, key)
	}
}

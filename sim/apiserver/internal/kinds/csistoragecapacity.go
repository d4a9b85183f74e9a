package kinds

import (
	"fmt"
	"maps"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/csistoragecapacity/strategy.go and
// k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var capacityRules = rules[*storagev1.CSIStorageCapacity]{
	Traits: Traits{ConditionalUpdate: true, recheck: []check{wholeObject, metadataChange}},
	validate: func(capacity *storagev1.CSIStorageCapacity) field.ErrorList {
		var p problems
		p.labelSelector(field.NewPath("nodeTopology"), capacity.NodeTopology)
		p.subdomain(field.NewPath("storageClassName"), capacity.StorageClassName)
		if capacity.Capacity != nil {
			p.notNegativeQuantity(field.NewPath("capacity"), *capacity.Capacity)
		}
		return p.list
	},
	validateUpdate: func(_ Cluster, capacity, old *storagev1.CSIStorageCapacity) field.ErrorList {
		var p problems
		p.immutable(field.NewPath("nodeTopology"), capacity.NodeTopology, old.NodeTopology)
		p.immutable(field.NewPath("storageClassName"), capacity.StorageClassName, old.StorageClassName)
		return p.list
	},
	warnings: func(capacity *storagev1.CSIStorageCapacity) (warnings []string) {
		if capacity.NodeTopology == nil {
			return nil
		}
		for i, expression := range capacity.NodeTopology.MatchExpressions {
			if advice := labelAdvice(expression.Key); advice != "" {
				warnings = append(warnings, fmt.Sprintf("nodeTopology.matchExpressions[%d].key: %s is %s", i, expression.Key, advice))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(capacity.NodeTopology.MatchLabels)) {
			if advice := labelAdvice(key); advice != "" {
				warnings = append(warnings, fmt.Sprintf("nodeTopology.matchLabels.%s: %s", key, advice))
			}
		}
		return warnings
	},
}

package kinds

import (
	"maps"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/volumeattributesclass/strategy.go and
// k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var attributesClassRules = rules[*storagev1.VolumeAttributesClass]{
	Traits: Traits{ReturnDeleted: true, recheck: []check{wholeObject, metadataChange, ownRules, wholeObject}},
	admit: func(_ Cluster, class *storagev1.VolumeAttributesClass) error {
		protect(class, "kubernetes.io/vac-protection")
		return nil
	},
	validate: validateAttributesClass,
	validateUpdate: func(_ Cluster, class, old *storagev1.VolumeAttributesClass) field.ErrorList {
		var p problems
		p.frozen("driverName", class.DriverName == old.DriverName)
		p.frozen("parameters", maps.Equal(class.Parameters, old.Parameters))
		return p.list
	},
}

func validateAttributesClass(class *storagev1.VolumeAttributesClass) field.ErrorList {
	var p problems
	p.provisioner(field.NewPath("driverName"), class.DriverName)
	p.parameters(class.Parameters)
	if len(class.Parameters) == 0 {
		p.required(field.NewPath("parameters"), "must contain at least one key/value pair")
	}
	return p.list
}

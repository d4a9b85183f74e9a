package kinds

import (
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/storage/storageclass/strategy.go,
// k8s.io/kubernetes/pkg/apis/storage/v1/defaults.go and k8s.io/kubernetes/pkg/apis/storage/validation/validation.go.

var storageClassRules = rules[*storagev1.StorageClass]{
	Traits: Traits{ReturnDeleted: true, recheck: []check{wholeObject, metadataChange}},
	defaults: func(class *storagev1.StorageClass) {
		fill(&class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		fill(&class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	},
	validate: func(class *storagev1.StorageClass) field.ErrorList {
		var p problems
		p.provisioner(field.NewPath("provisioner"), class.Provisioner)
		p.parameters(class.Parameters)
		if *class.ReclaimPolicy != "" {
			oneOf(&p, field.NewPath("reclaimPolicy"), *class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete,
				corev1.PersistentVolumeReclaimRetain)
		}
		oneOf(&p, field.NewPath("volumeBindingMode"), *class.VolumeBindingMode, storagev1.VolumeBindingImmediate,
			storagev1.VolumeBindingWaitForFirstConsumer)
		p.allowedTopologies(field.NewPath("allowedTopologies"), class.AllowedTopologies)
		return p.list
	},
	validateUpdate: func(_ Cluster, class, old *storagev1.StorageClass) field.ErrorList {
		var p problems
		// The real server treats an empty map as different from a missing one.
		p.frozen("parameters", reflect.DeepEqual(class.Parameters, old.Parameters))
		p.frozen("provisioner", class.Provisioner == old.Provisioner)
		p.frozen("reclaimPolicy", *class.ReclaimPolicy == *old.ReclaimPolicy)
		p.immutable(field.NewPath("volumeBindingMode"), class.VolumeBindingMode, old.VolumeBindingMode)
		return p.list
	},
	warnings: func(class *storagev1.StorageClass) (warnings []string) {
		for i, term := range class.AllowedTopologies {
			for j, expression := range term.MatchLabelExpressions {
				if advice := labelAdvice(expression.Key); advice != "" {
					warnings = append(warnings, fmt.Sprintf("allowedTopologies[%d].matchLabelExpressions[%d].key: %s", i, j, advice))
				}
			}
		}
		return warnings
	},
}

func (p *problems) frozen(name string, unchanged bool) {
	if !unchanged {
		p.forbidden(field.NewPath(name), "updates to "+name+" are forbidden.")
	}
}

func (p *problems) provisioner(path *field.Path, name string) {
	if p.present(path, name) {
		p.invalid(path, name, validation.IsQualifiedName(strings.ToLower(name))...)
	}
}

func (p *problems) parameters(parameters map[string]string) {
	const mostEntries, mostBytes = 512, 256 << 10
	path := field.NewPath("parameters")
	if len(parameters) > mostEntries {
		p.add(field.TooLong(path, "", mostEntries))
		return
	}
	if _, ok := parameters[""]; ok {
		p.invalid(path, "", "field can not be empty.")
	}
	if totalBytes(parameters) > mostBytes {
		p.add(field.TooLong(path, "", mostBytes))
	}
}

func totalBytes(entries map[string]string) (total int) {
	for key, value := range entries {
		total += len(key) + len(value)
	}
	return total
}

func (p *problems) allowedTopologies(path *field.Path, terms []corev1.TopologySelectorTerm) {
	// The real server's list of terms seen so far starts out filled with empty terms, so it reports an empty term as a
	// duplicate.
	earlier := make([]map[string]sets.Set[string], len(terms))
	for i, term := range terms {
		expressions := path.Index(i).Child("matchLabelExpressions")
		meaning := map[string]sets.Set[string]{}
		for j, expression := range term.MatchLabelExpressions {
			at, values := expressions.Index(j), sets.New[string]()
			if len(expression.Values) == 0 {
				p.required(at.Child("values"), "")
			}
			for k, value := range expression.Values {
				if values.Has(value) {
					p.add(field.Duplicate(at.Child("values").Index(k), value))
				}
				values.Insert(value)
			}
			p.qualifiedName(at.Child("key"), expression.Key)
			if meaning[expression.Key] != nil {
				p.add(field.Duplicate(at.Child("key"), expression.Key))
			}
			meaning[expression.Key] = values
		}
		for _, other := range earlier {
			if same(meaning, other) {
				p.add(field.Duplicate(expressions, ""))
			}
		}
		earlier = append(earlier, meaning)
	}
}

// Package unsimulated finds the parts of a user's object that affect storage in a real cluster and have no effect in
// a simulated one, so that a run can warn of them.
//
// A field has no effect if no controller reads it. read.txt lists the fields that the models and the sidecars do
// read. A test derives it from their source, so a field is no longer reported once a model reads it.
package unsimulated

import (
	_ "embed"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

//go:embed read.txt
var readByControllers string

var fieldsRead = sync.OnceValue(func() map[string]bool {
	read := map[string]bool{}
	for field := range strings.FieldsSeq(readByControllers) {
		read[field] = true
	}
	return read
})

// Kind describes the object's kind if it affects storage and no controller reads any of its fields. Otherwise it
// returns "".
func Kind(object runtime.Object) string {
	kind := reflect.TypeOf(object).Elem()
	name := kind.Name()
	if custom, ok := object.(*unstructured.Unstructured); ok {
		name = custom.GetKind()
	}
	if name == "CustomResourceDefinition" || !affectsStorage(object) || slices.ContainsFunc(fieldsOf(kind), func(f field) bool {
		return f.read
	}) {
		return ""
	}
	return name + " objects, which no simulated controller handles"
}

// Fields lists the fields that are set and have no effect, such as "Pod spec.volumes.nfs". The entries do
// not name the object, so that a thousand pods give one warning.
func Fields(object runtime.Object) []string {
	if limitsPods(object) {
		return []string{"the limits of a ResourceQuota on pods, which could keep them from being created"}
	}
	if !affectsStorage(object) {
		return nil
	}
	value := reflect.ValueOf(object).Elem()
	found := unsupportedValues(object)
	walk(value, "", func(field string) { found = append(found, value.Type().Name()+" "+field) })
	slices.Sort(found)
	return slices.Compact(found)
}

// walk reports the path of each field that is set and that no controller reads.
func walk(value reflect.Value, at string, report func(field string)) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			walk(value.Elem(), at, report)
		}
	case reflect.Slice:
		for i := 0; i < value.Len() && value.Type().Elem().Kind() == reflect.Struct; i++ {
			walk(value.Index(i), at, report)
		}
	case reflect.Struct:
		for _, f := range fieldsOf(value.Type()) {
			child := value.Field(f.index)
			if !isSet(child) || f.assumed != "" && fmt.Sprint(reflect.Indirect(child)) == f.assumed {
				continue
			}
			if name := strings.Trim(at+"."+f.name, "."); f.read || f.name == "" {
				walk(child, name, report)
			} else {
				report(name)
			}
		}
	}
}

// isSet is false for "requiresRepublish: false" and "tolerations: []" too, which ask for nothing.
func isSet(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Slice, reflect.Map:
		return value.Len() > 0
	case reflect.Pointer:
		return !value.IsNil() && (value.Elem().Kind() != reflect.Bool || value.Elem().Bool())
	}
	return !value.IsZero()
}

// field is a field of an API type that may affect storage.
type field struct {
	index int
	// name is the field's name in JSON, and empty if it is inlined.
	name string
	read bool
	// assumed is the value that the models take for granted without reading the field, if there is one.
	assumed string
}

var fieldsByType sync.Map

func fieldsOf(owner reflect.Type) []field {
	if cached, ok := fieldsByType.Load(owner); ok {
		return cached.([]field)
	}
	var fields []field
	for index := 0; index < owner.NumField() && isAPIPackage(owner.PkgPath()); index++ {
		declared := owner.Field(index)
		key := typeName(owner.PkgPath(), owner.Name()) + "." + declared.Name
		if !unrelatedToStorage(key) {
			name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
			fields = append(fields, field{index: index, name: name, read: fieldsRead()[key], assumed: assumedValues[key]})
		}
	}
	fieldsByType.Store(owner, fields)
	return fields
}

// isAPIPackage leaves out apimachinery, whose types, such as quantities and label selectors, are used whole.
func isAPIPackage(importPath string) bool {
	return strings.HasPrefix(importPath, "k8s.io/api/") || strings.Contains(importPath, "/apis/volumesnapshot/")
}

// typeName gives a name such as "core.PodSpec".
func typeName(importPath, name string) string { return path.Base(path.Dir(importPath)) + "." + name }

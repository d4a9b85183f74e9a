package pasted

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var (
	// placeholder matches a value that the writer has replaced.
	placeholder = regexp.MustCompile(`(?i)^(?:` + omission + `|[-x*]*(?:xxx|\*\*\*)[-x*]*|<[\w -]+>|redacted)$`)
	// plainQuantity keeps out the numbers that would take minutes to parse.
	plainQuantity = regexp.MustCompile(`^[\d.]{1,30}(?:[a-zA-Z]{0,2}|[eE]\d{1,2})$`)
)

var looseTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:[\d.]+)(?:(Z)|([-+]\d\d):?(\d\d))$`)

// asRFC3339 respells a time as Python or Java prints it, and leaves any other text as it is.
func asRFC3339(text string) string {
	match := looseTime.FindStringSubmatch(text)
	if match == nil {
		return text
	}
	return match[1] + "T" + match[2] + cmp.Or(match[3], match[4]+":"+match[5])
}

// fill sets a value of an API type from a tree. It skips what does not fit, and reports whether everything did.
func fill(value reflect.Value, n *node) (complete bool) {
	if n.isNull() && (value.Kind() != reflect.Pointer || !isMapping(value.Type().Elem()) || n.value != "") {
		return true
	}
	switch target := value.Addr().Interface().(type) {
	case *[]metav1.ManagedFieldsEntry:
		return true
	case *types.UID:
		// A placeholder would differ from the UID in a reference to the object.
		if placeholder.MatchString(n.value) {
			return false
		}
	case *[]byte:
		decoded, err := base64.StdEncoding.DecodeString(n.value)
		if err != nil {
			decoded = []byte(n.value)
		}
		*target = decoded
		return true
	case *intstr.IntOrString:
		*target = intstr.Parse(n.value)
		return true
	case *resource.Quantity:
		return plainQuantity.MatchString(n.value) && target.UnmarshalJSON([]byte(n.value)) == nil
	case json.Unmarshaler:
		quoted, _ := json.Marshal(asRFC3339(n.value)) // A string always marshals.
		return target.UnmarshalJSON(quoted) == nil
	}
	switch value.Kind() {
	case reflect.Pointer:
		element := reflect.New(value.Type().Elem())
		complete = fill(element.Elem(), n)
		if complete || !element.Elem().IsZero() {
			value.Set(element)
		}
		return complete
	case reflect.Struct:
		return fillStruct(value, n)
	case reflect.Map:
		return fillMap(value, n)
	case reflect.Slice:
		return fillSlice(value, n)
	}
	return fillScalar(value, n)
}

// isMapping reports whether a type is written with fields. Such a value can be present and empty, as in "emptyDir: {}".
func isMapping(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func fillScalar(value reflect.Value, n *node) bool {
	switch {
	case len(n.children) > 0:
		return false
	case value.Kind() == reflect.String:
		value.SetString(n.value)
		return true
	case value.Kind() == reflect.Bool:
		parsed, err := strconv.ParseBool(n.value)
		value.SetBool(parsed)
		return err == nil
	case value.CanInt():
		parsed, err := strconv.ParseInt(n.value, 10, value.Type().Bits())
		value.SetInt(parsed)
		return err == nil
	}
	return false
}

// fillField is fill for a value that has a key. It marks one that does not fit.
func fillField(value reflect.Value, n *node) (complete bool) {
	complete = fill(value, n)
	n.misfit = !complete && n.value != "" && !placeholder.MatchString(n.value)
	return complete
}

func fillStruct(value reflect.Value, n *node) bool {
	complete := n.value == ""
	for _, child := range n.children {
		field, known := fieldsOf(value.Type())[normalized(child.key)]
		complete = known && fillField(value.FieldByIndex(field.Index), child) && complete
	}
	return complete
}

func fillMap(value reflect.Value, n *node) bool {
	complete := n.value == ""
	for _, child := range n.children {
		key, element := child.key, reflect.New(value.Type().Elem()).Elem()
		if key == "" || !fillField(element, child) {
			complete = false
			continue
		}
		if value.Type() == reflect.TypeFor[corev1.ResourceList]() && key == "Storage" {
			key = "storage"
		}
		if value.IsNil() {
			value.Set(reflect.MakeMap(value.Type()))
		}
		value.SetMapIndex(reflect.ValueOf(key).Convert(value.Type().Key()), element)
	}
	return complete
}

func fillSlice(value reflect.Value, n *node) bool {
	complete := n.value == ""
	for _, item := range itemsOf(n) {
		if cutMark.MatchString(item.value) {
			complete = false
			continue
		}
		element := reflect.New(value.Type().Elem()).Elem()
		fits := fill(element, item)
		if fits || !element.IsZero() {
			value.Set(reflect.Append(value, element))
		}
		complete = complete && fits
	}
	return complete
}

// itemsOf gives the items of a list. "kubectl describe" prints no dashes, so there an item ends where a field repeats.
func itemsOf(list *node) (items []*node) {
	var undashed *node
	seen := map[string]bool{}
	for _, child := range list.children {
		if child.isItem {
			items, undashed = append(items, child), nil
			continue
		}
		if undashed == nil || seen[child.key] {
			undashed = &node{isItem: true, line: child.line}
			items = append(items, undashed)
			clear(seen)
		}
		seen[child.key] = true
		undashed.add(child)
	}
	return items
}

var knownFields sync.Map

// fieldsOf gives the fields of a struct by their normalized names in JSON, with those of inlined structs.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	if known, ok := knownFields.Load(t); ok {
		return known.(map[string]reflect.StructField)
	}
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" {
			fields[normalized(name)] = field
		} else if field.Anonymous && field.Type.Kind() == reflect.Struct {
			for name, inner := range fieldsOf(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields[name] = inner
			}
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// untyped gives a tree as JSON's types, for a custom resource.
func untyped(n *node) any {
	if len(n.children) > 0 && n.children[0].isItem || normalized(n.key) == "conditions" {
		var items []any
		for _, item := range itemsOf(n) {
			items = append(items, untyped(item))
		}
		return items
	}
	if len(n.children) > 0 {
		fields := map[string]any{}
		for _, child := range n.children {
			if key := strings.ReplaceAll(child.key, " ", ""); key != "" {
				fields[strings.ToLower(key[:1])+key[1:]] = untyped(child)
			}
		}
		return fields
	}
	number, err := strconv.ParseInt(n.value, 10, 64)
	switch {
	case n.isNull():
		return nil
	case !n.quoted && err == nil:
		return number
	case !n.quoted && (n.value == "true" || n.value == "false"):
		return n.value == "true"
	}
	return n.value
}

package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/quantity"
	"github.com/csisim/csisim/internal/suggest"
)

// fieldChecker checks the value at one path of an object against the Go type that belongs there.
type fieldChecker struct {
	path   path
	goType reflect.Type
	parent *fieldChecker
	// If drop is set, an unknown field is passed to it and removed, instead of being an error.
	drop func(*problem)
}

// checkFields finds the first value that does not fit a Go type. A strict decoder would reject the same values, but
// would not say where they are.
func checkFields(fields map[string]any, goType reflect.Type, drop func(*problem)) *problem {
	return (&fieldChecker{goType: indirect(goType), drop: drop}).check(fields)
}

func (p *fieldChecker) enter(at path, goType reflect.Type) *fieldChecker {
	return &fieldChecker{at, indirect(goType), p, p.drop}
}

func (p *fieldChecker) check(value any) *problem {
	switch kind := p.goType.Kind(); {
	case value == nil:
		return nil
	case reflect.PointerTo(p.goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return p.checkLeaf(value)
	case kind == reflect.Struct, kind == reflect.Map:
		return p.checkMapping(value)
	case kind == reflect.Slice && p.goType.Elem().Kind() != reflect.Uint8:
		return p.checkList(value)
	default:
		return p.checkLeaf(value)
	}
}

func (p *fieldChecker) checkMapping(value any) *problem {
	mapping, ok := value.(map[string]any)
	if !ok {
		return wrongType(p.path, `a mapping ("key: value")`, value)
	}
	fields := fieldsOf(p.goType)
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		var next *fieldChecker
		switch {
		case p.goType.Kind() == reflect.Map:
			if joined := checkKeyWithoutValue(p.path, key, mapping[key]); joined != nil {
				return joined
			}
			next = p.enter(p.path.key(key), p.goType.Elem())
		case fields[key] != nil:
			next = p.enter(p.path.field(key), fields[key])
		default:
			unknown := problemf(p.path.field(key), "unknown field %q%s", p.path.field(key), p.hint(key))
			if p.path.mayBeCredential() && mapping[key] == nil {
				unknown.cause = fmt.Sprintf(
					"%s has a field without a value; put a value that has a comma in quotes, and a space after each colon", p.path)
			}
			if p.drop == nil {
				return unknown
			}
			p.drop(unknown)
			delete(mapping, key)
			continue
		}
		if found := next.check(mapping[key]); found != nil {
			return found
		}
	}
	return nil
}

func (p *fieldChecker) checkList(value any) *problem {
	items, ok := value.([]any)
	if !ok {
		return wrongType(p.path, `a list ("- item")`, value)
	}
	for i, item := range items {
		if found := p.enter(p.path.key(strconv.Itoa(i)), p.goType.Elem()).check(item); found != nil {
			return found
		}
	}
	return nil
}

func (p *fieldChecker) checkLeaf(value any) *problem {
	// Most leaves are strings, which are valid without the cost of decoding them.
	if _, ok := value.(string); ok && p.goType == reflect.TypeFor[string]() {
		return nil
	}
	isQuantity := p.goType == reflect.TypeFor[resource.Quantity]()
	if text, ok := value.(string); ok && isQuantity && quantity.Suspect([]byte(text)) {
		return problemf(p.path, "%s is %s: %v", p.path, describeValue(value), quantity.ErrLimit)
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = kubejson.Unmarshal(data, reflect.New(p.goType).Interface())
	}
	switch kind := p.goType.Kind(); {
	case err == nil:
		return nil
	case isQuantity:
		return wrongType(p.path, "a quantity such as 1Gi or 500M", value)
	case p.goType == reflect.TypeFor[metav1.Time]():
		return wrongType(p.path, "a time such as 2024-05-01T12:00:00Z", value)
	case kind == reflect.String:
		return wrongType(p.path, "a string", value)
	case kind == reflect.Bool:
		return wrongType(p.path, "true or false", value)
	case kind == reflect.Int32, kind == reflect.Int64:
		return wrongType(p.path, fmt.Sprintf("a %d-bit whole number", p.goType.Bits()), value)
	case kind == reflect.Slice:
		// The value may be a secret, so it is not repeated.
		return problemf(p.path, "%s must be base64 text", p.path)
	default:
		return problemf(p.path, "%s: %v", p.path, err)
	}
}

// hint says what an unknown field of a struct was probably meant to be.
func (p *fieldChecker) hint(name string) string {
	fields := fieldsOf(p.goType)
	names := slices.Sorted(maps.Keys(fields))
	if slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name) }) {
		return suggest.DidYouMean(name, names)
	}
	above := p.parent
	for above != nil && above.goType.Kind() != reflect.Struct {
		above = above.parent
	}
	if above != nil && fieldsOf(above.goType)[name] != nil {
		return fmt.Sprintf("; it belongs one level up, at %s: check the indentation", above.path.field(name))
	}
	for _, sibling := range names {
		below := indirect(fields[sibling])
		if below.Kind() == reflect.Slice {
			below = indirect(below.Elem())
		}
		// Nobody writes a status by hand, so the field was not meant to be there.
		if sibling != "status" && fieldsOf(below)[name] != nil {
			return fmt.Sprintf("%s; it belongs one level down, under %s: check the indentation",
				suggest.DidYouMean(name, names), p.path.field(sibling))
		}
	}
	return suggest.DidYouMean(name, names)
}

// fieldsByType caches the results of fieldsOf.
var fieldsByType sync.Map

// fieldsOf gives a struct's fields by their JSON names, and none for other types.
func fieldsOf(goType reflect.Type) map[string]reflect.Type {
	if goType.Kind() != reflect.Struct {
		return nil
	}
	if known, ok := fieldsByType.Load(goType); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			maps.Copy(fields, fieldsOf(indirect(field.Type)))
		} else if name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	fieldsByType.Store(goType, fields)
	return fields
}

func indirect(goType reflect.Type) reflect.Type {
	if goType.Kind() == reflect.Pointer {
		return goType.Elem()
	}
	return goType
}

func wrongType(at path, expected string, value any) *problem {
	hint := ""
	switch value.(type) {
	case bool, int64, float64:
		if expected == "a string" {
			hint = "; put it in quotes"
		}
	}
	found := describeValue(value)
	if at.mayBeCredential() {
		found = typeOf(value)
	}
	return problemf(at, "%s must be %s, not %s%s", at, expected, found, hint)
}

func describeValue(value any) string {
	switch value := value.(type) {
	case string:
		return fmt.Sprintf("the string %.60q", new(credential.Set).Text(value))
	case bool:
		return fmt.Sprintf("the boolean %t", value)
	case int64, float64:
		return fmt.Sprintf("the number %v", value)
	}
	return typeOf(value)
}

// typeOf names the type of a value without showing the value.
func typeOf(value any) string {
	switch value.(type) {
	case nil:
		return "nothing"
	case map[string]any:
		return "a mapping"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	}
	return "a number"
}

package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/csisim/csisim/internal/suggest"
)

// problem is what is wrong with the value at a path.
type problem struct {
	path  path
	cause string
}

func problemf(at path, format string, arguments ...any) *problem {
	return &problem{at, fmt.Sprintf(format, arguments...)}
}

func (s section) report(d document, p *problem) error {
	return s.errorf(outlineOf(d.node).lineOf(p.path), "%s", p.cause)
}

// add appends the object in a document, or the items of a list.
func (r *reader) add(s section, d document) error {
	fields, ok := d.value.(map[string]any)
	if !ok {
		return s.errorf(d.node.Line, "expected an object with apiVersion and kind, found %s", typeOf(d.value))
	}
	if isDefinition(fields) && len(r.objects) < maxObjects {
		return r.addDefinition(s, d, fields)
	}
	kind, p := kindOf(fields)
	if p != nil {
		return s.report(d, p)
	}
	if _, hasItems := fields["items"]; kind.Kind == "List" || hasItems && strings.HasSuffix(kind.Kind, "List") {
		return r.addItems(s, d, kind, fields)
	}
	if len(r.objects) == maxObjects {
		return s.errorf(d.node.Line, tooManyObjects, maxObjects)
	}
	object, p := newObject(kind)
	var outdated, unknown error
	var drop func(*problem)
	// An object with a UID comes from a cluster, which may be newer and have fields that our Go types lack.
	if metadata, _ := fields["metadata"].(map[string]any); metadata["uid"] != nil {
		drop = func(field *problem) {
			if unknown == nil {
				unknown = s.report(d, field)
			}
		}
	}
	if p == nil {
		old := modernize(object, fields)
		if old != nil {
			outdated = s.report(d, old)
		}
		p = checkObject(object, fields, drop)
	}
	if p != nil {
		return s.report(d, p)
	}
	data, err := kubejson.Marshal(fields)
	if len(data) > maxObjectSize {
		return s.errorf(d.node.Line,
			"the object is larger than the limit of %d MiB, which a real API server has too", maxObjectSize>>20)
	}
	if err == nil {
		err = kubejson.Unmarshal(data, object)
	}
	if err != nil {
		return s.errorf(d.node.Line, "%v", err)
	}
	r.objects = append(r.objects, Object{
		Object: object, File: s.at.File, Line: s.at.Line + d.node.Line, JSON: data, Outdated: outdated, Unknown: unknown,
		outline: outlineOf(d.node), offset: s.at.Line,
	})
	return nil
}

func (r *reader) addItems(s section, d document, kind schema.GroupVersionKind, fields map[string]any) error {
	if p := checkFields(fields, reflect.TypeFor[metav1.List](), nil); p != nil {
		return s.report(d, p)
	}
	items, _ := fields["items"].([]any)
	_, list := child(d.node, "items")
	for i, item := range items {
		// In a list from the API server, such as a PodList, the items have no kind of their own.
		fields, ok := item.(map[string]any)
		if ok && kind.Kind != "List" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = kind.GroupVersion().String(), strings.TrimSuffix(kind.Kind, "List")
		}
		node := d.node
		if list != nil {
			if _, found := child(list, strconv.Itoa(i)); found != nil {
				node = found
			}
		}
		if err := r.add(s, document{item, node}); err != nil {
			return err
		}
	}
	return nil
}

func kindOf(fields map[string]any) (schema.GroupVersionKind, *problem) {
	apiVersion, p := requiredString(fields, nil, "apiVersion")
	if p != nil {
		return schema.GroupVersionKind{}, p
	}
	kind, p := requiredString(fields, nil, "kind")
	if p != nil {
		return schema.GroupVersionKind{}, p
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" {
		return schema.GroupVersionKind{}, problemf(path{"apiVersion"},
			"apiVersion %q is not of the form GROUP/VERSION", apiVersion)
	}
	return version.WithKind(kind), nil
}

// requiredString returns a field that must be set. If the field is missing, it first looks for a misspelling of it.
func requiredString(fields map[string]any, parent path, name string) (string, *problem) {
	at := parent.field(name)
	value, written := fields[name]
	if !written {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if hint := suggest.DidYouMean(strings.TrimSpace(key), []string{name}); hint != "" {
				return "", problemf(parent.field(key), "unknown field %q%s", parent.field(key), hint)
			}
		}
	}
	if value == nil || value == "" {
		return "", problemf(at, "%s is missing", at)
	}
	text, ok := value.(string)
	if !ok {
		return "", wrongType(at, "a string", value)
	}
	return text, nil
}

func checkObject(object runtime.Object, fields map[string]any, drop func(*problem)) *problem {
	checked, goType := fields, reflect.TypeOf(object)
	if _, ok := object.(*unstructured.Unstructured); ok {
		// Whatever its kind, an object has the usual metadata.
		checked, goType = map[string]any{"metadata": fields["metadata"]}, reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	if p := checkFields(checked, goType, drop); p != nil {
		return p
	}
	metadata, _ := fields["metadata"].(map[string]any)
	if prefix, _ := metadata["generateName"].(string); prefix != "" {
		return nil
	}
	_, p := requiredString(metadata, path{"metadata"}, "name")
	return p
}

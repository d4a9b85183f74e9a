package assertions

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/jsonpath"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/suggest"
)

// Field asserts what `kubectl get -o jsonpath=PATH` would print. The braces and the leading
// dot may be left out. A field that is not set is "", but one that the kind lacks is a failure.
func Field(c Cluster, ref, path, want string) bool {
	c.Helper()
	template := path
	if !strings.Contains(path, "{") {
		template = "{." + strings.TrimPrefix(path, ".") + "}"
	}
	return expect(c, ref, func(object runtime.Object) string {
		got, err := evaluate(object, template)
		if err != nil {
			// The error may quote a part of the object.
			_, err = evaluate(new(credential.Set).Object(object), template)
			return fmt.Sprintf("cannot be read at %s: %v", path, err)
		}
		if _, untyped := object.(runtime.Unstructured); got == "" && !untyped {
			if problem := checkFields(reflect.TypeOf(object), template); problem != "" {
				return problem
			}
		}
		if got == want {
			return ""
		}
		known := new(credential.Set)
		shown := got
		if stripped := known.Object(object); stripped != object {
			shown, _ = evaluate(stripped, template)
		}
		kind, _, _ := strings.Cut(ref, "/")
		switch atCredential := credential.AtPath(kind, path); {
		case atCredential && got == "":
			return fmt.Sprintf("has nothing at %s, want a value (a credential, so not shown)", path)
		case atCredential || shown != got:
			return fmt.Sprintf("has another value at %s than the one wanted (credentials, so not shown)", path)
		}
		return fmt.Sprintf("has %s = %q, want %q", path, got, known.Text(want))
	})
}

func evaluate(object runtime.Object, template string) (string, error) {
	path := jsonpath.New("field").AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		return "", err
	}
	fields, err := fieldsFor(object, template)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = path.Execute(&text, fields)
	return text.String(), err
}

// fieldsFor converts as much of an object as a template reads. A wait does this at each change, and mostly for the status.
func fieldsFor(object runtime.Object, template string) (map[string]any, error) {
	status := reflect.ValueOf(object).Elem().FieldByName("Status")
	readsOnlyStatus := strings.HasPrefix(template, "{.status.") && !strings.ContainsAny(template[1:], "{$")
	if !readsOnlyStatus || status.Kind() != reflect.Struct {
		return runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(status.Addr().Interface())
	return map[string]any{"status": fields}, err
}

var (
	subscript     = regexp.MustCompile(`\[[^\]]*\]`)
	leadingFields = regexp.MustCompile(`^\{((\.\w+)+)`)
)

// checkFields follows a template's leading field names through a Go type, as far as it has structs.
func checkFields(t reflect.Type, template string) string {
	match := leadingFields.FindStringSubmatch(subscript.ReplaceAllString(template, ""))
	if match == nil {
		return ""
	}
	for name := range strings.SplitSeq(match[1][1:], ".") {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			break
		}
		var names []string
		var next reflect.Type
		for _, field := range reflect.VisibleFields(t) {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			// VisibleFields also lists the fields of ObjectMeta, which JSON does not inline.
			if tag == "" || len(field.Index) > 1 && t.Field(field.Index[0]).Name == "ObjectMeta" {
				continue
			}
			names = append(names, tag)
			if tag == name {
				next = field.Type
			}
		}
		if next == nil {
			return fmt.Sprintf("has no field %q in %s%s", name, t.Name(), suggest.DidYouMean(name, names))
		}
		t = next
	}
	return ""
}

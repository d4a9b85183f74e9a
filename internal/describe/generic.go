package describe

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// generic shows every field, as kubectl does for a VolumeAttachment or a custom resource.
func (p printer) generic(object runtime.Object) {
	meta := object.(metav1.Object)
	p.row(0, "Name:", meta.GetName())
	p.row(0, "Namespace:", meta.GetNamespace())
	p.labels(0, meta)
	fields := fieldsOf(object.DeepCopyObject())
	for _, shown := range []string{"name", "namespace", "labels", "annotations", "managedFields"} {
		unstructured.RemoveNestedField(fields, "metadata", shown)
	}
	p.fields(0, fields)
}

func fieldsOf(pointer any) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(pointer) // API types always convert.
	return fields
}

func (p printer) fields(level int, fields map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch value := fields[name].(type) {
		case map[string]any:
			p.row(level, label(name))
			p.fields(level+1, value)
		case []any:
			p.row(level, label(name))
			for _, item := range value {
				if nested, ok := item.(map[string]any); ok {
					p.fields(level+1, nested)
				} else {
					p.row(level+1, fmt.Sprint(item))
				}
			}
		default:
			p.row(level, label(name), fmt.Sprint(value))
		}
	}
}

var camelWord = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// label turns a field such as nodeName into "Node Name:". A key such as example.com/a stays as it is.
func label(field string) string {
	if strings.ContainsFunc(field, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }) {
		return field + ":"
	}
	words := camelWord.FindAllString(field, -1)
	for i, word := range words {
		// In "podIPFamily" the last capital of a run starts the next word.
		if i+1 < len(words) && unicode.IsLower(rune(words[i+1][0])) {
			word, words[i+1] = word[:len(word)-1], word[len(word)-1:]+words[i+1]
		}
		words[i] = strings.ToUpper(word[:1]) + word[1:]
		if slices.Contains([]string{"api", "uid", "url"}, word) {
			words[i] = strings.ToUpper(word)
		}
	}
	return strings.Join(words, " ") + ":"
}

func (p printer) secret(secret *corev1.Secret) {
	p.row(0, "Name:", secret.Name)
	p.row(0, "Namespace:", secret.Namespace)
	p.list(0, "Labels:", pairs(secret.Labels, "="))
	// Only the keys of annotations are shown, because some tools keep a copy of the Secret's values there.
	p.list(0, "Annotations:", slices.Sorted(maps.Keys(secret.Annotations)))
	p.row(0)
	p.row(0, "Type:", string(secret.Type))
	p.row(0)
	p.row(0, "Data")
	p.row(0, "====")
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		p.row(0, key+":", fmt.Sprintf("%d bytes", len(secret.Data[key])))
	}
}

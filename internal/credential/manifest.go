package credential

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/csisim/csisim/sim/trace"
)

// Manifest gives the JSON of an object as a script may hold it. It is the same slice if there is nothing to strip.
func (s *Set) Manifest(data []byte) []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	e := s.stripper()
	object := e.manifest(data)
	if !e.changed {
		return data
	}
	if e.secret != "" {
		simplifySecret(object)
	}
	return encode(object.Object)
}

// simplifySecret shows the placeholders as text, and drops what might not suit them.
func simplifySecret(secret *unstructured.Unstructured) {
	values := map[string]any{}
	encoded, _ := secret.Object["data"].(map[string]any)
	for key, value := range encoded {
		text, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(text) // The editor has encoded it.
		values[key] = string(decoded)
	}
	plain, _ := secret.Object["stringData"].(map[string]any)
	maps.Copy(values, plain)
	secret.Object["stringData"] = values
	delete(secret.Object, "data")
	// The type may demand a form of the values, and an annotation may hold older ones.
	delete(secret.Object, "type")
	secret.SetAnnotations(nil)
}

// Patch gives a patch of an object, in JSON, as a script may hold it.
func (s *Set) Patch(object trace.Ref, patch []byte) []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.stripper().patch(object, patch)
}

func (e *editor) manifest(data []byte) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = kubejson.Unmarshal(data, &object.Object) // A manifest has been read before, and what is none has no fields.
	kind := object.GroupVersionKind()
	if kind.Group == "" && kind.Kind == "Secret" {
		e.secret = secretPlace(object.GetNamespace(), object.GetName())
	}
	e.custom = isCustom(kind.Group)
	e.object(object.Object)
	return object
}

func (e *editor) patch(object trace.Ref, patch []byte) []byte {
	if len(patch) == 0 {
		return patch
	}
	if isSecret(object.Kind) {
		e.secret = secretPlace(object.Namespace, object.Name)
	}
	var decoded any
	_ = kubejson.Unmarshal(patch, &decoded) // The API server refuses a patch that is not JSON.
	switch decoded := decoded.(type) {
	case map[string]any:
		e.object(decoded)
	case []any:
		for _, item := range decoded {
			if operation, ok := item.(map[string]any); ok && operation["value"] != nil {
				pointer, _ := operation["path"].(string)
				operation["value"] = e.at(strings.Split(pointer, "/")[1:], operation["value"])
			}
		}
	}
	if !e.changed {
		return patch
	}
	return encode(decoded)
}

// isSecret reports whether a kind, as a script may spell it, is Secret.
func isSecret(kind string) bool {
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	return kind == "secret" || kind == "secrets"
}

var (
	listIndex      = regexp.MustCompile(`^(\d+|-)$`)
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
)

// at edits the value of a JSON patch's operation, by building around it the object that its path describes.
func (e *editor) at(path []string, value any) any {
	isIndex := func(i int) bool { return i > 0 && listIndex.MatchString(path[i]) && (e.secret == "" || i > 1) }
	for i, step := range slices.Backward(path) {
		if isIndex(i) {
			value = []any{value}
		} else {
			value = map[string]any{pointerEscapes.Replace(step): value}
		}
	}
	if fields, ok := value.(map[string]any); ok {
		e.object(fields)
	}
	for i, step := range path {
		if isIndex(i) {
			value = value.([]any)[0]
		} else {
			value = value.(map[string]any)[pointerEscapes.Replace(step)]
		}
	}
	return value
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // It was decoded a moment ago.
	return data
}

// TakeValuesFrom lets Restore use the credentials of the run from which a failure was saved.
func (s *Set) TakeValuesFrom(earlier *Set) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.earlierRun = earlier
}

// Restore puts known values in the place of the placeholders of a manifest that a driver would be sent. Missing
// names the keys that have no known value.
func (s *Set) Restore(manifest []byte) (restored []byte, missing []string) {
	if !MayHavePlaceholder(manifest) {
		return manifest, nil
	}
	e := s.restorer(&missing)
	if object := e.manifest(manifest); e.changed {
		return encode(object.Object), missing
	}
	return manifest, missing
}

// RestorePatch is Restore for a patch.
func (s *Set) RestorePatch(object trace.Ref, patch []byte) (restored []byte, missing []string) {
	restored = s.restorer(&missing).patch(object, patch)
	return restored, missing
}

// MayHavePlaceholder reports whether a manifest may have been saved without its credentials.
func MayHavePlaceholder(data []byte) bool {
	inBase64 := base64.StdEncoding.EncodeToString([]byte(Stripped[:12]))
	return bytes.Contains(data, []byte(Stripped)) || bytes.Contains(data, []byte(inBase64))
}

func (s *Set) restorer(missing *[]string) *editor {
	restore := func(at slot, value string) string {
		number, isPlaceholder := parsePlaceholder(value)
		// No container runs, so nothing needs its settings.
		if !isPlaceholder || !at.reachesDriver() {
			return value
		}
		known := cmp.Or(s.earlierRun.valueOf(at, number), s.valueOf(at, number))
		if known == "" && !slices.Contains(*missing, at.key) {
			*missing = append(*missing, at.key)
		}
		return cmp.Or(known, value)
	}
	return &editor{credential: restore, other: restore, message: func(text string) string { return text }}
}

// valueOf falls back on the slot's latest value, since a user who gives a Secret gives only one version of it.
func (s *Set) valueOf(at slot, number int) string {
	if s == nil {
		return ""
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if n := s.slots[at]; n != nil {
		return cmp.Or(n.values[number], n.latest)
	}
	return ""
}

package credential

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/csisim/csisim/sim/trace"
)

var (
	// The paths are JSONPath, as in {.spec.containers[0].env[?(@.name=="A")].value}, or the API server's.
	secretPath  = regexp.MustCompile(`\b(data|stringData)\b(?:\.|\[['"]?)?([\w.\\-]*)`)
	envPath     = regexp.MustCompile(`\benv\b(.*\bvalue\b|[^.]*$|.*\]\}?$)`)
	entryPath   = regexp.MustCompile(`\b(parameters|volumeAttributes|attachmentMetadata)\b(?:\.|\[['"]?)?(.*)`)
	nameInQuery = regexp.MustCompile(`name\s*==\s*['"]([^'"]+)`)
)

// AtPath reports whether a field of an object of some kind is a credential, or may be one.
func AtPath(kind, path string) bool {
	if isSecret(kind) && secretPath.MatchString(path) || envPath.MatchString(path) || strings.Contains(path, "last-applied") {
		return true
	}
	entry := entryPath.FindStringSubmatch(path)
	return entry != nil && IsKey(entry[2])
}

// Expected gives the value that a script expects of a field, in the form that a saved script may hold. If the field is
// a credential, the expectation is true of the placeholders exactly when it was true of the real values.
func (s *Set) Expected(object trace.Ref, path, want string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	secret, entry := secretPath.FindStringSubmatch(path), entryPath.FindStringSubmatch(path)
	switch {
	case isSecret(object.Kind) && secret != nil:
		at := slot{secretPlace(object.Namespace, object.Name), strings.ReplaceAll(secret[2], `\`, "")}
		if decoded, err := base64.StdEncoding.DecodeString(want); err == nil {
			return base64.StdEncoding.EncodeToString([]byte(s.hide(at, string(decoded))))
		}
		return s.hide(at, want)
	case envPath.MatchString(path):
		return s.hide(slot{inEnv, s.variableOf(path, want)}, want)
	case entry != nil:
		key := strings.ReplaceAll(strings.TrimRight(entry[2], `'"]}`), `\`, "")
		return s.stripper().entry(slot{entryPlaces[entry[1]], key}, want)
	case strings.Contains(path, inMountOptions):
		return s.stripper().option(inMountOptions, want)
	case AtPath(object.Kind, path):
		return s.hide(slot{inOtherFields, path}, want)
	}
	return s.withoutKnown(want, byKubernetes)
}

// variableOf names the variable that a path asks for, or else the first that has had the value.
func (s *Set) variableOf(path, value string) (name string) {
	if match := nameInQuery.FindStringSubmatch(path[strings.Index(path, inEnv):]); match != nil {
		return match[1]
	}
	for at, n := range s.slots {
		if at.place == inEnv && n.numberOf(value) > 0 && (name == "" || at.key < name) {
			name = at.key
		}
	}
	if name == "" {
		// No variable has had the value, so it gets a number that none has.
		s.number(slot{inEnv, ""}, placeholder(1000))
	}
	return name
}

package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/credential"
)

// Users paste errors into bug reports, so an error never quotes a value that may be a credential. The line number is
// enough to find the value.

// mayBeCredential reports whether a path leads into a field that can hold credentials.
func (p path) mayBeCredential() bool {
	fields := []string{
		"data", "stringData", "env", "args", "command",
		"parameters", "mountOptions", "volumeAttributes", "options", "annotations",
	}
	return slices.ContainsFunc(p, func(step string) bool { return slices.Contains(fields, step) })
}

// quotableKey returns the part of a key that is safe to quote. A missing space makes a value part of its key, as in
// {password:hunter2}, so the key is cut after the colon.
func quotableKey(key string) string {
	const longest = 320
	if end := strings.IndexAny(key, ":="); end >= 0 && end < min(len(key)-1, longest) {
		return key[:end+1] + "…"
	}
	if len(key) > longest {
		return strings.ToValidUTF8(key[:longest], "") + "…"
	}
	return key
}

// checkKeyWithoutValue rejects a key that has a credential joined to it by a missing space. Keys are not redacted,
// so later errors and the trace would show the credential.
func checkKeyWithoutValue(mapping path, key string, value any) *problem {
	end := strings.IndexAny(key, ":=")
	if value != nil || end < 0 || !mapping.mayBeCredential() {
		return nil
	}
	if field := mapping[len(mapping)-1]; field != "data" && field != "stringData" && !credential.IsKey(key[:end]) {
		return nil
	}
	return problemf(mapping.key(key), `%s has no value; write "key: value", with a space after the colon`, mapping.key(key))
}

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '.*' referenced|anchor '.*' value contains itself`)
	quotedByYAML  = regexp.MustCompile("(?s) `.*`|, key: .*|: (map\\[|\\[\\]interface).*")
)

// withoutValues returns a YAML parser's error message without the input that it quotes.
func withoutValues(message string) string {
	if unknownAnchor.MatchString(message) {
		return "an alias has an unknown anchor; if it is a value that starts with *, put it in quotes"
	}
	return quotedByYAML.ReplaceAllString(yamlPrefix.ReplaceAllString(message, ""), "")
}

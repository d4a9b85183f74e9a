package manifest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/credential"
)

// An error is pasted into issues, so it quotes nothing that may be a credential. Its line shows the value.

// mayBeCredential reports whether a path leads into a place that can hold credentials.
func (p path) mayBeCredential() bool {
	places := []string{"data", "stringData", "env", "args", "command", "parameters", "mountOptions", "volumeAttributes", "options", "annotations"}
	return slices.ContainsFunc(p, func(step string) bool { return slices.Contains(places, step) })
}

// quotable cuts a key short where a missing space has made its value a part of it, as in {password:hunter2}.
func quotable(key string) string {
	const longest = 320
	if end := strings.IndexAny(key, ":="); end >= 0 && end < min(len(key)-1, longest) {
		return key[:end+1] + "…"
	}
	if len(key) > longest {
		return strings.ToValidUTF8(key[:longest], "") + "…"
	}
	return key
}

// checkJoined refuses a key that has a credential in it. Later errors and the trace would show it, as they do any key.
func checkJoined(mapping path, key string, value any) *problem {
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

// withoutValues gives a YAML parser's complaint without the text that it quotes.
func withoutValues(complaint string) string {
	if unknownAnchor.MatchString(complaint) {
		return "an alias has an unknown anchor; if it is a value that starts with *, put it in quotes"
	}
	return quotedByYAML.ReplaceAllString(yamlPrefix.ReplaceAllString(complaint, ""), "")
}

package syntax

import (
	"bytes"
	"regexp"

	"github.com/csisim/csisim/internal/manifest"
)

// manifestStart matches how YAML and JSON begin and no command does: with a
// separator, a directive, a bracket, an anchor, a tag, a list item or a key.
var manifestStart = regexp.MustCompile(`^(---|[%{\[&!]|- |["']?[\w./<-]+["']?\s*:|apiVersion\b)`)

// isUndecided recognises lines that may come before either: comments and code fences.
func isUndecided(line []byte) bool {
	return len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("//")) || bytes.HasPrefix(line, []byte("```"))
}

// IsManifest tells bare manifests from a script by their content. It judges
// broken input too, so that the right reader gets to explain what is wrong.
// Nothing but comments counts as manifests, whose reader refuses it: an export
// that failed must not pass as an empty script.
func IsManifest(data []byte) bool {
	if text, err := manifest.Decode(data, manifest.Source{}); err == nil {
		data = text
	}
	var first []byte
	for line := range bytes.Lines(data) {
		if isMarker(line) {
			return false
		}
		line = bytes.TrimSpace(line)
		if first == nil && !isUndecided(line) {
			first = line
		}
	}
	return first == nil || manifestStart.Match(first)
}

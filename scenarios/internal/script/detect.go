package script

import (
	"bytes"
	"regexp"

	"github.com/csisim/csisim/scenarios/internal/manifest"
)

// manifestStart matches how YAML and JSON begin and no command does: with a
// separator, a directive, a bracket, an anchor, a tag, a list item or a key.
var manifestStart = regexp.MustCompile(`^(---|[%{\[&!]|- |["']?[\w./<-]+["']?\s*:|apiVersion\b)`)

// IsManifest tells bare manifests from a script by their content. It judges
// broken input too, so that the right reader gets to explain what is wrong.
func IsManifest(data []byte) bool {
	if text, err := manifest.Decode(data, manifest.Source{}); err == nil {
		data = text
	}
	var first []byte
	for line := range bytes.Lines(data) {
		if isMarker(line) {
			return false
		}
		if line = bytes.TrimSpace(line); first == nil && len(line) > 0 && line[0] != '#' {
			first = line
		}
	}
	return manifestStart.Match(first)
}

package syntax

import (
	"bytes"
	"regexp"

	"github.com/csisim/csisim/internal/text"
)

// manifestStart matches the ways in which YAML and JSON can begin and a command cannot: with a separator, a
// directive, a bracket, an anchor, a tag, a list item or a key.
var manifestStart = regexp.MustCompile(`^(---|[%{\[&!]|- |["']?[\w./<-]+["']?\s*:|apiVersion\b)`)

// isCommentOrFence recognises the lines that may precede either a script or a manifest: empty lines, comments and
// Markdown code fences.
func isCommentOrFence(line []byte) bool {
	return len(line) == 0 || line[0] == '#' || bytes.HasPrefix(line, []byte("//")) || bytes.HasPrefix(line, []byte("```"))
}

// IsManifest reports whether data holds manifests rather than a script. It also decides for invalid input, so that
// the right parser explains what is wrong. A file with only comments counts as a manifest, because that parser
// rejects it: a failed export must not pass as an empty script.
func IsManifest(data []byte) bool {
	if decoded, err := text.Read(data); err == nil {
		data = decoded
	}
	var first []byte
	for line := range bytes.Lines(data) {
		if isMarker(line) {
			return false
		}
		line = bytes.TrimSpace(line)
		if first == nil && !isCommentOrFence(line) {
			first = line
		}
	}
	return first == nil || manifestStart.Match(first)
}

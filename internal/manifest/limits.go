package manifest

import "bytes"

// MaxSize is the size in bytes of the largest file that is read.
const MaxSize = 32 << 20

const (
	maxObjects         = 100_000        // in all that is read together
	maxDocuments       = 2 * maxObjects // in a file, empty ones included
	maxEntries         = 2_000_000      // of the mappings and lists of a file; a dump of MaxSize has about half as many
	maxDocumentEntries = 400_000        // that are parsed at once
	maxObjectSize      = 3 << 20        // of an object or a patch, as in a request to a real API server
	maxDepth           = 100            // of nested mappings and lists
	maxAliasBytes      = 16 << 20       // that aliases may add to what is read together
)

const tooManyObjects = "more objects than the limit of %d"

// checkLimits refuses a text that has too much in it, without parsing it. The parsers take several hundred
// bytes for each entry, and cannot be stopped halfway.
func (r *reader) checkLimits(text []byte, at Source) error {
	number, objects, documents, entries := 0, len(r.objects), 0, 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case separatorIn(line) != nil:
			documents++
		// This is how YAML is usually laid out. The reader counts the objects of any other layout.
		case bytes.HasPrefix(line, []byte("- apiVersion:")), bytes.HasPrefix(line, []byte("kind:")) && !bytes.Contains(line, []byte("List")):
			objects++
		}
		entries += entriesIn(line)
		switch {
		case objects > maxObjects:
			return at.errorf(number, tooManyObjects, maxObjects)
		case documents > maxDocuments:
			return at.errorf(number, "more documents than the limit of %d for a file", maxDocuments)
		case entries > maxEntries:
			return at.errorf(number, "more fields and list items than the limit of %d for a file; split it into several", maxEntries)
		}
	}
	return nil
}

// entriesIn counts the fields and list items that start on a line. It goes by punctuation, even in quotes, and
// so may count too many.
func entriesIn(line []byte) int {
	count := 0
	for i, b := range line {
		next := byte('\n')
		if i+1 < len(line) {
			next = line[i+1]
		}
		switch {
		// YAML also ends a line at a carriage return.
		case b == ',', b == '\r', b == '{' && next != '}', b == '[' && next != ']':
			count++
		case (b == '-' || b == '?' || b == ':') && (next == ' ' || next == '\t' || next == '\n'):
			count++
		}
	}
	return count
}

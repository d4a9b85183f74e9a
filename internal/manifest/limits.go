package manifest

import "bytes"

// These limits keep a huge or malformed file from using up time and memory.
const (
	// maxObjects applies to all files that are read together.
	maxObjects = 100_000
	// maxDocuments applies to one file, and counts empty documents too.
	maxDocuments = 2 * maxObjects
	// maxEntries limits the fields and list items of one file. A dump of text.MaxSize has about half as many.
	maxEntries = 2_000_000
	// maxDocumentEntries limits the fields and list items that are parsed at once.
	maxDocumentEntries = 400_000
	// maxObjectSize limits an object or a patch. A real API server has the same limit for a request.
	maxObjectSize = 3 << 20
	// maxDepth limits the nesting of mappings and lists.
	maxDepth = 100
	// maxAliasBytes limits what YAML aliases may add to all files that are read together.
	maxAliasBytes = 16 << 20
)

const tooManyObjects = "more objects than the limit of %d"

// checkLimits rejects a text that is too large before it is parsed. The parsers use several hundred bytes for each
// entry, and cannot be stopped halfway.
func (r *reader) checkLimits(text []byte, at Source) error {
	number, objects, documents, entries := 0, len(r.objects), 0, 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case separatorIn(line) != nil:
			documents++
		// This finds the objects of YAML in its usual layout. With any other layout, reader.add enforces the limit
		// later.
		case bytes.HasPrefix(line, []byte("- apiVersion:")),
			bytes.HasPrefix(line, []byte("kind:")) && !bytes.Contains(line, []byte("List")):
			objects++
		}
		entries += entriesIn(line)
		switch {
		case objects > maxObjects:
			return at.errorf(number, tooManyObjects, maxObjects)
		case documents > maxDocuments:
			return at.errorf(number, "more documents than the limit of %d for a file", maxDocuments)
		case entries > maxEntries:
			return at.errorf(number,
				"more fields and list items than the limit of %d for a file; split it into several", maxEntries)
		}
	}
	return nil
}

// entriesIn estimates the fields and list items that start on a line. It counts punctuation even inside quotes, so
// the estimate may be too high.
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

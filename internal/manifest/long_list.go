package manifest

import (
	"bytes"
	"slices"
)

// batchSize is roughly how many bytes of a long list are parsed at once.
const batchSize = 256 << 10

var itemsKey = []byte("items:\n")

// readLongList reads a YAML document that is too large to parse at once. It must be a List in block style, as
// kubectl prints one. Each batch of its items is read as a List of its own.
func (r *reader) readLongList(s section) error {
	start, end, dash := findItems(s.text)
	if dash == nil {
		return s.tooLong()
	}
	before, after := s.text[:start], s.text[end:]
	_, items, _ := bytes.Cut(s.text[start:end], newline)

	// The document is first read without its items, to check that it is a List: it must then yield no object. Blank
	// lines replace the items, so that later lines keep their numbers.
	count := len(r.objects)
	empty := slices.Concat(before, itemsKey, bytes.Repeat(newline, bytes.Count(items, newline)), after)
	if err := r.readShortYAML(section{empty, s.at}); err != nil {
		return err
	}
	if len(r.objects) > count {
		return s.tooLong()
	}

	at := s.at
	at.Line += bytes.Count(before, newline)
	nextItem := slices.Concat(newline, dash)
	for len(items) > 0 {
		size := len(items)
		if next := bytes.Index(items[min(batchSize, size):], nextItem); next >= 0 {
			size = batchSize + next + 1
		}
		if err := r.readShortYAML(section{slices.Concat(itemsKey, items[:size], newline, before, after), at}); err != nil {
			return err
		}
		at.Line += bytes.Count(items[:size], newline)
		items = items[size:]
	}
	return nil
}

func (r *reader) readShortYAML(s section) error {
	if s.isLong() {
		return s.tooLong()
	}
	return r.readYAML(s)
}

func (s section) isLong() bool {
	entries := 0
	for line := range bytes.Lines(s.text) {
		entries += entriesIn(line)
	}
	return entries > maxDocumentEntries
}

func (s section) tooLong() error {
	return s.at.errorf(1,
		"more fields and list items than the limit of %d for a YAML document that is not a List as kubectl prints one",
		maxDocumentEntries)
}

// findItems returns the byte range of a document's field "items", and the indented dash with which each item
// starts. dash is nil if there is no such list in block style.
func findItems(text []byte) (start, end int, dash []byte) {
	start = -1
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		switch {
		case start < 0 && bytes.Equal(bytes.TrimRight(line, " \t\n"), bytes.TrimSpace(itemsKey)):
			start = end
		case start < 0, len(bytes.TrimSpace(content)) == 0, content[0] == '#':
		case dash == nil && bytes.HasPrefix(content, []byte("- ")):
			dash = line[:len(line)-len(content)+len("- ")]
		case dash == nil, line[0] != ' ' && line[0] != '-':
			return start, end, dash
		}
		end += len(line)
	}
	return start, end, dash
}

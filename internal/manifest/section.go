package manifest

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"
)

// section is the text between two separators: one YAML document, or any number
// of JSON ones.
type section struct {
	text []byte
	at   Source
}

// document is a decoded value, together with the YAML node that has its line numbers.
type document struct {
	value any
	node  *yaml.Node
}

var (
	separator = regexp.MustCompile(`^(---|\.\.\.|%YAML [\d.]+)(\s|#|$)`)
	template  = regexp.MustCompile(`(^|[:-]\s)\s*\{\{`)
)

// separatorIn gives the separator with which a line starts, or nil.
func separatorIn(line []byte) []byte {
	// The regular expression is too slow for every line of a large file.
	if !bytes.HasPrefix(line, []byte("---")) && line[0] != '.' && line[0] != '%' {
		return nil
	}
	if match := separator.FindSubmatch(line); match != nil {
		return match[1]
	}
	return nil
}

// sections splits the text at document separators before parsing, as kubectl does. An alias therefore cannot refer
// to an anchor in another document.
func sections(text []byte, at Source) iter.Seq[section] {
	return func(yield func(section) bool) {
		start, offset, preceding := 0, 0, at.Line
		for line := range bytes.Lines(text) {
			if mark := separatorIn(line); mark != nil {
				if !yield(section{text[start:offset], at}) {
					return
				}
				start, at.Line = offset+len(mark), preceding
			}
			offset += len(line)
			preceding++
		}
		yield(section{text[start:], at})
	}
}

func (r *reader) readSection(s section) error {
	text := bytes.TrimSpace(s.text)
	if len(text) == 0 {
		return nil
	}
	if text[0] == '{' {
		values, jsonErr := splitJSON(s)
		switch {
		case len(values) > maxObjects:
			return s.errorf(1, tooManyObjects, maxObjects)
		case jsonErr == nil:
			return r.readJSON(s, values)
		// YAML's flow style starts with a brace too, so the JSON error counts only if the text looks like JSON and
		// is not YAML.
		case bytes.HasPrefix(bytes.TrimSpace(text[1:]), []byte(`"`)) && (s.isLong() || !isYAML(s.text)):
			return jsonErr
		}
	}
	if s.isLong() {
		return r.readLongList(s)
	}
	return r.readYAML(s)
}

func isYAML(text []byte) bool {
	_, err := parseYAML(text)
	return err == nil
}

func (r *reader) readYAML(s section) error {
	node, err := parseYAML(s.text)
	if err != nil {
		return s.syntaxError(err)
	}
	if node == nil {
		return nil
	}
	if err := r.checkStructure(s, node); err != nil {
		return err
	}
	data, err := kubeyaml.YAMLToJSON(s.text)
	if err != nil {
		return s.errorf(node.Line, "%s", withoutValues(err.Error()))
	}
	return r.addDocument(s, node, data)
}

func (r *reader) addDocument(s section, node *yaml.Node, data []byte) error {
	var value any
	if err := kubejson.Unmarshal(data, &value); err != nil {
		// The decoder's error is not used, because it would quote the number, which may be a credential.
		return s.errorf(node.Line, "the document has a number that is too large; put it in quotes")
	}
	if value == nil {
		return nil
	}
	return r.add(s, document{value, node})
}

// line gives the text of a line, counted from 1.
func (s section) line(number int) string {
	for line := range bytes.Lines(s.text) {
		number--
		if number == 0 {
			return strings.TrimSuffix(string(line), "\n")
		}
	}
	return ""
}

// errorf returns an error for a line. It adds a hint if the line has something that is easy to overlook and likely
// to be the cause, such as a non-breaking space.
func (s section) errorf(number int, format string, arguments ...any) error {
	cause := fmt.Sprintf(format, arguments...)
	switch line := s.line(number); {
	case template.MatchString(line):
		cause += "; this looks like a template, so render it first (helm template)"
	case strings.HasPrefix(line, "```"):
		cause += "; remove the Markdown code fence"
	case strings.HasPrefix(strings.TrimSpace(line), "//"):
		cause += "; neither YAML nor JSON has // comments"
	case strings.Contains(line, "\u00a0"):
		cause += "; the line has a non-breaking space, so retype its spaces"
	case strings.ContainsAny(line, "“”‘’"):
		cause += "; the line has typographic quotes, so retype them as \" or '"
	}
	return s.at.errorf(number, "%s", cause)
}

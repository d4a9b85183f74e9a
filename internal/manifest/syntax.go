package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// lineWithoutColon matches a line that is neither a field, a list item nor a comment.
	lineWithoutColon = regexp.MustCompile(`^\s*[\w/]([^:]|:\S)*$`)
)

// parseYAML gives the root of the one document in text, or nil if it is empty.
func parseYAML(text []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case root != nil:
			return nil, errors.New("a second document starts without a --- line")
		}
		root = node.Content[0]
	}
}

// syntaxFailure is a syntax error as the parser reports it.
type syntaxFailure struct {
	problem string
	// line is where the enclosing construct starts, give or take one.
	line int
}

func syntaxFailureOf(text []byte) syntaxFailure {
	// The parser reports errors in the first line differently from others, so an empty line is put first.
	_, err := parseYAML(append([]byte("\n"), text...))
	if err == nil {
		return syntaxFailure{}
	}
	return describeFailure(err)
}

func describeFailure(err error) syntaxFailure {
	found := syntaxFailure{problem: withoutValues(err.Error())}
	if match := yamlPrefix.FindStringSubmatch(err.Error()); match != nil {
		found.line, _ = strconv.Atoi(match[1])
	}
	return found
}

// syntaxError finds the line that causes a syntax error. The parser names the start of the enclosing block, which
// may be far above it. So this does a binary search for the shortest prefix that fails in the same way as the whole
// text.
func (s section) syntaxError(err error) error {
	const openQuote = "found unexpected end of stream"
	// The search parses the text about twenty times, which is too slow for a larger one.
	const longestSearched = 512 << 10
	if len(s.text) > longestSearched {
		named := describeFailure(err)
		return s.errorf(max(named.line, 1),
			"invalid YAML, on this line or in the block that it starts: %s", named.problem)
	}
	// YAML takes such a comment for the start of a string, and so fails only further down.
	if rest := bytes.TrimLeft(s.text, " \t\n"); bytes.HasPrefix(rest, []byte("//")) {
		return s.errorf(lineAt(s.text, len(s.text)-len(rest)), "invalid YAML")
	}
	whole := syntaxFailureOf(s.text)
	if whole.problem == "" {
		return s.errorf(1, "invalid YAML: %s", withoutValues(err.Error()))
	}
	ends := []int{0}
	for line := range bytes.Lines(s.text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	number := sort.Search(len(ends)-1, func(lines int) bool { return syntaxFailureOf(s.text[:ends[lines]]) == whole })
	line := s.line(number)
	indentation := line[:len(line)-len(strings.TrimLeft(line, " \t"))]

	if whole.problem == openQuote {
		return s.errorf(number, "invalid YAML: a quote opens here and is not closed")
	}
	// An unclosed quote extends to the next quote, which may be lines later, and the parser fails there.
	before := syntaxFailureOf(s.text[:ends[number-1]])
	if before.problem == openQuote && !strings.Contains(whole.problem, "escape") {
		return s.errorf(before.line-1, "invalid YAML: a quote opens here and is not closed")
	}
	switch problem := whole.problem; {
	case strings.HasPrefix(problem, "did not find expected ',' or"):
		return s.errorf(whole.line, "invalid YAML: a bracket opens here and is not closed, or a comma is missing inside it")
	case strings.Contains(indentation, "\t"):
		return s.errorf(number, "invalid YAML: the line is indented with a tab; use spaces")
	case strings.HasPrefix(problem, "exceeded max depth"):
		return s.tooDeep(number)
	case problem == "could not find expected ':'":
		return s.errorf(number, `invalid YAML: expected "key: value", with a space after the colon`)
	case strings.HasPrefix(problem, "mapping values are not allowed") && lineWithoutColon.MatchString(s.line(number-1)):
		return s.errorf(number-1, `invalid YAML: expected "key: value", with a space after the colon`)
	case strings.HasPrefix(problem, "mapping values are not allowed"):
		return s.errorf(number, `invalid YAML: %s; check the indentation, and quote a value that holds ": "`, problem)
	case problem == "did not find expected key", problem == "did not find expected '-' indicator":
		return s.errorf(number, "invalid YAML: %s; check the indentation", problem)
	default:
		return s.errorf(number, "invalid YAML: %s", problem)
	}
}

package pasted

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A YAML parser refuses a whole document for one bad line, and needs to be told where the document ends. This file reads
// the block style that kubectl prints line by line, and leaves only quoted values to the parser.

var (
	yamlKey     = regexp.MustCompile(`^("[^"]+"|'[^']+'|[\w./][^\s]*?):(?: +|$)`)
	blockScalar = regexp.MustCompile(`^[|>][-+\d]*$`)
	anchor      = regexp.MustCompile(`^&[\w-]+(?: +|$)`)
	// remark matches a comment, or an arrow with which a writer points at a value.
	remark = regexp.MustCompile(`(?:^| +)(?:# |#$|<[-=]{2,}|<- |←).*`)

	rootKeys = []string{"apiVersion", "kind", "metadata", "spec", "status", "items"}
)

const (
	// wrappedLength is the least that a line has if a terminal has wrapped it.
	wrappedLength = 60
	// maxRootFields is more than an object has even without its indentation. Each is compared with those before it.
	maxRootFields = 2000
	// maxAnchored bounds the documents whose aliases are expanded, since each may grow by megabytes.
	maxAnchored = 10
)

// keyOf gives the key with which a line starts, after any dashes.
func keyOf(l line) string {
	if match := yamlKey.FindStringSubmatch(strings.TrimLeft(l.start(), "- ")); match != nil && l.role == textLine {
		return match[1]
	}
	return ""
}

func startsInLowerCase(text string) bool { return text != "" && text[0] >= 'a' && text[0] <= 'z' }

func (r *reader) readYAML(lines []line) int {
	if !startsInLowerCase(keyOf(lines[0])) {
		return 0
	}
	p := yamlParser{reader: r, lines: lines, root: &node{line: lines[0].number}}
	p.parse()
	if p.anchorLine > 0 && r.anchored < maxAnchored {
		r.anchored++
		if r.readManifests(sourceOf(lines[:p.next]), lines[0].number-1) {
			return p.next
		}
	}
	if r.addDocument(p.root, p.cut) {
		if p.anchorLine > 0 {
			r.notef(p.anchorLine, "not read: anchors and aliases, which csisim follows only in valid YAML, and in %d documents of a pasted text", maxAnchored)
		}
		return p.next
	}
	// Trying again from each later line would take quadratic time.
	if p.next > 3 {
		r.skip(lines[:p.next]...)
		return p.next
	}
	return 0
}

// sourceOf joins lines into a text again.
func sourceOf(lines []line) string {
	var text strings.Builder
	for _, l := range lines {
		text.WriteString(l.String() + "\n")
	}
	return text.String()
}

type yamlParser struct {
	reader *reader
	lines  []line
	// next is the index of the first line that has not been read.
	next int
	root *node
	// open holds the nodes that may get more children, the outermost first.
	open []openNode
	// cut is set if something is known to be missing, and indented if any field is inside another.
	cut, indented bool
	// anchorLine is that of the first anchor, or 0. Only a real YAML parser follows aliases.
	anchorLine int
}

type openNode struct {
	*node
	// depth is twice the column of a key, and one more for a dash, which may stand in the column of its list's key.
	depth int
}

func (p *yamlParser) parse() {
	margin := p.lines[0].indent
	for p.next < len(p.lines) {
		l := p.lines[p.next]
		isEntry := keyOf(l) != "" || strings.HasPrefix(l.text, "- ") || l.text == "-"
		switch {
		case l.endsBlock() || len(p.open) > maxDepth:
			return
		case l.role == cutLine:
			p.cut = true
		case l.role == blankLine || strings.HasPrefix(l.text, "#") || strings.HasPrefix(l.text, "k:{"):
		case l.indent <= margin && p.next > 0 && p.endsAt(l, isEntry):
			return
		case isEntry:
			margin = min(margin, l.indent)
			p.next++
			p.readEntry(l)
			continue
		case l.indent == 0 && len(p.lines[p.next-1].text) > wrappedLength && p.open[len(p.open)-1].value != "":
			p.open[len(p.open)-1].extend(l.text)
		default:
			p.cut = true
		}
		p.next++
	}
}

// endsAt reports whether a line at the left margin is no part of the document.
func (p *yamlParser) endsAt(l line, isEntry bool) bool {
	key, afterBlank := keyOf(l), p.lines[p.next-1].role == blankLine
	following := nextText(p.lines[p.next+1:])
	switch {
	case strings.HasPrefix(l.text, "-") && isEntry:
		// An excerpt of a list may start in the middle of an item.
		return afterBlank && !startsInLowerCase(key) || key == "apiVersion" && !p.root.children[0].isItem && p.root.child("status") != nil
	case len(p.root.children) > maxRootFields:
		return true
	case l.text == "kind: List":
		return p.root.child("items") == nil && len(p.root.children) > 1 || p.root.children[0].isItem
	case !startsInLowerCase(key) && (p.indented || key == "" || afterBlank):
		// A terminal wraps a long line to the margin.
		return afterBlank || following.indent <= l.indent || !startsInLowerCase(keyOf(following))
	case !slices.Contains(rootKeys, key):
		return false
	case p.indented:
		return p.root.child(key) != nil || key == "apiVersion" && afterBlank && p.root.child("kind") == nil
	}
	// Where the indentation is lost, a reference to another object has the same keys as the start of one.
	return p.root.child("metadata") != nil && key == "apiVersion" && keyOf(following) == "kind" &&
		p.next+2 < len(p.lines) && keyOf(nextText(p.lines[p.next+2:])) == "metadata"
}

func (p *yamlParser) readEntry(l line) {
	text, column := l.text, l.indent
	var entry *node
	for (strings.HasPrefix(text, "- ") || text == "-") && len(p.open) <= maxDepth {
		entry = p.attach(&node{isItem: true, line: l.number}, 2*column+1)
		rest := strings.TrimLeft(text[1:], " ")
		text, column = rest, column+len(text)-len(rest)
	}
	if match := yamlKey.FindStringSubmatch(text[:min(len(text), 400)]); match != nil {
		entry = p.attach(&node{key: strings.Trim(match[1], `"'`), line: l.number}, 2*column)
		text = strings.TrimSpace(text[len(match[0]):])
	} else {
		column = l.indent
	}
	if entry != nil {
		p.readValue(entry, text, column)
	}
}

func (p *yamlParser) attach(n *node, depth int) *node {
	for len(p.open) > 0 {
		// A field with a value has no children, however the next line is indented.
		if last := p.open[len(p.open)-1]; last.depth < depth && last.value == "" && !last.quoted {
			break
		}
		p.open = p.open[:len(p.open)-1]
	}
	parent := p.root
	if len(p.open) > 0 {
		parent = p.open[len(p.open)-1].node
		p.indented = p.indented || !n.isItem && !parent.isItem
	}
	p.open = append(p.open, openNode{n, depth})
	return parent.add(n)
}

// readValue reads the value that starts with text, and that may go on in the lines that are indented beyond column.
func (p *yamlParser) readValue(n *node, text string, column int) {
	if name := anchor.FindString(text); name != "" {
		text, p.anchorLine = text[len(name):], cmp.Or(p.anchorLine, n.line)
	}
	switch {
	case text == "":
	case len(text) < 80 && cutMark.MatchString(text):
		p.cut, n.value = true, text
	case blockScalar.MatchString(text):
		separator := map[byte]string{'|': "\n", '>': " "}[text[0]]
		n.value, n.quoted = strings.Join(p.continuation(column, func(line) bool { return true }), separator), true
	case text[0] == '"' || text[0] == '\'':
		p.readQuoted(n, text, column)
	case text[0] == '{' || text[0] == '[':
		flow := flowParser{reader: p.reader, text: text, lines: p.lines[p.next:], number: n.line}
		flow.readValue(n, len(p.open))
		p.next, p.cut = p.next+flow.used, p.cut || flow.cut
		p.indented = true
	default:
		n.value = remark.ReplaceAllString(text, "")
		if n.value != "" {
			more := p.continuation(column, func(l line) bool {
				return l.role == textLine && l.text[0] != '#' && (keyOf(l) == "" && !strings.HasPrefix(l.text, "- ") || n.key == "message")
			})
			n.value = strings.Join(append([]string{n.value}, more...), " ")
		}
	}
}

// continuation takes the lines that are indented beyond a column, for as long as they are accepted.
func (p *yamlParser) continuation(column int, accept func(line) bool) (texts []string) {
	for ; p.next < len(p.lines); p.next++ {
		l := p.lines[p.next]
		if l.role == blankLine {
			l = nextText(p.lines[p.next:])
		}
		if l.indent <= column || l.role == fenceLine || !accept(l) {
			break
		}
		texts = append(texts, p.lines[p.next].text)
	}
	return texts
}

func (p *yamlParser) readQuoted(n *node, text string, column int) {
	quote := text[0]
	parts := []string{text[1:]}
	end := closingQuote(parts[0], quote)
	for ; end < 0 && p.next < len(p.lines); p.next++ {
		l := p.lines[p.next]
		if l.role != blankLine && l.indent <= column && (l.role != textLine || keyOf(l) != "" && closingQuote(l.text, quote) != len(l.text)-1) {
			break
		}
		parts = append(parts, l.text)
		end = closingQuote(l.text, quote)
	}
	if last := len(parts) - 1; end >= 0 {
		parts[last] = parts[last][:end]
	} else {
		p.cut = true
	}
	n.value, n.quoted = unquote(strings.Join(parts, "\n "), quote), true
}

// closingQuote gives the index of the quote that ends a string, or -1.
func closingQuote(text string, quote byte) int {
	for i := 0; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return i
		}
	}
	return -1
}

// unquote decodes what stands between two quotes. It leaves a text with a bad escape as it is.
func unquote(inner string, quote byte) string {
	var value string
	if !strings.ContainsAny(inner, "\\\n'") || yaml.Unmarshal([]byte(string(quote)+inner+string(quote)), &value) != nil {
		return inner
	}
	return value
}

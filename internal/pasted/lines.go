package pasted

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"strings"
	"unicode"

	"github.com/csisim/csisim/internal/text"
)

type role int

const (
	textLine role = iota
	blankLine
	// cutLine stands for lines that were left out.
	cutLine
	// fenceLine is Markdown's, or a separator of YAML documents.
	fenceLine
	commandLine
	// logLine has the header of a log's entry.
	logLine
)

// line is a line without what a terminal or a web page has added to it.
type line struct {
	number, indent int
	// text has no space at either end.
	text string
	role role
}

func (l line) String() string { return strings.Repeat(" ", l.indent) + l.text }

// endsBlock reports whether no object can continue past the line.
func (l line) endsBlock() bool {
	return l.role == fenceLine || l.role == commandLine || l.role == logLine
}

const omission = `(?:\.{2,}|…+|(?:\. ){2,}\.|[-<\[({.*~ ]+(?:\.{2,}|…|[\w ]{0,20}(?:snip|snipped|cut|truncated|omitted|redacted|removed|skipped|trimmed|elided)\b[\w ]{0,20})[->\])}.*~ ]*|snip)`

var (
	colour    = regexp.MustCompile(`(?:\x1b|␛|\^\[)\[[0-9;?]*[A-Za-z]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)`)
	quoteMark = regexp.MustCompile(`^(?: {0,3}> ?)+`)
	htmlTag   = regexp.MustCompile(`(?i)</?(?:pre|code|details|summary|p|b|br ?/?)>`)
	htmlName  = regexp.MustCompile(`&(?:lt|gt|quot|nbsp|#3[49]);`)
	fence     = regexp.MustCompile("^(?:```+|~~~+) ?[a-zA-Z-]*$|^---(?: +#.*)?$")
	cutMark   = regexp.MustCompile(`(?i)^(?:(?:#|//|-) *)?` + omission + `,?$`)
	logHeader = regexp.MustCompile(`(?:^|[\s\]|])[IWEF]\d{4} \d\d:\d\d:\d\d\.\d+ +\d+ \S+\]|^time="\d{4}-|^\w{3} [ \d]\d \d\d:\d\d:\d\d \S+ \S+: `)
)

// decode gives UTF-8 text. Unlike in a manifest, a byte that is not text spoils only its own line.
func decode(data []byte) (string, error) {
	decoded, err := text.Decode(data)
	if unreadable, ok := errors.AsType[*text.Error](err); ok {
		return "", errors.New(unreadable.Cause)
	}
	content := strings.ToValidUTF8(string(decoded), "\ufffd")
	if strings.Count(content, "\n") > maxEntries {
		return "", fmt.Errorf("more lines than the limit of %d for a file; split it into several", maxEntries)
	}
	return strings.Map(plainCharacter, content), nil
}

// plainCharacter drops invisible characters, and turns each kind of space into the plain one.
func plainCharacter(c rune) rune {
	switch {
	case c == 0 || c == '\r' || c > unicode.MaxASCII && unicode.Is(unicode.Cf, c):
		return -1
	case c > unicode.MaxASCII && unicode.IsSpace(c):
		return ' '
	}
	return c
}

func splitLines(content string) (lines []line) {
	number := 0
	for raw := range strings.Lines(content) {
		number++
		raw = withoutMarkup(strings.TrimRight(raw, " \t\n"))
		if fence.MatchString(strings.TrimSpace(raw)) {
			lines = append(lines, line{number: number, role: fenceLine})
			continue
		}
		// A fence may share its line with the first or the last line of the code.
		if rest, opens := strings.CutPrefix(strings.TrimSpace(raw), "```"); opens {
			lines, raw = append(lines, line{number: number, role: fenceLine}), rest
		}
		raw, closes := strings.CutSuffix(raw, "```")
		lines = append(lines, newLine(number, raw))
		if closes {
			lines = append(lines, line{number: number, role: fenceLine})
		}
	}
	return lines
}

func withoutMarkup(raw string) string {
	if strings.Contains(raw, "[") || strings.Contains(raw, "\x1b") {
		raw = colour.ReplaceAllString(raw, "")
	}
	if strings.Contains(raw, "&") {
		raw = htmlName.ReplaceAllStringFunc(raw, func(name string) string { return strings.Map(plainCharacter, html.UnescapeString(name)) })
	}
	if strings.Contains(raw, ">") {
		raw = htmlTag.ReplaceAllString(quoteMark.ReplaceAllString(raw, ""), "")
	}
	return raw
}

func newLine(number int, raw string) line {
	const tabWidth = 8
	if strings.Contains(raw, "\t") {
		var expanded strings.Builder
		for part := range strings.SplitSeq(raw, "\t") {
			expanded.WriteString(part)
			expanded.WriteString(strings.Repeat(" ", tabWidth-expanded.Len()%tabWidth))
		}
		raw = expanded.String()
	}
	// Writers set the line that matters in bold, even in code, where Markdown leaves the stars.
	if strings.Count(raw, "**") == 2 && !strings.Contains(raw, "***") {
		raw = strings.ReplaceAll(raw, "**", "")
	}
	if strings.Count(raw, "`") <= 2 {
		raw = strings.Trim(raw, "`")
	}
	l := line{number: number, text: strings.TrimSpace(raw), indent: len(raw) - len(strings.TrimLeft(raw, " "))}
	switch {
	case l.text == "":
		l.role = blankLine
	case len(l.text) < 80 && cutMark.MatchString(l.text):
		l.role = cutLine
	case logHeader.MatchString(l.start()) && !isField(l):
		l.role = logLine
	case isCommand(l):
		l.role = commandLine
	}
	return l
}

// start is as much of a line as tells what it is. Regular expressions are slow on very long lines.
func (l line) start() string { return l.text[:min(len(l.text), 400)] }

// nextText gives the first of some lines that is neither empty nor a cut. It looks only a short way.
func nextText(lines []line) line {
	for _, l := range lines[:min(len(lines), 6)] {
		if l.role != blankLine && l.role != cutLine {
			return l
		}
	}
	return line{role: fenceLine}
}

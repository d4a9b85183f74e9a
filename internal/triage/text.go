package triage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/terminal"
)

var (
	escapes = regexp.MustCompile(`\\+["nt]|[\n\t]`)
	// emphasis is how people mark a part of a line in Markdown. More stars than two stand for something that was removed.
	emphasis = regexp.MustCompile(`(^|[^*])\*\*([^*]+)\*\*($|[^*])`)
	// requestID is how some drivers start each line.
	requestID = regexp.MustCompile(`^ID: \d+ (?:Req-ID: \S+ )?`)
)

// textOf gives an entry as one line: its message or its Event's reason, and then its error.
func textOf(entry *podlog.Entry) string {
	text, fields := entry.Message, entry.Fields
	detail := cmp.Or(fields["err"], fields["error"])
	switch text {
	case "Event occurred":
		text, detail = fields["reason"], fields["message"]
	case "Volume deletion postponed":
		detail = fields["reason"]
	case "Still connecting":
		detail = fields["address"]
	}
	if detail != "" {
		text += ": " + detail
	}
	text = text[:min(len(text), maxText)]
	if strings.HasPrefix(text, "ID: ") {
		text = requestID.ReplaceAllString(text, "")
	}
	// Editors put typographic quotes in pasted text.
	text = strings.ReplaceAll(strings.ReplaceAll(text, "“", `"`), "”", `"`)
	if strings.Contains(text, "**") {
		text = emphasis.ReplaceAllString(text, "$1$2$3")
	}
	if !strings.ContainsAny(text, "\\\n\t") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(escape string) string {
		if strings.HasSuffix(escape, `"`) {
			return `"`
		}
		return " "
	})
}

// gistOf is the start of an error without its numbers and ids, which differ between attempts.
func gistOf(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' })
	words = slices.DeleteFunc(words, func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) })
	return strings.Join(words[:min(len(words), 16)], " ")
}

// printable makes a log's text safe for one line of a terminal. It keeps the end of a long text, where errors have
// their cause.
func printable(text string, longest int) string {
	runes := []rune(terminal.Blank(text))
	if len(runes) > longest {
		return string(runes[:longest/2]) + " [...] " + string(runes[len(runes)-longest/2:])
	}
	return string(runes)
}

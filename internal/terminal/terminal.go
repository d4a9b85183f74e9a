// Package terminal makes text from manifests, drivers and logs safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape replaces control characters and other characters that a terminal could act on by their Go escape
// sequences. It leaves the characters in keep as they are.
func Escape(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// OneLine is Escape for text that must fit in one line. It first turns each run of white space into one space.
func OneLine(text string) string {
	return Escape(strings.Join(strings.Fields(text), " "), "")
}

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

// Blank turns each character that cannot be printed into a space, and each run of bytes that are not UTF-8 into "?". Unlike
// Escape, it never makes a text longer.
func Blank(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "?"))
}

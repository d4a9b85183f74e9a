// Package terminal makes others' text safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape spells out the characters that could steer a terminal, except those in keep.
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

// Package describe prints objects as kubectl get and kubectl describe do.
package describe

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out the characters that could steer a terminal. It keeps line breaks and tabs.
func Printable(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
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

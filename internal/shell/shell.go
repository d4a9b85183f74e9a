// Package shell spells the words of a command that a user is to paste.
package shell

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote makes a text one word of a shell, on one line and without characters that would drive a terminal.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	quoted := "$'"
	for _, b := range []byte(word) {
		if plainWord.Match([]byte{b}) {
			quoted += string(rune(b))
		} else {
			quoted += fmt.Sprintf(`\x%02x`, b)
		}
	}
	return quoted + "'"
}

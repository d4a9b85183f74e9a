package syntax

import (
	"fmt"
	"strings"
	"unicode"
)

const (
	blanks            = " \t"
	typographicQuotes = "“”„‘’‚«»"
)

var (
	escapes = map[rune]rune{'"': '"', '\\': '\\', 'n': '\n', 't': '\t'}
	escaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\t", `\t`)
)

// split breaks a command into words as a shell does, but expands nothing.
func split(line string) ([]string, error) {
	var (
		words  []string
		word   strings.Builder
		inWord bool // also true for "", which is a word
		quote  rune
	)
	text := []rune(line + " ")
	for i := 0; i < len(text); i++ {
		switch r := text[i]; {
		case quote != 0 && r == quote:
			quote = 0
		case quote == '"' && r == '\\' && escapes[text[i+1]] != 0:
			i++
			word.WriteRune(escapes[text[i]])
		case quote != 0:
			word.WriteRune(r)
		case strings.ContainsRune(blanks, r):
			if inWord {
				words = append(words, word.String())
			}
			word.Reset()
			inWord = false
		case r == '#' && !inWord:
			return words, nil
		case r == '"' || r == '\'':
			quote, inWord = r, true
		default:
			if err := checkUnquoted(r); err != nil {
				return nil, err
			}
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the quote %c is not closed; add another on this line", quote)
	}
	return words, nil
}

// checkUnquoted rejects characters that look like quotes or spaces but are not, and invisible ones. They come with
// text that is pasted from a web page or a chat.
func checkUnquoted(r rune) error {
	switch {
	case strings.ContainsRune(typographicQuotes, r):
		return fmt.Errorf(`typographic quote %c; retype it as " or '`, r)
	case r == '\u00a0' || r == '\u202f':
		return fmt.Errorf("non-breaking space (%U); retype it as a plain space", r)
	case !unicode.IsPrint(r):
		return fmt.Errorf("invisible character (%U); delete it, or retype it as a plain space", r)
	}
	return nil
}

// Quote writes word so that a script reads it back as that one word. It adds
// quotes only where they are needed.
func Quote(word string) string {
	special := func(r rune) bool { return strings.ContainsRune(blanks+`"'`, r) || checkUnquoted(r) != nil }
	if word != "" && word[0] != '#' && !strings.ContainsFunc(word, special) {
		return word
	}
	return quoted(word)
}

func quoted(word string) string {
	// Within single quotes, a regular expression or JSON needs no extra backslashes.
	if strings.ContainsAny(word, `"\`) && !strings.ContainsAny(word, "'\n\t") {
		return "'" + word + "'"
	}
	return `"` + escaper.Replace(word) + `"`
}

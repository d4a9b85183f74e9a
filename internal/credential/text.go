package credential

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// scope says where a match of a pattern is treated as its credential. The likelier the pattern is to occur by chance,
// the narrower its scope.
type scope int

const (
	// afterKey is for "1" or "true", which are credentials only in "pin=1".
	afterKey scope = iota
	// inAnswers is for "root", which also counts as a whole word in the text of a process that was given it.
	inAnswers
	// asWord is for "Zq7x9" and "letmein", wherever they are a whole word.
	asWord
	anywhere
)

// author says who wrote a text.
type author int

const (
	// byKubernetes is the text of the sidecars and of csisim, which never quote a Secret on purpose.
	byKubernetes author = iota
	// byRecipient is the text of a driver or a user's controller, or an answer to a write of credentials.
	byRecipient
)

// pattern is one form in which a credential may be written, such as quoted or in base64.
type pattern struct {
	text  string
	scope scope
	// keys are those that the credential has had, in lower case.
	keys map[string]bool
	// inBase64 marks a pattern that is the middle of a longer base64 text. All of that text is stripped.
	inBase64 bool
	// namesSeen counts the names that have been searched for the text, and isName says whether one had it.
	namesSeen int
	isName    bool
}

var (
	wordOrNumber = regexp.MustCompile(`^([A-Za-z][a-z]{0,10}|[A-Z]{1,11}|[\d.]{1,11})$`)
	// commonWords occur all the time in Kubernetes' own messages.
	commonWords = strings.Fields(`true false null none default secret secrets password token stripped user name
		volume volumes storage node nodes claim bound pending running delete deleted retain mount snapshot class
		error failed found driver provisioner attacher resizer kubelet kubernetes controller`)
)

func scopeOf(value string) scope {
	ordinary := wordOrNumber.MatchString(value)
	switch length := len(value); {
	case length < 4 || slices.Contains(commonWords, strings.ToLower(value)):
		return afterKey
	case length < 6 && ordinary:
		return inAnswers
	case length < 8 || ordinary:
		return asWord
	}
	return anywhere
}

func (s *Set) learnPatterns(at slot, value string) {
	text := strings.TrimSpace(value)
	if text == "" {
		return
	}
	// A file or a URL may have a password inside, which a driver may repeat by itself.
	editPairs(text, inOptions, func(key, inner string) string {
		s.addQuotedPatterns(inner, scopeOf(inner), key)
		return inner
	})
	// Most variables are settings such as paths and zones, which other text has for its own reasons.
	if at.place == inEnv && !IsKey(at.key) {
		scope := afterKey
		if scopeOf(text) >= asWord && text[0] != '/' {
			scope = inAnswers
		}
		s.addQuotedPatterns(text, scope, at.key, "value")
		return
	}
	s.addQuotedPatterns(text, scopeOf(text), at.key)
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	s.addPattern(encoded, max(scopeOf(encoded), asWord))
	if scopeOf(text) < asWord {
		return
	}
	// Inside a longer text, as in HTTP's basic authentication, a value has one of three encodings.
	for offset := range 3 {
		whole := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), text...))
		if middle := whole[(8*offset+5)/6 : 8*(offset+len(text))/6]; len(middle) >= 6 {
			s.addPattern(middle, anywhere).inBase64 = true
		}
	}
}

// addQuotedPatterns adds a text as it is, and as logs quote it, which may be as JSON inside quotes.
func (s *Set) addQuotedPatterns(text string, scope scope, keys ...string) {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	inJSON, _ := json.Marshal(text) // A string always encodes.
	for _, form := range []string{text, unquote(string(inJSON)), unquote(strconv.Quote(text)), url.QueryEscape(text)} {
		s.addPattern(form, scope, keys...)
		s.addPattern(unquote(strconv.Quote(form)), scope, keys...)
	}
}

func (s *Set) addPattern(text string, scope scope, keys ...string) *pattern {
	if s.patterns == nil {
		s.patterns, s.patternsByFirstByte = map[string]*pattern{}, map[byte][]*pattern{}
	}
	known := s.patterns[text]
	if known == nil {
		known = &pattern{text: text, keys: map[string]bool{}}
		s.patterns[text], s.patternsByFirstByte[text[0]] = known, append(s.patternsByFirstByte[text[0]], known)
	}
	known.scope = max(known.scope, scope)
	for _, key := range keys {
		known.keys[strings.ToLower(key)] = true
	}
	return known
}

// Known gives a text without the credentials that the Set has met.
func (s *Set) Known(text string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.withoutKnown(text, byKubernetes)
}

// Text is Known, but also strips whatever the text itself marks as a credential, as in password=VALUE.
func (s *Set) Text(text string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text(text, byKubernetes)
}

// Answer is Text for a message from a process that was given the credentials, such as a driver's error. There, even a
// short word is treated as the credential that it equals.
func (s *Set) Answer(text string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text(text, byRecipient)
}

// Logged is Text for a real sidecar's log, whose credentials are known only from its own lines. It remembers them.
func (s *Set) Logged(text string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	// This bounds the cost of a long log that has a new token in each line.
	const maxPatterns = 1000
	text = editPairs(text, inProse, func(key, value string) string {
		if len(s.patterns) < maxPatterns && !strings.Contains(value, Stripped) && !strings.EqualFold(key, "secret") {
			s.learnPatterns(slot{inOtherFields, key}, value)
		}
		return Stripped
	})
	return s.withoutKnown(text, byKubernetes)
}

func (s *Set) text(text string, by author) string {
	return editPairs(s.withoutKnown(text, by), inProse, func(key, value string) string {
		if _, isPlaceholder := parsePlaceholder(value); isPlaceholder || s.namesSecret(key, value) {
			return value
		}
		return Stripped
	})
}

// namesSecret recognises secret="namespace/name", as controllers log it.
func (s *Set) namesSecret(key, value string) bool {
	return strings.EqualFold(key, "secret") && s.isName[path.Base(value)]
}

type span struct{ start, end int }

func (s *Set) withoutKnown(text string, by author) string {
	if len(s.patternsByFirstByte) == 0 {
		return text
	}
	var found []span
	for at := range len(text) {
		for _, known := range s.patternsByFirstByte[text[at]] {
			place := span{at, at + len(known.text)}
			if !strings.HasPrefix(text[at:], known.text) || !s.isCredentialAt(known, text, place, by) {
				continue
			}
			if known.inBase64 {
				place = wholeBase64(text, place)
			}
			found = append(found, place)
		}
	}
	if found == nil {
		return text
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var stripped strings.Builder
	copied := 0
	for _, place := range found {
		if place.start >= copied {
			stripped.WriteString(text[copied:place.start] + Stripped)
		}
		copied = max(copied, place.end)
	}
	return stripped.String() + text[copied:]
}

// isCredentialAt reports whether a match of a pattern in a text is the credential, and not a coincidence.
func (s *Set) isCredentialAt(known *pattern, text string, at span, by author) bool {
	isWord := (at.start == 0 || !isAlphanumeric(text[at.start-1])) && (at.end == len(text) || !isAlphanumeric(text[at.end]))
	if !isWord && known.scope < anywhere {
		return false
	}
	if (known.scope >= asWord || known.scope == inAnswers && by == byRecipient) && !s.partOfName(known) {
		return true
	}
	before := strings.TrimRight(text[:at.start], ` "'\`)
	assigned := strings.HasSuffix(before, "=") || strings.HasSuffix(before, ":")
	key, _ := keyEnding(strings.TrimRight(before, `=: "'\`))
	if by == byRecipient && known.keys[strings.ToLower(key)] {
		return assigned || isKeyInText(key) && !s.partOfName(known)
	}
	return assigned && isKeyInText(key) && !isBoolOrEmpty(known.text) && !s.namesSecret(key, known.text)
}

func (s *Set) partOfName(known *pattern) bool {
	if known.scope < asWord {
		return s.isName[known.text]
	}
	for ; !known.isName && known.namesSeen < len(s.names); known.namesSeen++ {
		known.isName = strings.Contains(s.names[known.namesSeen], known.text)
	}
	return known.isName
}

func wholeBase64(text string, at span) span {
	inAlphabet := func(b byte) bool { return isAlphanumeric(b) || b == '+' || b == '/' }
	for at.start > 0 && inAlphabet(text[at.start-1]) {
		at.start--
	}
	for at.end < len(text) && (inAlphabet(text[at.end]) || text[at.end] == '=') {
		at.end++
	}
	return at
}

package credential

import (
	"slices"
	"strings"
	"unicode"
)

var (
	// A key that ends with one of these names a credential, however it is split into words.
	endings = []string{
		"password", "passwd", "passphrase", "requirepass", "masterauth", "secret", "token", "tokens", "credential",
		"credentials", "connectionstring",
		"apikey", "accesskey", "secretkey", "privatekey", "accountkey", "encryptionkey", "authkey", "adminkey",
		"userkey", "sharedkey",
	}
	// These count only as a whole last word, so that "bypass" does not.
	finalWords = []string{"pass", "pwd", "pw", "pin", "psk", "sas", "sig", "auth", "authorization", "creds", "keyring"}
	// These say how a value is written, and the word before them says what it is.
	encodings = []string{"value", "data", "base", "b", "hex", "json"}
	// These say that a value only points to a credential, or is a setting about one.
	pointers = []string{"name", "namespace", "ref", "file", "path", "id", "type", "length", "policy", "mode"}
	// These are the kinds of key that are no secret.
	publicKeys = []string{"topology", "label", "tag", "kms", "public", "selector", "annotation", "zone", "node"}
)

// IsKey reports whether the key of a parameter, a mount option or a volume attribute is password-like.
func IsKey(key string) bool {
	words := wordsOf(key)
	if last := len(words) - 1; last >= 0 && words[last] == "key" {
		return last == 0 || !slices.Contains(publicKeys, words[last-1])
	}
	return isKeyInText(key)
}

// isKeyInText is stricter than IsKey, since in a log a "key" is nearly always that of a map or a queue.
func isKeyInText(key string) bool {
	words := wordsOf(key)
	for len(words) > 0 && slices.Contains(encodings, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 {
		return false
	}
	joined, last := strings.Join(words, ""), words[len(words)-1]
	if slices.Contains(finalWords, last) || slices.ContainsFunc(endings,
		func(end string) bool { return strings.HasSuffix(joined, end) }) {
		return true
	}
	return strings.Contains(joined, "passw") &&
		!slices.ContainsFunc(pointers, func(end string) bool { return strings.HasSuffix(joined, end) })
}

// wordsOf splits a key at each capital that follows a small letter, and at all that is no letter.
func wordsOf(key string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range key {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// isBoolOrEmpty distinguishes a setting such as storeAccountKey: "false" from a credential.
func isBoolOrEmpty(value string) bool {
	return value == "" || strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

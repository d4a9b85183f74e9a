package podlog

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// read fills Message and Fields from klog's text. It reports false if the text stops inside a quoted or bracketed value.
func (e *Entry) read(text string) (whole bool) {
	text = strings.TrimRight(text, " \r\n")
	e.Message, e.Fields = text, nil
	if !strings.HasPrefix(text, `"`) {
		return true
	}
	message, rest, whole := quoted(text)
	for whole && rest != "" {
		key, value, found := strings.Cut(rest, "=")
		if !found || len(key) < 2 || key[0] != ' ' || strings.ContainsAny(key, "\":\n") {
			if e.Fields == nil {
				// An unstructured message may start with a quoted name.
				return true
			}
			// The text after the fields is a remark that somebody added, or a truncated key.
			break
		}
		rest, whole = e.readValue(key[1:], value)
	}
	if message != "" {
		e.Message = strings.TrimRight(message, " \n")
	}
	return whole
}

var nextKey = regexp.MustCompile(` [A-Za-z][\w./-]*=`)

func (e *Entry) readValue(key, text string) (rest string, whole bool) {
	switch {
	case strings.HasPrefix(text, `"`):
		value, rest, whole := quoted(text)
		// Klog's multi-line form ends in a newline whether or not the value did. Drop it here too, so that both forms
		// give the same value.
		e.set(key, strings.TrimSuffix(value, "\n"))
		return rest, whole
	case text == "<" || strings.HasPrefix(text, "<\n"):
		value, rest, whole := strings.Cut(text[1:], "\n >")
		e.set(key, strings.TrimPrefix(strings.ReplaceAll(value, "\n\t", "\n"), "\n"))
		return rest, whole
	case strings.HasPrefix(text, "{") || strings.HasPrefix(text, "["):
		end := bracketEnd(text)
		if end < 0 {
			e.set(key, text)
			return "", false
		}
		if end == len(text) || text[end] == ' ' {
			e.setBare(key, text[:end])
			return text[end:], true
		}
	}
	// Older klog prints values with %+v, so a bare one may hold spaces.
	end := len(text)
	if at := nextKey.FindStringIndex(text); at != nil {
		end = at[0]
	}
	e.setBare(key, text[:end])
	return text[end:], true
}

// setBare records a value that was not logged as a string.
func (e *Entry) setBare(key, value string) {
	if key == "err" && (value == "null" || value == "<nil>") {
		return
	}
	if strings.HasPrefix(value, `{"name`) {
		var ref map[string]string
		if json.Unmarshal([]byte(value), &ref) == nil && ref["name"] != "" {
			if len(ref) == 1 {
				value = ref["name"]
			} else if namespace, ok := ref["namespace"]; ok && len(ref) == 2 {
				value = strings.TrimPrefix(namespace+"/"+ref["name"], "/")
			}
		}
	}
	e.set(key, value)
}

// quoted takes a Go string literal off the start of text.
func quoted(text string) (value, rest string, whole bool) {
	end := quoteEnd(text)
	if end < 0 {
		return text[1:], "", false
	}
	value, err := strconv.Unquote(text[:end])
	if err != nil {
		value = text[1 : end-1]
	}
	return value, text[end:], true
}

// quoteEnd is the length of the quoted string that text starts with, or -1 if it has no end.
func quoteEnd(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return -1
}

// bracketEnd is the length of the object or list that text starts with, or -1 if it has no end.
func bracketEnd(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			n := quoteEnd(text[i:])
			if n < 0 {
				return -1
			}
			i += n - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

package podlog

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
)

// jsonEntry is an entry in component-base's JSON format.
type jsonEntry struct {
	Entry
	at time.Time
	// hasVerbosity says that it has a "v" key, which errors lack.
	hasVerbosity bool
}

// readJSON parses a JSON entry. It reports false if the object is truncated.
func readJSON(text string) (r jsonEntry, whole bool) {
	whole = visitMembers(text, func(key, raw string) {
		switch {
		case key == "ts":
			r.at = parseTime(jsonString(raw))
		case key == "caller":
			caller := jsonString(raw)
			r.Source = caller[strings.LastIndexByte(caller, '/')+1:]
		case key == "msg":
			r.Message = strings.TrimRight(jsonString(raw), " \r\n")
		case key == "v":
			r.hasVerbosity = true
		case strings.HasPrefix(raw, `"`):
			r.set(key, strings.TrimSuffix(jsonString(raw), "\n"))
		default:
			r.setBare(key, raw)
		}
	})
	return r, whole
}

// parseTime reads RFC 3339, or a Unix time in seconds or a smaller unit. It returns the zero time for anything else.
func parseTime(text string) time.Time {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n < 1e20 {
		// As seconds, 1e11 would be in the year 5138.
		micros := n * 1e6
		for ; n >= 1e11; n /= 1000 {
			micros /= 1000
		}
		return time.UnixMicro(int64(math.Round(micros))).UTC()
	}
	at, _ := time.Parse(time.RFC3339Nano, text)
	return at.UTC()
}

// visitMembers visits the members of a JSON object, and reports whether it reached the end. Unlike encoding/json, it
// can read the start of an object that was cut at maxLine.
func visitMembers(text string, visit func(key, raw string)) (whole bool) {
	text = text[1:]
	for {
		text = strings.TrimLeft(text, ", ")
		if !strings.HasPrefix(text, `"`) {
			return strings.HasPrefix(text, "}")
		}
		end := quoteEnd(text)
		if end < 0 {
			return false
		}
		key := jsonString(text[:end])
		text = strings.TrimLeft(text[end:], ": ")
		if text == "" {
			return false
		}
		switch text[0] {
		case '"':
			end = quoteEnd(text)
		case '{', '[':
			end = bracketEnd(text)
		default:
			end = strings.IndexAny(text, ",} ")
		}
		if end < 0 {
			visit(key, text)
			return false
		}
		visit(key, text[:end])
		text = text[end:]
	}
}

// jsonString unquotes a string, and leaves other values as they are.
func jsonString(raw string) string {
	if !strings.HasPrefix(raw, `"`) {
		return raw
	}
	// Go's escapes cover nearly all of JSON's, and are faster to undo.
	if s, err := strconv.Unquote(raw); err == nil {
		return s
	}
	var s string
	if json.Unmarshal([]byte(raw), &s) != nil {
		return raw[1:]
	}
	return s
}

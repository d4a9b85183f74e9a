package podlog

import "strings"

// rewording turns an older version's unstructured message into the structured one for the same event.
type rewording struct {
	// literals are the fixed texts before, between and after the values. keys names the values.
	literals, keys []string
	message        string
}

// reword compiles a pattern. In it, ‹key› is a value without spaces, ‹key…› is any text and ‹› is a value to ignore.
func reword(pattern, message string) rewording {
	r := rewording{message: message}
	for {
		literal, rest, found := strings.Cut(pattern, "‹")
		r.literals = append(r.literals, literal)
		if !found {
			return r
		}
		key, rest, _ := strings.Cut(rest, "›")
		r.keys, pattern = append(r.keys, key), rest
	}
}

// match appends the values that it finds in text. The caller has checked that text starts with the first literal.
func (r *rewording) match(text string, values []string) ([]string, bool) {
	text = text[len(r.literals[0]):]
	for i, key := range r.keys {
		var value string
		var found bool
		if i == len(r.keys)-1 {
			value, found = strings.CutSuffix(text, r.literals[i+1])
			text = ""
		} else {
			value, text, found = strings.Cut(text, r.literals[i+1])
		}
		if !found || !strings.HasSuffix(key, "…") && strings.Contains(value, " ") {
			return nil, false
		}
		values = append(values, value)
	}
	return values, text == ""
}

const (
	eventOccurred  = "Event occurred"
	unhandledError = "Unhandled Error"
)

// modernise applies the first rewording that matches an unstructured entry.
func modernise(e *Entry) {
	if e.Fields != nil {
		return
	}
	var room [8]string
	for i := range rewordings {
		r := &rewordings[i]
		if !strings.HasPrefix(e.Message, r.literals[0]) {
			continue
		}
		values, ok := r.match(e.Message, room[:0])
		if !ok {
			continue
		}
		for i, key := range r.keys {
			key = strings.TrimSuffix(key, "…")
			if key != "" {
				e.set(key, values[i])
			}
		}
		switch r.message {
		case eventOccurred:
			e.set("object", strings.TrimPrefix(e.Fields["namespace"]+"/"+e.Fields["object"], "/"))
			delete(e.Fields, "namespace")
		case unhandledError:
			e.set("err", e.Message)
			e.set("logger", "UnhandledError")
		}
		e.Message = r.message
		return
	}
}

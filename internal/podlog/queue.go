package podlog

import "strings"

// held is an entry that later lines may add to.
type held struct {
	Entry
	size int
	// origin tells containers apart. An entry's further lines repeat its prefixed origin and its lead.
	origin, prefixed, lead string
	// open is the text so far, while a key=< value goes on.
	open []byte
	// awaits is the start of the other half of an older version's GRPC entry.
	awaits string
}

// queue keeps entries in order while an earlier one is unfinished.
type queue struct {
	entries    []held
	size, open int
}

// An unfinished entry waits for this many entries or bytes at most.
const (
	maxHeld      = 256
	maxHeldBytes = 8 * maxLine
)

// The halves of a call and of a reply, as csi-lib-utils logged them before it had structured logging.
const (
	oldCall     = "GRPC call: "
	oldRequest  = "GRPC request: "
	oldResponse = "GRPC response: "
	oldError    = "GRPC error: "
)

func (q *queue) add(h held) {
	for i := 0; q.open > 0 && i < len(q.entries); i++ {
		if e := &q.entries[i]; e.open != nil && e.origin == h.origin {
			q.close(e)
		}
	}
	switch {
	case h.open != nil:
		q.open++
	case strings.HasPrefix(h.Message, oldCall):
		h.awaits = oldRequest
	case strings.HasPrefix(h.Message, oldResponse):
		h.awaits = oldError
	case strings.HasPrefix(h.Message, oldRequest) && q.pair(h, oldRequest), strings.HasPrefix(h.Message, oldError) && q.pair(h, oldError):
		return
	}
	q.entries = append(q.entries, h)
	q.size += h.size
}

// pair joins a second half to its first. A half that finds no other stays as it was logged.
func (q *queue) pair(second held, kind string) bool {
	value := second.Message[len(kind):]
	file, _, _ := strings.Cut(second.Source, ":")
	var first *held
	for i := range q.entries {
		e := &q.entries[i]
		if e.awaits == kind && e.origin == second.origin && strings.HasPrefix(e.Source, file) &&
			(first == nil || !fits(first.Message, value) && fits(e.Message, value)) {
			first = e
		}
	}
	if first == nil {
		return false
	}
	if kind == oldRequest {
		first.set("method", first.Message[len(oldCall):])
		first.set("request", value)
		first.Message = "GRPC call"
	} else {
		first.set("response", first.Message[len(oldResponse):])
		first.setBare("err", value)
		first.Message = "GRPC response"
	}
	first.awaits = ""
	first.size += second.size
	q.size += second.size
	return true
}

// fits tells whether two halves can belong together. Workers log at once, and the halves carry no mark of their call.
func fits(first, second string) bool {
	if strings.HasPrefix(first, oldResponse) {
		return second == "<nil>" || first == oldResponse+"{}"
	}
	return strings.HasSuffix(first, "/CreateVolume") == strings.Contains(second, `"volume_capabilities"`) &&
		strings.HasSuffix(first, "/ControllerPublishVolume") == strings.Contains(second, `"volume_capability"`)
}

// extend reports whether the line belongs to an open value.
func (q *queue) extend(l line) bool {
	for i := 0; q.open > 0 && i < len(q.entries); i++ {
		e := &q.entries[i]
		if e.open == nil || e.prefixed != l.origin || !strings.HasPrefix(l.text, e.lead) {
			continue
		}
		// Stern's timestamp follows its names.
		rest := line{text: l.text[len(e.lead):]}
		rest.cutPrefix()
		closes := strings.HasPrefix(rest.text, " >")
		if !closes && !strings.HasPrefix(rest.text, "\t") {
			continue
		}
		if n := len(e.open) + len(rest.text); n < maxLine || closes && n < maxLine+maxLine/16 {
			e.open = append(append(e.open, '\n'), rest.text...)
			e.size += len(rest.text) + 1
			q.size += len(rest.text) + 1
		}
		if closes && !strings.HasSuffix(strings.TrimRight(rest.text, " \t"), "=<") {
			q.close(e)
		}
		return true
	}
	return false
}

func (q *queue) close(e *held) {
	e.read(string(e.open))
	e.open = nil
	q.open--
}

// release yields the entries that are finished, or at the end all but those cut off inside a value. It reports whether to go on.
func (q *queue) release(yield func(Entry, error) bool, end bool) bool {
	for len(q.entries) > 0 {
		e := &q.entries[0]
		if (e.open != nil || e.awaits != "") && !end && len(q.entries) < maxHeld && q.size < maxHeldBytes {
			break
		}
		if e.open != nil && !end {
			q.close(e)
		}
		if e.open == nil && !yield(e.Entry, nil) {
			return false
		}
		q.size -= e.size
		*e = held{}
		if len(q.entries) == 1 {
			q.entries = q.entries[:0]
		} else {
			q.entries = q.entries[1:]
		}
	}
	return true
}

package podlog

import (
	"io"
	"iter"
	"strings"
)

// Scan streams the entries of a log in the order in which they start, and skips what is no entry. An error, from the reader
// or a damaged archive, comes last.
func Scan(in io.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s := scanner{partials: map[string]*partial{}}
		var failure error
		for l, err := range readLines(in) {
			failure = err
			if err != nil {
				break
			}
			s.take(l)
			if !s.queue.release(yield, false) {
				return
			}
		}
		if s.queue.release(yield, true) && failure != nil {
			yield(Entry{}, failure)
		}
	}
}

type scanner struct {
	// banner is the origin that the last banner named.
	banner   string
	calendar calendar
	// leveled tells whether any JSON entry had a "v". From then on, one without is an error even if it has no "err".
	leveled  bool
	partials map[string]*partial
	queue    queue
}

// partial is the start of a line that a container runtime split.
type partial struct {
	line
	joined []byte
}

const maxPartials = 16

// take joins partial lines. One whose end never comes is dropped.
func (s *scanner) take(l line) {
	l.unwrap()
	if !l.partial && len(s.partials) == 0 {
		s.read(l)
		return
	}
	key := l.origin + " " + l.pipe
	p := s.partials[key]
	if p == nil {
		if !l.partial || len(s.partials) == maxPartials {
			s.read(l)
			return
		}
		p = &partial{line: l}
		s.partials[key] = p
	}
	room := maxLine - len(p.joined)
	p.joined = append(p.joined, l.text[:min(room, len(l.text))]...)
	p.capped = p.capped || l.capped || len(l.text) > room
	if !l.partial {
		delete(s.partials, key)
		p.text, p.unended = string(p.joined), l.unended
		s.read(p.line)
	}
}

func (s *scanner) read(l line) {
	if s.queue.extend(l) {
		return
	}
	prefixed := l.origin
	lead, found := l.cutLead()
	if !found && strings.Contains(l.text, "==== ") {
		if m := banner.FindStringSubmatch(l.text); m != nil {
			s.banner = ""
			if strings.EqualFold(m[1], "start") {
				s.banner = m[2]
			}
		}
	}
	h := held{prefixed: prefixed, lead: lead}
	switch {
	case found && l.text[0] == '{':
		found = s.readRecord(l, &h)
	case found:
		found = s.readKlog(&l, &h)
	case l.stamp != "" && strings.HasPrefix(l.text, `"`):
		// Klog ran with --skip_headers.
		at := instant(l.stamp)
		found = !at.IsZero() && h.readText(l) && h.Message != l.text
		if found {
			h.Time = s.calendar.place(at)
		}
	}
	if !found {
		return
	}
	h.origin = l.origin
	if h.origin == "" {
		h.origin = s.banner
	}
	h.Line, h.Container, h.size = l.number, h.origin[strings.LastIndexByte(h.origin, '/')+1:], len(l.text)
	s.queue.add(h)
}

func (s *scanner) readKlog(l *line, h *held) bool {
	head, text, _ := cutHeader(l.text)
	// The e2e framework may quote a pod's line in an entry of its own.
	inner := line{text: text}
	inner.cutPrefix()
	if quotedHead, quotedText, ok := cutHeader(inner.text); ok {
		head, text = quotedHead, quotedText
		if inner.origin != "" {
			l.origin = inner.origin
		}
	}
	l.text = text
	if !h.readText(*l) {
		return false
	}
	h.Time, h.Error, h.Source = s.calendar.place(head.at), head.severity == 'E' || head.severity == 'F', head.source
	return true
}

func (s *scanner) readRecord(l line, h *held) bool {
	r, whole := readJSON(l.text)
	if r.at.IsZero() {
		r.at = instant(l.stamp)
	}
	if !whole && !l.capped || r.Message == "" && r.Source == "" || r.at.IsZero() {
		return false
	}
	_, failed := r.Fields["err"]
	s.leveled = s.leveled || r.leveled
	h.Entry = r.Entry
	h.Time, h.Error = s.calendar.place(r.at), !r.leveled && (failed || s.leveled)
	modernise(&h.Entry)
	return true
}

// readText reports false for an entry that is plainly incomplete.
func (h *held) readText(l line) bool {
	l.text = strings.TrimRight(l.text, " \t")
	if strings.HasPrefix(l.text, `"`) && strings.HasSuffix(l.text, "=<") {
		h.open = []byte(l.text)
		return true
	}
	whole := h.read(l.text)
	modernise(&h.Entry)
	return l.capped || whole && (!l.unended || !stopsShort(l.text, h.Entry))
}

// stopsShort recognises a last line that was cut off between its quoted values. One that merely lacks its newline is whole.
func stopsShort(text string, e Entry) bool {
	last := text[strings.LastIndexAny(text, " =")+1:]
	switch {
	case strings.HasPrefix(e.Message, `"`):
		return true
	case strings.HasPrefix(text, `"`) && strings.HasSuffix(text, `" `+last) && !strings.HasSuffix(last, `"`):
		return true
	case e.Message == "GRPC call":
		return e.Fields["request"] == ""
	case e.Message == "GRPC response" && !strings.Contains(text, " err="):
		return true
	case strings.HasPrefix(text, "GRPC re"):
		return !strings.HasSuffix(text, "}") || strings.Count(text, "{") != strings.Count(text, "}")
	}
	return last != "null" && strings.HasPrefix("null", last) || last != "<nil>" && strings.HasPrefix("<nil>", last)
}

package podlog

import (
	"io"
	"iter"
	"strings"
)

// Scan streams the entries of a log in the order in which they start, and skips all other lines. An error from the
// reader or from a damaged archive is the last item.
func Scan(in io.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		s := scanner{partials: map[string]*partial{}}
		var failure error
		for l, err := range readLines(in) {
			failure = err
			if err != nil {
				break
			}
			s.addLine(l)
			more := s.queue.release(yield, false)
			if !more {
				return
			}
		}
		more := s.queue.release(yield, true)
		if more && failure != nil {
			yield(Entry{}, failure)
		}
	}
}

type scanner struct {
	// banner is the container that the last "==== START logs" line named.
	banner   string
	calendar calendar
	// sawVerbosity says that some JSON entry had a "v" key. Only errors lack that key, so from then on an entry
	// without it is an error even if it has no "err".
	sawVerbosity bool
	partials     map[string]*partial
	queue        queue
}

// partial is the start of a line that a container runtime split.
type partial struct {
	line
	joined []byte
}

const maxPartials = 16

// addLine joins partial lines, and parses whole ones. A partial line whose end never comes is dropped.
func (s *scanner) addLine(l line) {
	l.unwrap()
	if !l.partial && len(s.partials) == 0 {
		s.parseLine(l)
		return
	}
	key := l.origin + " " + l.stream
	p := s.partials[key]
	if p == nil {
		if !l.partial || len(s.partials) == maxPartials {
			s.parseLine(l)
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
		s.parseLine(p.line)
	}
}

func (s *scanner) parseLine(l line) {
	continued := s.queue.extend(l)
	if continued {
		return
	}
	prefixOrigin := l.origin
	lead, found := l.cutLead()
	if !found && strings.Contains(l.text, "==== ") {
		if m := banner.FindStringSubmatch(l.text); m != nil {
			s.banner = ""
			if strings.EqualFold(m[1], "start") {
				s.banner = m[2]
			}
		}
	}
	h := pendingEntry{prefixOrigin: prefixOrigin, lead: lead}
	switch {
	case found && l.text[0] == '{':
		found = s.readJSONEntry(l, &h)
	case found:
		found = s.readKlog(&l, &h)
	case l.stamp != "" && strings.HasPrefix(l.text, `"`):
		// Klog ran with --skip_headers.
		at := parseTime(l.stamp)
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

func (s *scanner) readKlog(l *line, h *pendingEntry) bool {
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
	complete := h.readText(*l)
	if !complete {
		return false
	}
	h.Time, h.Error, h.Source = s.calendar.place(head.at), head.severity == 'E' || head.severity == 'F', head.source
	return true
}

func (s *scanner) readJSONEntry(l line, h *pendingEntry) bool {
	r, whole := readJSON(l.text)
	if r.at.IsZero() {
		r.at = parseTime(l.stamp)
	}
	if !whole && !l.capped || r.Message == "" && r.Source == "" || r.at.IsZero() {
		return false
	}
	_, failed := r.Fields["err"]
	s.sawVerbosity = s.sawVerbosity || r.hasVerbosity
	h.Entry = r.Entry
	h.Time, h.Error = s.calendar.place(r.at), !r.hasVerbosity && (failed || s.sawVerbosity)
	modernise(&h.Entry)
	return true
}

// readText parses the text after klog's header. It reports false for an entry that is clearly incomplete.
func (h *pendingEntry) readText(l line) bool {
	l.text = strings.TrimRight(l.text, " \t")
	if strings.HasPrefix(l.text, `"`) && strings.HasSuffix(l.text, "=<") {
		h.open = []byte(l.text)
		return true
	}
	whole := h.read(l.text)
	modernise(&h.Entry)
	return l.capped || whole && (!l.unended || !isTruncated(l.text, h.Entry))
}

// isTruncated recognises a last line that was cut off outside a quoted value. A line that only lacks its newline is
// not truncated.
func isTruncated(text string, e Entry) bool {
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

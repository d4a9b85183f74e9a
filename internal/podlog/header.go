package podlog

import (
	"strings"
	"time"
)

// header is what klog prints before an entry's text.
type header struct {
	severity byte
	at       time.Time
	source   string
}

func isSeverity(c byte) bool { return c == 'I' || c == 'W' || c == 'E' || c == 'F' }

// cutHeader splits "I0922 01:35:31.403226       1 controller.go:228] text".
func cutHeader(text string) (h header, rest string, ok bool) {
	if text == "" || !isSeverity(text[0]) || !startsLike(text[1:], "0000 00:00:00") {
		return h, "", false
	}
	end := strings.IndexByte(text[:min(len(text), maxLead)], ']')
	if end < len("I0000 00:00:00") {
		return h, "", false
	}
	clock, after, _ := strings.Cut(text[len("I0000 "):end], " ")
	// Year 0, which Parse assumes, is a leap year.
	at, err := time.Parse("0102 15:04:05", text[1:len("I0000 ")+len(clock)])
	source := after[strings.LastIndexAny(after, " /")+1:]
	if err != nil || !strings.Contains(source, ":") {
		return h, "", false
	}
	return header{text[0], at, source}, strings.TrimPrefix(text[end+1:], " "), true
}

const year = 366 * 24 * time.Hour

// calendar infers the years that klog leaves out.
type calendar struct {
	started bool
	last    time.Duration
}

// place puts a date in the year that brings it nearest to the previous date. That may be the year before, since the
// next container's log can go back to December.
func (c *calendar) place(at time.Time) time.Duration {
	d := time.Date(0, at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), time.UTC).
		Sub(time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC))
	if c.started {
		d += (c.last - d).Round(year)
	}
	c.started, c.last = true, d
	return d
}

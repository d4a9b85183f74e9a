package trace

import (
	"io"
	"strings"
)

// WriteStory tells the run in aligned columns: virtual time, who, what, and the result.
//
// The story keeps to what changed or failed: a request and its reply share a line, and
// retries that fail the same way are counted. A verbose story numbers the steps, counts
// nothing, and adds the cluster's setup, watch events, reads, writes that changed nothing,
// the CSI handshake and idle time.
func (t Trace) WriteStory(w io.Writer, verbose bool) error {
	var lines []line
	plot := newPlot(verbose, func(l line) { lines = append(lines, l) })
	for i := range t {
		plot.add(&t[i])
	}
	plot.flush()

	page := layout{numbered: verbose, ids: abbreviations{}}
	for _, l := range lines {
		page.learn(l)
	}
	for _, l := range lines {
		page.fit(l)
	}
	var text strings.Builder
	for _, l := range lines {
		text.WriteString(page.format(l))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// StoryWriter tells the story of WriteStory while the run goes on. It cannot look ahead, so
// a column may widen on the way. It is not safe for concurrent use.
type StoryWriter struct {
	plot *plot
	err  error
}

// NewStoryWriter returns a StoryWriter that writes to w.
func NewStoryWriter(w io.Writer, verbose bool) *StoryWriter {
	n := &StoryWriter{}
	page := layout{numbered: verbose, ids: abbreviations{}, number: 4, time: len("10m00.000s"), who: 14, what: 36}
	n.plot = newPlot(verbose, func(l line) {
		page.learn(l)
		page.fit(l)
		if n.err == nil {
			_, n.err = io.WriteString(w, page.format(l))
		}
	})
	return n
}

// WriteStep takes the next step. It holds back a CSI call that is still running, and a count of
// retries, until there is something else to tell or Flush is called. After a failed write,
// WriteStep and Flush write nothing more and return that error.
func (n *StoryWriter) WriteStep(step Step) error {
	n.plot.add(&step)
	return n.err
}

// Flush writes what Tell has held back. More steps may follow.
func (n *StoryWriter) Flush() error {
	n.plot.flush()
	return n.err
}

package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/progress"
)

// meter keeps one line of progress up to date. It uses no escape sequence, so it suits NO_COLOR and any console.
type meter struct {
	terminal io.Writer
	// columns is 0 if it is not known, and shown is the length of the longest line on the screen.
	columns, shown int
	// New states are those since the mark before last, which is one or two spans ago.
	older, newer campaign.Progress
	// exhaustive adds a bar and an estimate. log, if set, takes the place of the line.
	exhaustive bool
	log        func(campaign.Progress)
}

const newStateSpan = 5 * time.Second

// newMeter draws only if both streams are terminals: after a pipe, the screen is a pager's or a filter's.
// An exhaustive search may take days, so it then prints plain lines.
func newMeter(stdout, stderr io.Writer, exhaustive bool) *meter {
	columns, ok := terminalWidth(stderr)
	if _, both := terminalWidth(stdout); ok && both && os.Getenv("TERM") != "dumb" {
		return &meter{terminal: stderr, columns: columns, exhaustive: exhaustive}
	}
	m := &meter{terminal: io.Discard}
	if exhaustive {
		m.log = progress.Lines(func(line string) { _, _ = fmt.Fprintln(stderr, "csisim:", line) })
	}
	return m
}

func terminalWidth(stream io.Writer) (columns int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	columns, _, err := term.GetSize(int(file.Fd()))
	return columns, err == nil
}

func (m *meter) show(p campaign.Progress) {
	if m.log != nil {
		m.log(p)
		return
	}
	if p.Elapsed-m.newer.Elapsed >= newStateSpan {
		m.older, m.newer = m.newer, p
	}
	line := fmt.Sprintf("%d runs, %.0f/s, %d states (%d new), %d found",
		p.Runs, float64(p.Runs)/p.Elapsed.Seconds(), p.States, p.States-m.older.States, p.Findings)
	if estimate := progress.Estimate(p); m.exhaustive && estimate != "" {
		line = fmt.Sprintf("%s %s, %d found", progress.Bar(p), estimate, p.Findings)
	}
	if p.Shrinking > 0 {
		line += fmt.Sprintf(", shrinking %d", p.Shrinking)
	}
	// A line that wrapped could not be written over.
	if m.columns > 0 && len(line) >= m.columns {
		line = line[:m.columns-1]
	}
	m.shown = max(m.shown, len(line))
	_, _ = fmt.Fprintf(m.terminal, "\r%-*s", m.shown, line) // Progress is not worth ending a campaign for.
}

func (m *meter) clear() { _, _ = fmt.Fprint(m.terminal, "\r", strings.Repeat(" ", m.shown), "\r") }

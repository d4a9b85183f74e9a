package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/csisim/csisim/sim/explore"
)

// meter keeps one line of progress up to date on a terminal, and is silent elsewhere.
type meter struct {
	terminal io.Writer
	// New states are those since the mark before last, which is one or two spans ago.
	older, newer explore.Progress
}

const (
	newStateSpan = 5 * time.Second
	eraseLine    = "\r\x1b[K"
)

func newMeter(out io.Writer) *meter {
	if file, ok := out.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &meter{terminal: out}
		}
	}
	return &meter{terminal: io.Discard}
}

func (m *meter) show(p explore.Progress) {
	if p.Elapsed-m.newer.Elapsed >= newStateSpan {
		m.older, m.newer = m.newer, p
	}
	line := fmt.Sprintf("%d runs, %.0f/s, %d states (%d new), %d found",
		p.Runs, float64(p.Runs)/p.Elapsed.Seconds(), p.States, p.States-m.older.States, p.Findings)
	if p.Shrinking > 0 {
		line += fmt.Sprintf(", shrinking %d", p.Shrinking)
	}
	_, _ = fmt.Fprint(m.terminal, eraseLine, line) // Progress is not worth ending a campaign for.
}

func (m *meter) clear() { _, _ = fmt.Fprint(m.terminal, eraseLine) }

package trace

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/csisim/csisim/internal/terminal"
)

// Logs returns what a process logged, in order and across its restarts.
func (t Trace) Logs(process string) []LogLine {
	var lines []LogLine
	for i := range t {
		for _, line := range t[i].Logs {
			if line.Process == process {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// WriteLogs writes a process's log as klog text, on virtual time.
func (t Trace) WriteLogs(w io.Writer, process string) error {
	buffered := bufio.NewWriter(w)
	for _, line := range t.Logs(process) {
		if _, err := fmt.Fprintln(buffered, line); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// String gives the line as klog prints it in a container, where the process id is 1.
// Control characters are escaped, but for the line breaks and tabs of a multi-line value.
func (l LogLine) String() string {
	severity := 'I'
	if l.Error {
		severity = 'E'
	}
	text := fmt.Sprintf("%c%s %7d %s] %s", severity, Epoch.Add(l.Time).Format("0102 15:04:05.000000"), 1,
		cmp.Or(l.Source, "???:1"), strings.TrimSuffix(l.Text, "\n"))
	return terminal.Escape(text, "\n\t")
}

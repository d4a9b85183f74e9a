package trace

import (
	"bufio"
	"fmt"
	"io"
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

// WriteLogs writes a process's log in klog's text format, with virtual timestamps.
func (t Trace) WriteLogs(w io.Writer, process string) error {
	buffered := bufio.NewWriter(w)
	for _, line := range t.Logs(process) {
		if _, err := fmt.Fprintln(buffered, line); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

package sim

import (
	"bytes"
	"runtime"
	"slices"
)

// SortRepeatedLogs sorts the calling goroutine's latest log lines, as far back as they come from
// one statement. It is for upstream code that logs while it ranges over a map.
func (p *Process) SortRepeatedLogs() {
	if !p.logging() {
		return
	}
	var stack [32]byte
	goroutine, _, _ := bytes.Cut(stack[:runtime.Stack(stack[:], false)], []byte(" ["))
	p.world.post(func(m *mail) {
		var places []int
		var lines []logLine
		for i, line := range slices.Backward(m.logs) {
			if line.goroutine != string(goroutine) {
				continue
			}
			if len(lines) > 0 && line.Source != lines[0].Source {
				break
			}
			places, lines = append(places, i), append(lines, line)
		}
		slices.SortFunc(lines, func(a, b logLine) int { return compareLines(b.LogLine, a.LogLine) })
		for i, place := range places {
			m.logs[place] = lines[i]
		}
	})
}

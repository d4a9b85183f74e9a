package sim

import (
	"slices"

	"github.com/petermattis/goid"
)

// SortRepeatedLogs sorts the calling goroutine's latest log lines, as far back as they come from
// one statement. It is for upstream code that logs while it ranges over a map.
func (p *Process) SortRepeatedLogs() {
	if !p.logging() {
		return
	}
	goroutine := goid.Get()
	p.world.post(func(m *mail) {
		var places []int
		var lines []logLine
		for i, line := range slices.Backward(m.logs) {
			if line.goroutine != goroutine {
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

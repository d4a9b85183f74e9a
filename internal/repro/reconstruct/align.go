package reconstruct

import "github.com/csisim/csisim/sim/trace"

// alignment is the largest part of the log that a run has in the same order.
type alignment struct {
	// matched has an entry for each message of the log, and count is the number that are true.
	matched []bool
	count   int
	// score is like count, but gives more weight to errors, since they are why somebody saved the log.
	score int
	// extra counts the run's messages between its first and last match that the log would have shown, and does not.
	extra int
	// afterSilence counts the run's messages about each volume that the log does not mention after a restart. overrun
	// is their sum, plus the run's messages while a sidecar should be down.
	afterSilence map[sidecarVolume]int
	overrun      int
}

// wouldShow reports whether the log's -v is high enough to print a run's message.
func (r *reconstruction) wouldShow(m *message) bool {
	return knownMessages[m.Text].level <= r.levels[m.Sidecar]
}

func (r *reconstruction) align(steps trace.Trace) alignment {
	return r.alignWith(newRunLog(r).readSteps(steps))
}

// alignWith finds a longest common subsequence of the log's messages and a run's.
func (r *reconstruction) alignWith(simulated []message) alignment {
	width := len(simulated) + 1
	longest := make([]uint16, (len(r.messages)+1)*width)
	for i := range r.messages {
		above, row := longest[i*width:], longest[(i+1)*width:]
		for j := range simulated {
			row[j+1] = max(above[j+1], row[j])
			if r.messages[i].matches(&simulated[j]) {
				row[j+1] = max(row[j+1], above[j]+1)
			}
		}
	}
	a := alignment{matched: make([]bool, len(r.messages))}
	unmatched, places := 0, make([]int, len(r.messages))
	for i, j := len(r.messages), len(simulated); i > 0 && j > 0; {
		// Prefer early matches, so that the run's messages after the end of the log do not count as extra.
		switch here := longest[i*width+j]; {
		case here == longest[i*width+j-1] && (a.count == 0 || !r.messages[i-1].matches(&simulated[j-1])):
			j--
			if a.count > 0 && r.wouldShow(&simulated[j]) {
				unmatched++
			}
		case r.messages[i-1].matches(&simulated[j-1]) && here == longest[(i-1)*width+j-1]+1:
			i, j = i-1, j-1
			a.matched[i], a.count, a.extra = true, a.count+1, unmatched
			places[i] = j
			a.score++
			if r.messages[i].HasError {
				a.score += 3
			}
		default:
			i--
		}
	}
	r.checkRestarts(&a, simulated, places)
	return a
}

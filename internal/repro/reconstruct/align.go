package reconstruct

import "github.com/csisim/csisim/sim/trace"

// alignment is the most of the log that a run says in the same order.
type alignment struct {
	matched []bool
	count   int
	// worth counts a matched error for more than a routine line, since the errors are why the log was kept.
	worth int
	// extra counts what the run says between its first and last match that the log would have shown, and does not.
	extra int
	// beyond counts what it says of each volume that a restart has silenced, and overrun adds what it says across any restart.
	beyond  map[subject]int
	overrun int
}

// wouldShow reports whether the log is loud enough for a run's message.
func (p *plot) wouldShow(m *message) bool { return vocabulary[m.Text].level <= p.levels[m.Sidecar] }

func (p *plot) align(steps trace.Trace) alignment {
	return p.alignWith(newTranscript(p).follow(steps))
}

// alignWith finds a longest common subsequence.
func (p *plot) alignWith(said []message) alignment {
	width := len(said) + 1
	longest := make([]uint16, (len(p.messages)+1)*width)
	for i := range p.messages {
		above, row := longest[i*width:], longest[(i+1)*width:]
		for j := range said {
			row[j+1] = max(above[j+1], row[j])
			if p.messages[i].says(&said[j]) {
				row[j+1] = max(row[j+1], above[j]+1)
			}
		}
	}
	a := alignment{matched: make([]bool, len(p.messages))}
	unmatched, places := 0, make([]int, len(p.messages))
	for i, j := len(p.messages), len(said); i > 0 && j > 0; {
		// What the run says after the log's end is left out first.
		switch here := longest[i*width+j]; {
		case here == longest[i*width+j-1] && (a.count == 0 || !p.messages[i-1].says(&said[j-1])):
			j--
			if a.count > 0 && p.wouldShow(&said[j]) {
				unmatched++
			}
		case p.messages[i-1].says(&said[j-1]) && here == longest[(i-1)*width+j-1]+1:
			i, j = i-1, j-1
			a.matched[i], a.count, a.extra = true, a.count+1, unmatched
			places[i] = j
			a.worth++
			if p.messages[i].Trouble {
				a.worth += 3
			}
		default:
			i--
		}
	}
	p.checkRestarts(&a, said, places)
	return a
}

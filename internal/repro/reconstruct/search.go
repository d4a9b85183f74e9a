package reconstruct

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

// nudge is a departure from the director's habits, on the way to one message. Being tied to the
// log and not to a step, it keeps its meaning when an earlier one changes the run.
type nudge struct {
	at   int
	move move
	// name is a process, or a sidecar and the kind that it watches. from is where holdBack begins.
	name string
	from int
}

type move int

const (
	// hurry lets a process, or with no name the whole cluster, do all that it can.
	hurry move = iota
	holdBack
	deliverOne
	deliverAll
	// failLate puts an API error after the write.
	failLate
	// edit changes the object whose sync is under way, so that another follows at once.
	edit
	giveUp
	// land lets the writes of a sidecar that is about to crash take effect.
	land
)

func (d *director) apply(n nudge) {
	if n.move == edit {
		d.touch(&d.messages[n.at])
	}
	for range mostSteps {
		var step *trace.Step
		switch {
		case n.move == hurry && n.name == "":
			step = d.elsewhere(nil)
		case n.move == hurry:
			step = d.first(func(s *trace.Step) bool {
				return s.Process == n.name && (!d.speaks(s) || s.Kind != trace.Watch && d.owners[s].volume == d.messages[n.at].lane.volume)
			})
		case n.move == deliverOne || n.move == deliverAll || n.move == edit:
			step = d.first(func(s *trace.Step) bool { return s.Kind == trace.Watch && s.Process+" "+s.Object.Kind == n.name })
		case n.move == giveUp:
			d.abandon(n.at)
		}
		if step == nil {
			return
		}
		// A sidecar would speak of its write as soon as it heard the reply.
		d.take(step)
		if n.move == deliverOne || d.speaks(step) && step.Verb == "patch" {
			return
		}
	}
}

// Runner makes one run with its logs, and gives what it takes to repeat it, or nil if it could not be followed.
type Runner func(drive func(schedule.Hooks)) *record.Run

// attempt is one directed run.
type attempt struct {
	alignment
	nudges []nudge
	record *record.Run
	busy   [][]string
}

// searchSteps bounds a search. It counts steps, not time, so that the result repeats.
const searchSteps = 80_000

// search mends the misses one after another, and keeps each nudge that gets more of the log said.
func (p *plot) search(run Runner, setting []record.Command) (best attempt, runs int) {
	left := searchSteps
	try := func(nudges []nudge) bool {
		var d *director
		record := run(func(stage schedule.Hooks) { p.direct(stage, setting, nudges, &d) })
		runs, left = runs+1, left-100
		if record == nil {
			return false
		}
		left -= len(record.Trace)
		found := p.alignWith(d.said)
		if best.record != nil && (found.worth < best.worth || found.worth == best.worth && found.overrun >= best.overrun) {
			return false
		}
		best = attempt{found, nudges, record, d.busy}
		return true
	}
	if !try(p.hints()) {
		return best, runs
	}
	for _, deed := range p.deeds {
		if words := deed.make().Words; words[0] == "crash" && deed.at > 0 && left > searchSteps/2 && (best.count < len(p.messages) || best.overrun > 0) {
			try(append(slices.Clip(best.nudges), nudge{at: deed.at, move: land, name: words[1]}))
		}
	}
	// The likeliest remedies get their turn at every miss before the others get any.
	tried := map[nudge]bool{}
	for _, depth := range []int{4, 12, 100} {
		for i := 0; i < len(p.messages) && left > 0; i++ {
			if j := p.before(i); best.matched[i] || j >= 0 && !best.matched[j] && p.syncStart(i) <= j && depth < 100 {
				continue
			}
			remedies := p.remedies(i, best)
			for _, n := range remedies[:min(depth, len(remedies))] {
				if tried[n] || left <= 0 || best.matched[i] {
					continue
				}
				tried[n] = true
				if try(append(slices.Clip(best.nudges), n)) {
					clear(tried)
				}
			}
		}
	}
	return best, runs
}

// finalizerOwners names the process that removes each of a volume's finalizers.
var finalizerOwners = [][2]string{{"pv-protection", "pv-protection"}, {"external-provisioner", provisioner}}

// hints are the nudges that the log asks for: a patch is refused for the finalizers that went just before it,
// and a claim is provisioned twice if it changes meanwhile.
func (p *plot) hints() (all []nudge) {
	for i := range p.messages {
		if p.messages[i].Text == "Volume saved" && p.startsAgain(i) {
			all = append(all, nudge{at: i, move: edit, name: provisioner + " pvc"})
		}
		for _, owner := range finalizerOwners {
			if strings.Contains(p.messages[i].Detail, owner[0]) {
				all = append(all, nudge{at: i, move: hurry, name: owner[1]})
			}
		}
	}
	return all
}

func (p *plot) startsAgain(i int) bool {
	return slices.ContainsFunc(p.messages[i:], func(m message) bool { return m.lane == p.messages[i].lane && m.is(begins) })
}

// remedies lists the nudges that might get message i said, the likeliest first.
func (p *plot) remedies(i int, last attempt) (all []nudge) {
	m := &p.messages[i]
	start := p.syncStart(i)
	previous := max(p.before(start), 0)
	own := m.Sidecar + " " + m.Kind
	if strings.Contains(m.Detail, "finalizers") || strings.Contains(m.Detail, "NotFound") || strings.Contains(m.Detail, "Conflict") {
		all = append(all, nudge{at: p.firstOfError(i), move: hurry})
	}
	for _, j := range p.syncRest(max(p.syncStart(previous), 0)) {
		if p.messages[j].APIFault != "" {
			all = append(all, nudge{at: j, move: failLate})
		}
	}
	// Events that come during a sync are seen together by the next.
	ending := p.lastWait(previous)
	all = append(all, nudge{at: i, move: giveUp}, nudge{at: ending, move: deliverAll, name: own}, nudge{at: start, move: hurry},
		nudge{at: ending, move: deliverOne, name: own}, nudge{at: ending, move: hurry}, nudge{at: ending, move: edit, name: own})
	for _, kind := range []string{"pv", "va", "pvc"} {
		if name := m.Sidecar + " " + kind; name != own && name != "attacher pvc" {
			all = append(all, nudge{at: i, move: holdBack, name: name, from: p.syncStart(previous)}, nudge{at: start, move: deliverAll, name: name})
		}
	}
	var processes []string
	for _, busy := range last.busy[p.syncStart(previous) : i+1] {
		processes = append(processes, busy...)
	}
	processes = append(processes, "pv-protection", "binder", "attach-detach", provisioner, attacher)
	for _, process := range slices.Compact(slices.Sorted(slices.Values(processes))) {
		if _, logged := p.levels[process]; !logged {
			all = append(all, nudge{at: i, move: holdBack, name: process, from: p.syncStart(previous)})
		}
		if slices.Contains(last.busy[i], process) && process != m.Sidecar {
			all = append(all, nudge{at: i, move: hurry, name: process})
		}
	}
	return all
}

// lastWait is the first message of those that a lane said together with message i.
func (p *plot) lastWait(i int) int {
	for j := p.before(i); j >= 0 && !p.messages[i].is(begins) && p.messages[i].Time-p.messages[j].Time < time.Millisecond/2; j = p.before(j) {
		i = j
	}
	return i
}

package reconstruct

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// Silences shorter than this are the cluster's own delays, and longer ones are cut to longestGap.
	shortestGap = 200 * time.Millisecond
	longestGap  = 20 * time.Minute
	// pollDelay outlasts the polls of the attach-detach controller and the kubelet.
	pollDelay = 1500 * time.Millisecond
	// mostSteps bounds the pursuit of one message.
	mostSteps = 400
)

// director takes a run along the log. It takes only the steps that the next message needs, so
// that what the log shows to have been late can still be late.
type director struct {
	*transcript
	schedule.Hooks
	nudges []nudge

	// at is the index of the next message, and done and nudged count the deeds and messages dealt with.
	at, done, nudged int
	// unclaimed holds what each lane has said that no message has taken yet.
	unclaimed map[lane][]message
	abandoned map[int]bool
	// faulted marks the messages whose API error has been injected.
	faulted map[int]bool
	// owners has the lane on whose behalf a sidecar's call waits.
	owners map[*trace.Step]lane
	// written has the latest step that changed each object.
	written map[lane]int
	// offset turns the log's time into the run's.
	offset time.Duration

	// busy lists, for each message, the processes that had a step to take.
	busy [][]string
}

// direct makes one run, and gives its director for what it has seen.
func (p *plot) direct(stage schedule.Hooks, setting []record.Command, nudges []nudge, into **director) {
	d := &director{
		transcript: newTranscript(p), Hooks: stage, nudges: nudges, unclaimed: map[lane][]message{}, abandoned: map[int]bool{},
		faulted: map[int]bool{}, owners: map[*trace.Step]lane{}, written: map[lane]int{}, busy: make([][]string, len(p.messages)),
	}
	*into = d
	for _, command := range setting {
		d.Do(command)
	}
	d.Up()
	for ; d.done < len(p.deeds) && p.deeds[d.done].at == history; d.done++ {
		d.Do(p.deeds[d.done].make())
		if p.deeds[d.done].why != "" {
			d.World.Settle()
		}
	}
	d.follow(d.World.Trace())
	d.offset = d.World.Now() - p.messages[0].Time
	for d.at < len(p.messages) {
		d.pursue(d.at)
	}
	// A restart may come after the last message.
	if d.done < len(p.deeds) && p.deeds[len(p.deeds)-1].at == len(p.messages) {
		d.doDeeds(len(p.messages))
		d.World.Settle()
		d.follow(d.World.Trace())
	}
}

// pursue moves on from message i, by having it said or by giving it up.
func (d *director) pursue(i int) {
	d.doDeeds(i)
	d.claim()
	if d.at != i {
		return
	}
	for _, step := range d.World.Free() {
		if !slices.Contains(d.busy[i], step.Process) {
			d.busy[i] = append(d.busy[i], step.Process)
		}
	}
	for ; d.nudged <= i; d.nudged++ {
		for _, n := range d.nudges {
			if n.at == d.nudged {
				d.apply(n)
			}
		}
	}
	d.keepTime(i)

	m := &d.messages[i]
	limit := d.World.Now() + pollDelay
	resorts := []func(){func() {}, func() { limit = d.World.Now() + d.patience(i) }, func() {
		if m.is(begins) {
			d.touch(m)
		}
	}}
	for steps := 0; d.at == i && steps < mostSteps; steps++ {
		switch step := d.next(m, len(resorts) < 3); {
		case d.World.TakeUrgent():
			d.listen(nil)
		case step != nil:
			d.take(step)
		case d.World.Now() < limit:
			d.World.Idle(limit)
			d.listen(nil)
		case len(resorts) > 0:
			resorts[0]()
			resorts = resorts[1:]
		default:
			steps = mostSteps
		}
	}
	if d.at == i {
		d.abandon(i)
	} else {
		d.offset = max(d.offset, d.World.Now()-m.Time-shortestGap)
	}
}

func (d *director) abandon(i int) {
	for _, j := range d.syncRest(i) {
		d.abandoned[j] = true
	}
	d.claim()
}

func (d *director) doDeeds(i int) {
	for ; d.done < len(d.deeds) && d.deeds[d.done].at <= i; d.done++ {
		command := d.deeds[d.done].make()
		// What a deed builds on must have happened.
		if previous := d.done - 1; d.deeds[d.done].patient || command.Words[0] == "delete" && previous >= 0 &&
			d.deeds[previous].at == d.deeds[d.done].at && d.deeds[previous].make().Words[0] == "apply" {
			d.pass(d.World.Now()+pollDelay, nil)
		}
		if claim, ok := strings.CutPrefix(command.Words[1], volumeOf); ok {
			ref, there := d.refs[lane{kind: "pv", volume: d.volumes[slices.IndexFunc(d.volumes, func(v *volume) bool { return v.ref() == claim })]}]
			if !there {
				continue
			}
			command.Words[1] = ref.String()
		}
		if (command.Words[0] == "crash" || command.Words[0] == "start") && d.World.Running(command.Words[1]) != (command.Words[0] == "crash") {
			continue
		}
		if command.Words[0] == "crash" && slices.Contains(d.nudges, nudge{at: d.deeds[d.done].at, move: land, name: command.Words[1]}) {
			d.landWrites(command.Words[1])
		}
		d.Do(command)
		d.listen(nil)
		if d.deeds[d.done].lingers {
			d.pass(d.World.Now()+shortestGap, nil)
		}
		d.awaitEnd(d.deeds[d.done].ends)
	}
}

// awaitEnd outlasts the two minutes for which the attach-detach controller waits for an attach.
func (d *director) awaitEnd(attachment lane) {
	for range 5 * time.Minute / pollDelay {
		if _, there := d.refs[attachment]; !there || attachment.volume == nil {
			return
		}
		d.pass(d.World.Now()+pollDelay, nil)
	}
}

// landWrites takes a sidecar's requests, and leaves it without their replies.
func (d *director) landWrites(sidecar string) {
	for range mostSteps {
		step := d.first(func(s *trace.Step) bool { return s.Process == sidecar && s.Kind == trace.APIRequest })
		if step == nil {
			return
		}
		d.take(step)
	}
}

// keepTime waits as long as the log is silent, so that retries and deadlines come when they did.
func (d *director) keepTime(i int) {
	if i == 0 {
		return
	}
	gap := d.messages[i].Time - d.messages[i-1].Time
	if gap > longestGap {
		d.offset -= gap - longestGap
	}
	if gap >= shortestGap {
		d.pass(d.messages[i].Time+d.offset+20*time.Millisecond, &d.messages[i])
	}
}

// pass lets the rest of the cluster run until a time. If it is for a message, the cluster stops
// once the sidecar has what it needs to say it.
func (d *director) pass(until time.Duration, m *message) {
	for at, steps := d.at, 0; d.at == at && d.World.Now() < until && steps < 100*mostSteps; steps++ {
		step := d.silent()
		if step == nil && (m == nil || d.news(m) == nil) {
			step = d.elsewhere(m)
		}
		if step != nil {
			d.take(step)
		} else if !d.World.TakeUrgent() {
			d.World.Idle(until)
		}
		d.listen(nil)
	}
}

// patience is how much longer a timer might take to cause a message: a retry's back-off, or what a deed set going.
func (d *director) patience(i int) time.Duration {
	m := &d.messages[i]
	if !m.is(begins) && d.levels[m.Sidecar] >= 4 && d.syncStart(i) != i {
		if slices.ContainsFunc(d.deeds, func(deed deed) bool { return deed.at == d.syncStart(i) }) {
			return 3 * time.Minute
		}
		return 0
	}
	if slices.ContainsFunc(d.deeds, func(deed deed) bool { return deed.at == i }) {
		return 3 * time.Minute
	} else if j := d.before(i); j >= 0 {
		return min(2*(m.Time-d.messages[j].Time), 5*time.Minute)
	}
	return 0
}

// touch causes a sync that nothing in the log explains, such as one after a relist.
func (d *director) touch(m *message) {
	ref, there := d.refs[lane{kind: m.Kind, volume: m.lane.volume, node: m.lane.node}]
	if there {
		d.Do(command("annotate", ref.String(), fmt.Sprint(touchKey, "=", d.at)))
		d.listen(nil)
	}
}

const touchKey = "example.com/touched"

// listen reads what has been said since the last step, which was taken for a lane if it is given.
func (d *director) listen(taken *lane) {
	steps, from := d.World.Trace(), d.read
	said := d.follow(steps)
	for i := range steps[from:] {
		for _, change := range steps[from+i].Changes {
			d.written[d.laneOf(change.Object)] = from + i + 1
		}
	}
	for _, m := range said {
		// What an earlier sync said in vain is forgotten.
		if m.is(begins) {
			d.claim()
			if d.at < len(d.messages) && m.lane == d.messages[d.at].lane {
				d.unclaimed[m.lane] = nil
			}
		}
		d.unclaimed[m.lane] = append(d.unclaimed[m.lane], m)
	}
	for _, step := range d.World.Free() {
		if _, known := d.owners[step]; !known && step.Kind != trace.Watch && d.speaks(step) {
			d.owners[step] = d.ownerOf(step, said, taken)
		}
	}
	d.claim()
}

// claim moves past the messages that have been said, and those that their sync has left out.
func (d *director) claim() {
	for ; d.at < len(d.messages); d.at++ {
		m := &d.messages[d.at]
		said, rest := d.unclaimed[m.lane], d.syncRest(d.at)
		expected := func(s message) bool {
			return slices.ContainsFunc(rest, func(j int) bool { return d.messages[j].says(&s) })
		}
		if found := slices.IndexFunc(said, func(s message) bool { return m.says(&s) }); found >= 0 {
			// What came before it is of no use, unless this sync says the same in another order.
			kept := slices.DeleteFunc(slices.Clone(said[:found]), func(s message) bool { return m.is(begins) || !expected(s) })
			d.unclaimed[m.lane] = append(kept, said[found+1:]...)
			continue
		}
		overtaken := !m.is(begins) && len(said) > 0 && !slices.ContainsFunc(said, func(s message) bool { return !expected(s) })
		if !d.abandoned[d.at] && (!overtaken || m.Text == ignored) {
			return
		}
	}
}

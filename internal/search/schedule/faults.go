package schedule

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Every fault here is one that a real cluster produces. None makes a driver answer wrongly, and
// none reorders a watch or delivers a call that its caller has given up on.

// NodeLoss is the kind of fault after which pods may rightly be gone, or be elsewhere.
const NodeLoss = "node lost"

// mix is a run's faults. Each kind strikes one in so many of its chances, or with zero never.
type mix struct {
	// left is how many more faults there may be, and calm the step before which there are none.
	left, calm                   int
	api, watch, csi, crash, node int
}

func (d *director) drawMix() {
	c := d.choices
	d.mix.left = draw(c, 0, 1, 1, 2, 2, 3, 5, 8)
	if d.mix.left == 0 {
		return
	}
	d.mix.calm = c.Intn(draw(c, 1, 1, 80, 300))
	// Leaving kinds out lets the others go deeper.
	d.mix.api = draw(c, 0, 0, 6, 25)
	d.mix.watch = draw(c, 0, 0, 20, 80)
	d.mix.csi = draw(c, 0, 2, 4, 10)
	d.mix.crash = draw(c, 0, 32, 80, 200)
	d.mix.node = draw(c, 0, 0, 0, 0, 0, 100)
	if d.mix.csi > 0 && c.OneIn(2) {
		for _, name := range d.Mocks() {
			d.do("driver", name, "--pause-points")
		}
	}
}

func (d *director) do(words ...string) { d.Do(record.Command{Words: words}) }

func (d *director) chance(rarity int) bool {
	return rarity > 0 && d.mix.left > 0 && d.taken > d.mix.calm && d.choices.OneIn(rarity)
}

func (d *director) count(kind string) {
	d.mix.left--
	d.fired[kind]++
}

func (d *director) after(span time.Duration, end func()) {
	d.troubles = append(d.troubles, trouble{d.World.Now() + span, end})
}

// disturb may fail or delay a step, and reports whether it did.
func (d *director) disturb(step *trace.Step) bool {
	c := d.choices
	switch kind := step.Kind; {
	case kind == trace.APIRequest && d.chance(d.mix.api):
		d.fail("API error before commit", step, draw(c, "InternalError", "Timeout", "ServiceUnavailable", "TooManyRequests"))
	case kind == trace.APIReply && d.chance(d.mix.api):
		if c.OneIn(4) {
			d.lag("API reply slow", step, draw(c, 2*time.Second, 20*time.Second))
		} else {
			d.fail("API error after commit", step, draw(c, "Timeout", "InternalError"))
		}
	case kind == trace.Watch && d.chance(d.mix.watch):
		if code := draw(c, "Closed", "Expired", "", ""); code != "" {
			d.fail("watch "+strings.ToLower(code), step, code)
		} else {
			d.lag("watch lagging", step, draw(c, 2*time.Second, 20*time.Second, 90*time.Second))
		}
	case (kind == trace.CSIRequest || kind == trace.CSIReply || kind == trace.Pause) && d.chance(d.mix.csi):
		d.disturbCall(step)
	default:
		return false
	}
	return true
}

func (d *director) disturbCall(step *trace.Step) {
	// The spans are just beyond the usual deadlines: the sidecars' 10 and 15 seconds, the kubelet's 2 minutes.
	span := draw(d.choices, 17*time.Second, 17*time.Second, 40*time.Second, 125*time.Second)
	if strings.Contains(step.Process, "@") {
		span = 125 * time.Second
	}
	switch slow := d.choices.OneIn(2); {
	case step.Kind == trace.Pause && (slow || d.choices.OneIn(2)):
		d.lag("deadline passed while the handler went on", step, span)
	case step.Kind == trace.Pause:
		d.fail("backend error", step, "Internal")
	case step.Kind == trace.CSIRequest:
		d.fail("CSI request lost", step, "Unavailable")
	case slow:
		d.lag("CSI reply slow", step, span)
	default:
		d.fail("CSI reply lost", step, "Unavailable")
	}
}

func (d *director) fail(kind string, step *trace.Step, code string) {
	d.count(kind)
	d.World.TakeFree(step, &trace.Failure{Code: code})
}

func (d *director) lag(kind string, step *trace.Step, span time.Duration) {
	d.count(kind)
	hold := &sim.Rule{Selector: step.Selector()}
	d.World.AddRule(hold)
	d.after(span, func() { d.World.RemoveRules(func(r *sim.Rule) bool { return r == hold }) })
}

// strike may crash something after a step. Memory matters most just after a call has had its effect.
func (d *director) strike(step *trace.Step) {
	c, rarity := d.choices, d.mix.crash
	if step.Peer != "" || step.Kind == trace.Pause {
		rarity /= 8
	} else if len(step.Changes) > 0 {
		rarity /= 2
	}
	if d.Replicated(step.Process) && step.Object.Kind != "lease" && d.chance(12) {
		// Only the longer spans let a standby take over.
		d.unseat(step.Process, draw(c, 40*time.Second, 40*time.Second, 3*time.Minute, 8*time.Second))
	} else if d.chance(rarity) {
		victim := step.Process
		if c.OneIn(5) {
			victim = draw(c, d.World.Processes()...)
		} else if step.Peer != "" && c.OneIn(3) {
			victim = step.Peer
		}
		// A kubelet that is away for longer takes its node with it.
		d.crash(victim, draw(c, 0, time.Second, 5*time.Second, 30*time.Second))
	} else if d.chance(d.mix.node) && d.CanLoseNodes() && len(d.Nodes()) > 0 {
		d.loseNode(draw(c, d.Nodes()...))
	}
}

func (d *director) crash(process string, downtime time.Duration) {
	if !d.World.Running(process) {
		return
	}
	d.count("crash")
	d.do("crash", process)
	d.after(downtime, func() {
		_, node, onNode := strings.Cut(process, "@")
		if !d.World.Running(process) && (!onNode || slices.Contains(d.Nodes(), node)) {
			d.do("start", process)
		}
	})
}

// unseat kills or freezes a leader.
func (d *director) unseat(process string, span time.Duration) {
	if d.choices.OneIn(2) {
		d.crash(process, span)
	} else if d.World.Running(process) && !d.World.Frozen(process) {
		d.count("leader frozen")
		d.do("freeze", process)
		d.after(span, func() {
			if d.World.Frozen(process) {
				d.do("thaw", process)
			}
		})
	}
}

func (d *director) loseNode(node string) {
	d.count(NodeLoss)
	d.do("node", "stop", node)
	// A reboot; long enough to be NotReady; long enough for eviction.
	downtime := draw(d.choices, 10*time.Second, 10*time.Second, 90*time.Second, 7*time.Minute)
	how := draw(d.choices, "start", "start", "replace")
	d.after(downtime, func() { d.do("node", how, node) })
}

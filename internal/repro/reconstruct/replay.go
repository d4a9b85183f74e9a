package reconstruct

import (
	"fmt"
	"slices"
	"time"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// A gap between two messages that is shorter than shortestGap is ordinary latency, and is not reproduced. One
	// that is longer than longestGap is cut to that.
	shortestGap = 200 * time.Millisecond
	longestGap  = 20 * time.Minute
	// pollDelay is longer than the polling periods of the attach-detach controller and the kubelet.
	pollDelay = 1500 * time.Millisecond
	// maxSteps bounds the steps that are taken to produce one message.
	maxSteps = 400
)

// replayer makes one run follow the log. It takes only the steps that the next message needs, so that a step which
// the log shows to have been late is still pending when its time comes.
type replayer struct {
	*runLog
	schedule.Hooks
	perturbations []perturbation

	// at is the index of the next message to produce. actionsDone counts the actions that have been done, and
	// perturbedUpTo the messages whose perturbations have been applied.
	at, actionsDone, perturbedUpTo int
	// unmatched holds the run's messages that have not been matched with one of the log yet.
	unmatched map[syncKey][]message
	// abandoned marks the log's messages that the replayer has given up on.
	abandoned map[int]bool
	// faulted marks the messages whose API error has been injected.
	faulted map[int]bool
	// owners has, for each waiting request or reply of a sidecar, the key of the sync that it belongs to.
	owners map[*trace.Step]syncKey
	// lastWrite has the number of the latest step that changed each object.
	lastWrite map[syncKey]int
	// offset turns the log's time into the run's.
	offset time.Duration

	// busy lists, for each message, the processes that had a step to take.
	busy [][]string
}

// replay makes one run. It stores its replayer in into before it starts, because a run that fails leaves by Goexit
// and returns nothing.
func (r *reconstruction) replay(hooks schedule.Hooks, setup []record.Command, perturbations []perturbation, into **replayer) {
	rp := &replayer{
		runLog: newRunLog(r), Hooks: hooks, perturbations: perturbations, unmatched: map[syncKey][]message{},
		abandoned: map[int]bool{},
		faulted:   map[int]bool{}, owners: map[*trace.Step]syncKey{}, lastWrite: map[syncKey]int{},
		busy: make([][]string, len(r.messages)),
	}
	*into = rp
	for _, command := range setup {
		rp.Do(command)
	}
	rp.Up()
	for ; rp.actionsDone < len(r.actions) && r.actions[rp.actionsDone].at == beforeLog; rp.actionsDone++ {
		rp.Do(r.actions[rp.actionsDone].build())
		if r.actions[rp.actionsDone].why != "" {
			rp.World.Settle()
		}
	}
	rp.readSteps(rp.World.Trace())
	rp.offset = rp.World.Now() - r.messages[0].Time
	for rp.at < len(r.messages) {
		rp.produce(rp.at)
	}
	// A restart may come after the last message.
	if rp.actionsDone < len(r.actions) && r.lastAction().at == len(r.messages) {
		rp.doActions(len(r.messages))
		rp.World.Settle()
		rp.readSteps(rp.World.Trace())
	}
}

// produce takes steps until the run has logged message i, or gives the message up.
func (rp *replayer) produce(i int) {
	rp.doActions(i)
	rp.advance()
	if rp.at != i {
		return
	}
	for _, step := range rp.World.Free() {
		if !slices.Contains(rp.busy[i], step.Process) {
			rp.busy[i] = append(rp.busy[i], step.Process)
		}
	}
	for ; rp.perturbedUpTo <= i; rp.perturbedUpTo++ {
		for _, p := range rp.perturbations {
			if p.at == rp.perturbedUpTo {
				rp.perturb(p)
			}
		}
	}
	rp.waitForTimestamp(i)

	m := &rp.messages[i]
	limit := rp.World.Now() + pollDelay
	// When nothing is left to do, the fallbacks are tried in turn: allow steps that may log out of order, wait for a
	// timer, and change the object to force a sync.
	fallbacks := []func(){
		func() {},
		func() { limit = rp.World.Now() + rp.timerAllowance(i) },
		func() {
			if m.is(startsSync) {
				rp.touch(m)
			}
		},
	}
	for steps := 0; rp.at == i && steps < maxSteps; steps++ {
		step := rp.chooseStep(m, len(fallbacks) < 3)
		tookUrgent := rp.World.TakeUrgent()
		switch {
		case tookUrgent:
			rp.observe(nil)
		case step != nil:
			rp.take(step)
		case rp.World.Now() < limit:
			rp.World.Idle(limit)
			rp.observe(nil)
		case len(fallbacks) > 0:
			fallbacks[0]()
			fallbacks = fallbacks[1:]
		default:
			steps = maxSteps
		}
	}
	if rp.at == i {
		rp.abandon(i)
	} else {
		rp.offset = max(rp.offset, rp.World.Now()-m.Time-shortestGap)
	}
}

// abandon gives up on message i and the rest of its sync.
func (rp *replayer) abandon(i int) {
	for _, j := range rp.syncRest(i) {
		rp.abandoned[j] = true
	}
	rp.advance()
}

// doActions does the actions that must come before message i.
func (rp *replayer) doActions(i int) {
	for ; rp.actionsDone < len(rp.actions) && rp.actions[rp.actionsDone].at <= i; rp.actionsDone++ {
		a := &rp.actions[rp.actionsDone]
		command := a.build()
		verb, object := command.Words[0], command.Words[1]
		// Let the cluster catch up if the action depends on an earlier one, as a delete does on the apply just before it.
		previous := rp.actionsDone - 1
		afterApply := previous >= 0 && rp.actions[previous].at == a.at && rp.actions[previous].build().Words[0] == "apply"
		if a.waitBefore || verb == "delete" && afterApply {
			rp.runOthers(rp.World.Now()+pollDelay, nil)
		}
		if a.onPVOf != nil {
			ref, exists := rp.refs[syncKey{kind: names.PV, volume: a.onPVOf}]
			if !exists {
				continue
			}
			command.Words = slices.Replace(slices.Clone(command.Words), 1, 2, ref.String())
		}
		if verb == "crash" && !rp.World.Running(object) || verb == "start" && rp.World.Running(object) {
			continue
		}
		commit := perturbation{at: a.at, kind: commitBeforeCrash, target: target{process: object}}
		if verb == "crash" && slices.Contains(rp.perturbations, commit) {
			rp.commitRequests(object)
		}
		rp.Do(command)
		rp.observe(nil)
		if a.waitAfter {
			rp.runOthers(rp.World.Now()+shortestGap, nil)
		}
		rp.awaitGone(a.awaitGone)
	}
}

// awaitGone runs the cluster until a VolumeAttachment is gone. Its limit is longer than the two minutes for which the
// attach-detach controller waits for an attach.
func (rp *replayer) awaitGone(attachment syncKey) {
	for range 5 * time.Minute / pollDelay {
		if _, there := rp.refs[attachment]; !there || attachment.volume == nil {
			return
		}
		rp.runOthers(rp.World.Now()+pollDelay, nil)
	}
}

// commitRequests lets a sidecar's pending API requests take effect, but does not deliver the replies.
func (rp *replayer) commitRequests(sidecar string) {
	for range maxSteps {
		step := rp.firstFree(func(s *trace.Step) bool { return s.Process == sidecar && s.Kind == trace.APIRequest })
		if step == nil {
			return
		}
		rp.take(step)
	}
}

// waitForTimestamp lets as much time pass before message i as the log shows, so that retries and deadlines come when
// they did.
func (rp *replayer) waitForTimestamp(i int) {
	if i == 0 {
		return
	}
	gap := rp.messages[i].Time - rp.messages[i-1].Time
	if gap > longestGap {
		rp.offset -= gap - longestGap
	}
	if gap >= shortestGap {
		rp.runOthers(rp.messages[i].Time+rp.offset+20*time.Millisecond, &rp.messages[i])
	}
}

// runOthers lets the rest of the cluster run until a time. If m is given, the cluster stops early once the watch
// event that leads to m is waiting.
func (rp *replayer) runOthers(until time.Duration, m *message) {
	for at, steps := rp.at, 0; rp.at == at && rp.World.Now() < until && steps < 100*maxSteps; steps++ {
		step := rp.silentStep()
		if step == nil && (m == nil || rp.triggeringEvent(m) == nil) {
			step = rp.unloggedStep(m)
		}
		if step != nil {
			rp.take(step)
		} else {
			tookUrgent := rp.World.TakeUrgent()
			if !tookUrgent {
				rp.World.Idle(until)
			}
		}
		rp.observe(nil)
	}
}

// timerAllowance returns how much longer a timer might take to cause message i. The timer may be a retry's back-off,
// or one that an action started.
func (rp *replayer) timerAllowance(i int) time.Duration {
	m := &rp.messages[i]
	if !m.is(startsSync) && rp.levels[m.Sidecar] >= 4 && rp.syncStart(i) != i {
		if slices.ContainsFunc(rp.actions, func(a action) bool { return a.at == rp.syncStart(i) }) {
			return 3 * time.Minute
		}
		return 0
	}
	if slices.ContainsFunc(rp.actions, func(a action) bool { return a.at == i }) {
		return 3 * time.Minute
	} else if j := rp.previous(i); j >= 0 {
		return min(2*(m.Time-rp.messages[j].Time), 5*time.Minute)
	}
	return 0
}

// touch annotates an object, to cause a sync that nothing in the log explains, such as one after a relist.
func (rp *replayer) touch(m *message) {
	ref, there := rp.refs[syncKey{kind: m.Kind, volume: m.key.volume, node: m.key.node}]
	if there {
		rp.Do(command("annotate", ref.String(), fmt.Sprint(touchKey, "=", rp.at)))
		rp.observe(nil)
	}
}

const touchKey = "example.com/touched"

// observe reads what the run has logged and written since the last call. If the last step belonged to a sync, taken
// is its key.
func (rp *replayer) observe(taken *syncKey) {
	steps, from := rp.World.Trace(), rp.stepsRead
	simulated := rp.readSteps(steps)
	for i := range steps[from:] {
		for _, change := range steps[from+i].Changes {
			rp.lastWrite[rp.keyOf(change.Object)] = from + i + 1
		}
	}
	for _, m := range simulated {
		// A new sync makes the unmatched messages of the previous one useless.
		if m.is(startsSync) {
			rp.advance()
			if rp.at < len(rp.messages) && m.key == rp.messages[rp.at].key {
				rp.unmatched[m.key] = nil
			}
		}
		rp.unmatched[m.key] = append(rp.unmatched[m.key], m)
	}
	for _, step := range rp.World.Free() {
		if _, known := rp.owners[step]; !known && step.Kind != trace.Watch && rp.isLogged(step) {
			rp.owners[step] = rp.ownerOf(step, simulated, taken)
		}
	}
	rp.advance()
}

// advance moves past the log's messages that the run has produced, and past those that their sync has skipped.
func (rp *replayer) advance() {
	for ; rp.at < len(rp.messages); rp.at++ {
		m := &rp.messages[rp.at]
		simulated, rest := rp.unmatched[m.key], rp.syncRest(rp.at)
		expected := func(s message) bool {
			return slices.ContainsFunc(rest, func(j int) bool { return rp.messages[j].matches(&s) })
		}
		if found := slices.IndexFunc(simulated, func(s message) bool { return m.matches(&s) }); found >= 0 {
			// Drop the run's messages before the match, unless the log has them later in the same sync.
			kept := slices.DeleteFunc(slices.Clone(simulated[:found]), func(s message) bool {
				return m.is(startsSync) || !expected(s)
			})
			rp.unmatched[m.key] = append(kept, simulated[found+1:]...)
			continue
		}
		overtaken := !m.is(startsSync) && len(simulated) > 0 &&
			!slices.ContainsFunc(simulated, func(s message) bool { return !expected(s) })
		if !rp.abandoned[rp.at] && (!overtaken || m.Text == ignored) {
			return
		}
	}
}

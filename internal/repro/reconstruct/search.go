package reconstruct

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

// perturbation overrides one of the replayer's default choices, just before the message with the index at. It is tied
// to the log and not to a step, so it keeps its meaning when an earlier perturbation changes the run.
type perturbation struct {
	at   int
	kind perturbationKind
	// target is whose steps are affected. from is the message at which a holdBack begins.
	target target
	from   int
}

// target selects the steps of a process. If watched is set, it selects only the process's watch of that kind.
type target struct{ process, watched string }

type perturbationKind int

const (
	// runAhead lets a process take all the steps that it can. Without a target, all processes whose log is not
	// followed do.
	runAhead perturbationKind = iota
	// holdBack keeps the target's steps from being taken.
	holdBack
	// deliverOne and deliverAll deliver the waiting events of a watch.
	deliverOne
	deliverAll
	// failReply injects an API error after the write has taken effect, and not before.
	failReply
	// editObject changes the object whose sync is under way, so that another sync follows at once.
	editObject
	// skipSync gives up on the rest of a sync at once.
	skipSync
	// commitBeforeCrash lets the pending writes of a sidecar take effect before it crashes.
	commitBeforeCrash
)

func (rp *replayer) perturb(p perturbation) {
	if p.kind == editObject {
		rp.touch(&rp.messages[p.at])
	}
	for range maxSteps {
		var step *trace.Step
		switch {
		case p.kind == runAhead && p.target == target{}:
			step = rp.unloggedStep(nil)
		case p.kind == runAhead:
			step = rp.firstFree(func(s *trace.Step) bool {
				return s.Process == p.target.process &&
					(!rp.isLogged(s) || s.Kind != trace.Watch && rp.owners[s].volume == rp.messages[p.at].key.volume)
			})
		case p.kind == deliverOne || p.kind == deliverAll || p.kind == editObject:
			step = rp.firstFree(func(s *trace.Step) bool {
				return s.Kind == trace.Watch && target{s.Process, s.Object.Kind} == p.target
			})
		case p.kind == skipSync:
			rp.abandon(p.at)
		}
		if step == nil {
			return
		}
		// Stop after a sidecar's patch, because the sidecar would log as soon as it got the reply.
		rp.take(step)
		if p.kind == deliverOne || rp.isLogged(step) && step.Verb == "patch" {
			return
		}
	}
}

// Runner calls drive on a new cluster that keeps its logs. It returns the record of the run, or nil if the cluster
// refused a command or the run was undecided.
type Runner func(drive func(schedule.Hooks)) *record.Run

// attempt is one replay, and how well it matches the log.
type attempt struct {
	alignment
	perturbations []perturbation
	record        *record.Run
	busy          [][]string
}

// searchSteps is the budget of a search. It counts steps and not time, so that the result is repeatable.
const searchSteps = 80_000

// search is a greedy local search. For each message that the best replay misses it tries some perturbations, and
// keeps each one that improves the match.
func (r *reconstruction) search(run Runner, setup []record.Command) (best attempt, runs int) {
	left := searchSteps
	try := func(perturbations []perturbation) bool {
		var rp *replayer
		record := run(func(hooks schedule.Hooks) { r.replay(hooks, setup, perturbations, &rp) })
		runs, left = runs+1, left-100
		if record == nil {
			return false
		}
		left -= len(record.Trace)
		found := r.alignWith(rp.simulated)
		if best.record != nil && (found.score < best.score || found.score == best.score && found.overrun >= best.overrun) {
			return false
		}
		best = attempt{found, perturbations, record, rp.busy}
		return true
	}
	accepted := try(r.initialPerturbations())
	if !accepted {
		return best, runs
	}
	for _, a := range r.actions {
		if words := a.build().Words; words[0] == "crash" && a.at > 0 && left > searchSteps/2 &&
			(best.count < len(r.messages) || best.overrun > 0) {
			try(append(slices.Clip(best.perturbations),
				perturbation{at: a.at, kind: commitBeforeCrash, target: target{process: words[1]}}))
		}
	}
	// Try the likeliest perturbations at every miss before trying the others at any.
	tried := map[perturbation]bool{}
	for _, depth := range []int{4, 12, 100} {
		for i := 0; i < len(r.messages) && left > 0; i++ {
			if j := r.previous(i); best.matched[i] || j >= 0 && !best.matched[j] && r.syncStart(i) <= j && depth < 100 {
				continue
			}
			candidates := r.candidates(i, best)
			for _, p := range candidates[:min(depth, len(candidates))] {
				if tried[p] || left <= 0 || best.matched[i] {
					continue
				}
				tried[p] = true
				improved := try(append(slices.Clip(best.perturbations), p))
				if improved {
					clear(tried)
				}
			}
		}
	}
	return best, runs
}

// finalizerOwners names the process that removes each of a volume's finalizers.
var finalizerOwners = []struct{ finalizer, process string }{
	{"pv-protection", string(names.PVProtection)},
	{"external-provisioner", provisioner},
}

// initialPerturbations returns those that the log plainly calls for. A PVC that is provisioned twice must have
// changed during its first sync. A patch that is refused for adding a finalizer must have come just after that
// finalizer was removed.
func (r *reconstruction) initialPerturbations() (all []perturbation) {
	for i := range r.messages {
		if r.messages[i].Text == "Volume saved" && r.startsAgain(i) {
			all = append(all, perturbation{at: i, kind: editObject, target: target{provisioner, names.PVC}})
		}
		for _, owner := range finalizerOwners {
			if strings.Contains(r.messages[i].Detail, owner.finalizer) {
				all = append(all, perturbation{at: i, kind: runAhead, target: target{process: owner.process}})
			}
		}
	}
	return all
}

func (r *reconstruction) startsAgain(i int) bool {
	return slices.ContainsFunc(r.messages[i:], func(m message) bool { return m.key == r.messages[i].key && m.is(startsSync) })
}

// candidates lists the perturbations that might produce message i, the likeliest first.
func (r *reconstruction) candidates(i int, last attempt) (all []perturbation) {
	m := &r.messages[i]
	start := r.syncStart(i)
	previous := max(r.previous(start), 0)
	own := target{m.Sidecar, m.Kind}
	if strings.Contains(m.Detail, "finalizers") || strings.Contains(m.Detail, "NotFound") ||
		strings.Contains(m.Detail, "Conflict") {
		all = append(all, perturbation{at: r.firstOfError(i), kind: runAhead})
	}
	for _, j := range r.syncRest(max(r.syncStart(previous), 0)) {
		if r.messages[j].APIFault != "" {
			all = append(all, perturbation{at: j, kind: failReply})
		}
	}
	// Events that come during a sync are seen together by the next.
	ending := r.burstStart(previous)
	all = append(all,
		perturbation{at: i, kind: skipSync},
		perturbation{at: ending, kind: deliverAll, target: own},
		perturbation{at: start, kind: runAhead},
		perturbation{at: ending, kind: deliverOne, target: own},
		perturbation{at: ending, kind: runAhead},
		perturbation{at: ending, kind: editObject, target: own})
	for _, kind := range []string{names.PV, names.VA, names.PVC} {
		// The attacher does not watch PVCs.
		if watch := (target{m.Sidecar, kind}); watch != own && watch != (target{attacher, names.PVC}) {
			all = append(all,
				perturbation{at: i, kind: holdBack, target: watch, from: r.syncStart(previous)},
				perturbation{at: start, kind: deliverAll, target: watch})
		}
	}
	var processes []string
	for _, busy := range last.busy[r.syncStart(previous) : i+1] {
		processes = append(processes, busy...)
	}
	processes = append(processes, string(names.PVProtection), string(names.Binder), string(names.AttachDetach),
		provisioner, attacher)
	for _, process := range slices.Compact(slices.Sorted(slices.Values(processes))) {
		if _, logged := r.levels[process]; !logged {
			all = append(all, perturbation{at: i, kind: holdBack, target: target{process: process},
				from: r.syncStart(previous)})
		}
		if slices.Contains(last.busy[i], process) && process != m.Sidecar {
			all = append(all, perturbation{at: i, kind: runAhead, target: target{process: process}})
		}
	}
	return all
}

// burstStart returns the first of the messages that a sync logged together with message i, with no step in between.
func (r *reconstruction) burstStart(i int) int {
	for j := r.previous(i); j >= 0 && !r.messages[i].is(startsSync) &&
		r.messages[i].Time-r.messages[j].Time < time.Millisecond/2; j = r.previous(j) {
		i = j
	}
	return i
}

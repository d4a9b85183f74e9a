package reconstruct

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/sim/trace"
)

// Draft is a script that follows a log.
type Draft struct {
	reconstruction *reconstruction
	Commands       []record.Command
	// Runs counts the runs of the search and of the shrinking.
	Runs int
}

// shrinkSteps is the budget of the shrinking, as searchSteps is that of the search.
const shrinkSteps = 130_000

// Follow searches for a run whose sidecars log the same flow messages as l, and shrinks it to a script. The search
// uses run, which must stop as soon as drive returns. The shrinking uses finish, which must also let the cluster come
// to rest, as it does at the end of a script.
func (l *Log) Follow(run, finish Runner) (*Draft, error) {
	inv, err := newInventory(l)
	if err != nil {
		return nil, err
	}
	r := newReconstruction(inv)
	best, runs := r.search(run, inv.setupCommands())
	if best.record == nil {
		return nil, errors.New("the simulated cluster does not accept what the log describes")
	}
	draft := &Draft{reconstruction: r, Runs: runs}
	best.record.End = len(best.record.Trace)
	for i, a := range best.record.Actions {
		best.record.Actions[i].ByUser = !isTouch(a.Command)
	}
	baseline := best.alignment
	shrinker := schedule.Shrinker{KeepUser: true, KeepApart: true, MaxTries: max(20, shrinkSteps/len(best.record.Trace))}
	shrinker.Try = func(drive func(schedule.Hooks)) (*record.Run, bool) {
		draft.Runs++
		record := finish(drive)
		if record == nil {
			return nil, false
		}
		found := r.align(record.Trace)
		// The first try repeats the whole run by selectors. No script can match better, so if it is worse than the
		// search's run it becomes the baseline.
		if draft.Runs == runs+1 && !r.closeEnough(found, baseline) {
			baseline = found
		}
		return record, r.closeEnough(found, baseline)
	}
	draft.Commands, err = shrinker.Shrink(best.record)
	return draft, err
}

// closeEnough reports whether a shorter script matches the log nearly as well as the baseline. It may not lose an
// error.
func (r *reconstruction) closeEnough(found, baseline alignment) bool {
	// In a long log, a few routine lines are not worth the holds that put them in order.
	least := baseline.count
	if total := len(r.messages); total > 100 {
		least = min(least, total*96/100)
	}
	return found.score-found.count >= baseline.score-baseline.count && found.count >= least &&
		found.overrun <= baseline.overrun &&
		found.extra <= baseline.extra+5+baseline.count/5
}

// Why returns the evidence in the log for a command, or "". It returns each sentence only once, so call it for the
// commands in order.
func (d *Draft) Why(command record.Command) string {
	var reasons []string
	for i := range d.reconstruction.actions {
		a := &d.reconstruction.actions[i]
		words := a.build().Words
		ofVolume := a.onPVOf != nil && slices.ContainsFunc(command.Words, func(w string) bool {
			return strings.HasPrefix(w, names.PV+"/")
		})
		sameTarget := ofVolume || slices.ContainsFunc(command.Words, func(w string) bool { return sameObject(w, words[1]) })
		if a.why != "" && words[0] == command.Words[0] && sameTarget {
			reasons, a.why = append(reasons, a.why), ""
			if ofVolume || words[0] == "start" || words[0] == "crash" {
				break
			}
		}
	}
	if isTouch(command) {
		d.reconstruction.assume("an edit for each sync that has no cause in the log, such as a relist")
		return "Something that the log does not show makes the sidecar look again."
	}
	return strings.Join(reasons, " ")
}

func isTouch(command record.Command) bool {
	return command.Words[0] == "patch" && strings.Contains(command.Words[len(command.Words)-1], touchKey)
}

// sameObject compares two references without their namespaces, which only some commands include.
func sameObject(a, b string) bool {
	first, second := strings.Split(a, "/"), strings.Split(b, "/")
	return first[0] == second[0] && first[len(first)-1] == second[len(second)-1]
}

// Match says how much of a log a run reproduces.
type Match struct {
	Matched, Total, Extra int
	// Sidecars lists those that have messages in the log.
	Sidecars []string
	// Missed has "FILE:LINE: message" for each message that was not matched.
	Missed  []string
	Assumed []string
}

// Match compares a run with the log.
func (d *Draft) Match(steps trace.Trace) Match {
	r := d.reconstruction
	found := r.align(steps)
	match := Match{Matched: found.count, Total: len(r.messages), Extra: found.extra}
	for _, sidecar := range []string{provisioner, attacher} {
		level, logged := r.levels[sidecar]
		if logged {
			match.Sidecars = append(match.Sidecars, sidecar)
		}
		// A piece of a -v=5 log may happen to have no line of that level.
		if logged && level < 5 && r.lacksVerboseLines(sidecar) {
			r.assume("all that the %s logs above -v=%d, such as the driver's answers: -v=5 gives a closer match",
				sidecar, level)
		} else if logged && level < 4 {
			r.assume("all that the %s logs above -v=%d: unless the log is a few lines cut from one at -v=5, "+
				"that level gives a closer match", sidecar, level)
		}
		for _, v := range r.volumes {
			if count := found.afterSilence[sidecarVolume{sidecar, v}]; count > 0 {
				r.assume("that the log lacks lines around the %s's restart: the run goes on to say %d more of %s",
					sidecar, count, v.ref())
			}
		}
	}
	for i := range r.messages {
		m := &r.messages[i]
		if m.Code == "DeadlineExceeded" {
			r.assume("that a call which timed out had its effect")
		}
		if !found.matched[i] {
			match.Missed = append(match.Missed, fmt.Sprintf("%s:%d: %s", r.files[m.File], m.Line, printable(m.String())))
		}
	}
	match.Assumed = r.assumed
	return match
}

// printable makes a log's text safe for one line of a script or of a terminal.
func printable(text string) string {
	const longest = 300
	runes := []rune(terminal.Blank(text))
	return string(runes[:min(len(runes), longest)])
}

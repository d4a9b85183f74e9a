package reconstruct

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim/trace"
)

// Draft is a script that follows a log.
type Draft struct {
	plot     *plot
	Commands []record.Command
	// Runs counts the runs of the search and of the shrinking.
	Runs int
}

// shrinkSteps bounds the shrinking, as searchSteps does the search.
const shrinkSteps = 130_000

// Follow searches for a run that says what the log says, and shrinks it. Run stops where its
// driver does, and finish also lets the cluster come to rest.
func (l *Log) Follow(run, finish Runner) (*Draft, error) {
	c, err := newCast(l)
	if err != nil {
		return nil, err
	}
	p := newPlot(c)
	best, runs := p.search(run, c.setting())
	if best.record == nil {
		return nil, errors.New("the simulated cluster does not accept what the log describes")
	}
	draft := &Draft{plot: p, Runs: runs}
	best.record.End = len(best.record.Trace)
	for i, deed := range best.record.Actions {
		best.record.Actions[i].ByUser = !isTouch(deed.Command)
	}
	bar := best.alignment
	shrinker := schedule.Shrinker{KeepUser: true, KeepApart: true, MaxTries: max(20, shrinkSteps/len(best.record.Trace))}
	shrinker.Try = func(drive func(schedule.Hooks)) (*record.Run, bool) {
		draft.Runs++
		record := finish(drive)
		if record == nil {
			return nil, false
		}
		found := p.align(record.Trace)
		// The first try takes every step by name. What that loses, no script can keep.
		if draft.Runs == runs+1 && !p.nearly(found, bar) {
			bar = found
		}
		return record, p.nearly(found, bar)
	}
	draft.Commands, err = shrinker.Shrink(best.record)
	return draft, err
}

// nearly reports whether a shorter script's run is close enough to the longer one's.
func (p *plot) nearly(found, bar alignment) bool {
	// In a long log, a few routine lines are not worth the holds that put them in order.
	least := bar.count
	if total := len(p.messages); total > 100 {
		least = min(least, total*96/100)
	}
	return found.worth-found.count >= bar.worth-bar.count && found.count >= least && found.overrun <= bar.overrun &&
		found.extra <= bar.extra+5+bar.count/5
}

// Why is the evidence for a command, or empty. Each sentence is given once.
func (d *Draft) Why(command record.Command) string {
	var reasons []string
	for i := range d.plot.deeds {
		deed := &d.plot.deeds[i]
		words := deed.make().Words
		ofVolume := strings.HasPrefix(words[1], volumeOf) && slices.ContainsFunc(command.Words, func(w string) bool { return strings.HasPrefix(w, "pv/") })
		if deed.why != "" && words[0] == command.Words[0] && (ofVolume || slices.ContainsFunc(command.Words, func(w string) bool { return sameObject(w, words[1]) })) {
			reasons, deed.why = append(reasons, deed.why), ""
			if ofVolume || words[0] == "start" || words[0] == "crash" {
				break
			}
		}
	}
	if isTouch(command) {
		d.plot.assume("an edit for each sync that has no cause in the log, such as a relist")
		return "Something that the log does not show makes the sidecar look again."
	}
	return strings.Join(reasons, " ")
}

func isTouch(command record.Command) bool {
	return command.Words[0] == "patch" && strings.Contains(command.Words[len(command.Words)-1], touchKey)
}

// sameObject ignores namespaces, which only some commands spell.
func sameObject(a, b string) bool {
	first, second := strings.Split(a, "/"), strings.Split(b, "/")
	return first[0] == second[0] && first[len(first)-1] == second[len(second)-1]
}

// Match is how much of a log a run says.
type Match struct {
	Matched, Total, Extra int
	// Sidecars are those that the log is of.
	Sidecars []string
	// Missed has "FILE:LINE: message" for each of the others.
	Missed  []string
	Assumed []string
}

// Match compares a run with the log.
func (d *Draft) Match(steps trace.Trace) Match {
	p := d.plot
	found := p.align(steps)
	match := Match{Matched: found.count, Total: len(p.messages), Extra: found.extra}
	for _, sidecar := range []string{provisioner, attacher} {
		level, logged := p.levels[sidecar]
		if logged {
			match.Sidecars = append(match.Sidecars, sidecar)
		}
		// A piece of a -v=5 log may happen to have no line of that level.
		if logged && level < 5 && p.isQuiet(sidecar) {
			p.assume("all that the %s logs above -v=%d, such as the driver's answers: -v=5 gives a closer match", sidecar, level)
		} else if logged && level < 4 {
			p.assume("all that the %s logs above -v=%d: unless the log is a few lines cut from one at -v=5, that level gives a closer match", sidecar, level)
		}
		for _, v := range p.volumes {
			if count := found.beyond[subject{sidecar, v}]; count > 0 {
				p.assume("that the log lacks lines around the %s's restart: the run goes on to say %d more of %s", sidecar, count, v.ref())
			}
		}
	}
	for i := range p.messages {
		m := &p.messages[i]
		if m.Code == "DeadlineExceeded" {
			p.assume("that a call which timed out had its effect")
		}
		if !found.matched[i] {
			match.Missed = append(match.Missed, fmt.Sprintf("%s:%d: %s", p.files[m.File], m.Line, printable(m.String())))
		}
	}
	match.Assumed = p.assumed
	return match
}

// printable makes a log's text safe for one line of a script or of a terminal.
func printable(text string) string {
	const longest = 300
	runes := []rune(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "?")))
	return string(runes[:min(len(runes), longest)])
}

package schedule

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// draft is a script that is known to go wrong.
type draft struct {
	*Shrinker
	lines []line
	run   *record.Run
	// starts holds the length of the trace at each line.
	starts []int
}

// offer keeps lines if they still go wrong.
func (d *draft) offer(lines []line) bool {
	if d.run != nil && d.spent() {
		return false
	}
	var starts []int
	run, ok := d.try(func(hooks Hooks) {
		for _, l := range lines {
			starts = append(starts, len(hooks.World.Trace()))
			hooks.Do(l.command())
		}
	})
	if ok {
		d.lines, d.run, d.starts = lines, run, starts
	}
	return ok
}

func (d *draft) replace(from, to int, with ...line) bool {
	return d.offer(slices.Concat(d.lines[:from], with, d.lines[to:]))
}

// polish turns a plan into the script that a person would have written.
func (s *Shrinker) polish(p plan) ([]record.Command, error) {
	d := &draft{Shrinker: s}
	if !d.offer(linesOf(p)) {
		return nil, errors.New("the shrunk run, as a script, does not go wrong again")
	}
	s.tries = min(s.tries, s.budget()*2/3)
	if len(d.lines) > 40 {
		d.dropDrains()
	}
	d.dropLines()
	d.moveRules()
	for before := len(d.lines) + 1; len(d.lines) < before; {
		before = len(d.lines)
		d.simplify()
		d.dropLines()
		d.useUntil()
	}
	s.tries = min(s.tries, s.budget()*9/10)
	d.merge()
	d.shortenNames()
	return commandsOf(d.lines), nil
}

func (d *draft) dropLines() {
	for i := len(d.lines) - 1; i >= 0; i-- {
		if (!d.KeepUser || !d.lines[i].byUser) && (!d.KeepApart || !d.onlyWait(i)) {
			d.replace(i, i+1)
		}
	}
}

func (l line) waits() bool {
	return l.is("settle") || l.is("advance") || l.is("until") || l.is("step") && l.selector.Process == ""
}

// onlyWait reports whether a line is all that lets the cluster run between a new claim or pod and the next deed.
func (d *draft) onlyWait(i int) bool {
	from := i
	for from > 0 && !d.lines[from].byUser {
		from--
	}
	to := slices.IndexFunc(d.lines[i:], func(l line) bool { return l.byUser })
	last := d.lines[from]
	made := last.is("apply") && (strings.HasPrefix(last.Words[1], "pvc/") || strings.HasPrefix(last.Words[1], "pod/"))
	return made && to > 0 && d.lines[i].waits() && !slices.ContainsFunc(slices.Concat(d.lines[from:i], d.lines[i+1:i+to]), line.waits)
}

// dropDrains removes in stretches the lines that only take free steps. A long script has too many to try one by one.
func (d *draft) dropDrains() {
	for size := len(d.lines); size >= 8; size /= 2 {
		for end := len(d.lines); end > 0; end = min(end-size, len(d.lines)) {
			var rest []line
			for i, l := range d.lines {
				drains := l.is("step") && l.selector.Process == "" && i+1 < len(d.lines) && !d.lines[i+1].byUser
				if i < end-size || i >= end || !drains {
					rest = append(rest, l)
				}
			}
			if len(rest) < len(d.lines) {
				d.offer(rest)
			}
		}
	}
}

// moveRules puts each hold and fault just before the command in which it fires, where it has fewer steps to skip.
func (d *draft) moveRules() {
	for i := len(d.lines) - 1; i >= 0; i-- {
		rule := d.lines[i]
		if !rule.is("hold") && !rule.is("fail") {
			continue
		}
		// A hold counts steps as they arise, and a fault as they are taken.
		var moments []int
		var steps []*trace.Step
		for _, wait := range d.run.Waits {
			if wait.Step.Selector() == rule.selector && (rule.is("hold") || wait.Step.N > 0) {
				moments, steps = append(moments, wait.From), append(steps, wait.Step)
				if rule.is("fail") {
					moments[len(moments)-1] = wait.Step.N - 1
				}
			}
		}
		if rule.skip >= len(steps) {
			continue
		}
		to := i
		for to+1 < len(d.lines) && d.starts[to+1] <= moments[rule.skip] {
			to++
		}
		for _, step := range steps[:rule.skip] {
			if step.N <= d.starts[to] {
				rule.skip--
			}
		}
		if to > i+1 {
			d.offer(slices.Concat(d.lines[:i], d.lines[i+1:to], []line{rule}, d.lines[to:]))
		}
	}
}

func (d *draft) simplify() {
	for i := range d.lines {
		l := d.lines[i]
		switch {
		case l.is("step") && l.selector.Process == "":
			d.replace(i, i+1, say("settle"))
		case l.is("advance") && !d.replace(i, i+1, say("settle")):
			span, _ := time.ParseDuration(l.Words[1]) // linesOf wrote it.
			for _, unit := range []time.Duration{time.Minute, 10 * time.Second, time.Second} {
				if round := (span + unit - 1).Truncate(unit); round == span || span > unit/2 && d.replace(i, i+1, say("advance", round.String())) {
					break
				}
			}
		case l.is("hold"):
			l.times = 0
			if d.lines[i].times > 0 {
				d.replace(i, i+1, l)
			}
			l = d.lines[i]
			if l.skip > 0 {
				l.skip = 0
				d.replace(i, i+1, l)
			}
		}
	}
}

// useUntil says "run up to here" in place of "hold what comes next, and settle".
func (d *draft) useUntil() {
	for i := len(d.lines) - 2; i >= 0; i-- {
		if i >= len(d.lines) || !d.lines[i].is("hold") {
			continue
		}
		held := d.lines[i].selector
		wait := i + slices.IndexFunc(d.lines[i:], func(l line) bool { return l.is("settle") || l.is("step") && l.selector.Process == "" })
		if wait < i {
			continue
		}
		first := slices.IndexFunc(d.run.Waits, func(w record.Wait) bool {
			return w.Step.Selector() == held && w.From >= d.starts[wait] && (w.Step.N == 0 || wait+1 == len(d.lines) || w.Step.N > d.starts[wait+1])
		})
		if first < 0 || d.run.Waits[first].From >= len(d.run.Trace) {
			continue
		}
		cause := &d.run.Trace[d.run.Waits[first].From]
		if cause.Kind == trace.Time || cause.Kind == trace.Note {
			continue
		}
		until := say("until")
		until.selector = cause.Selector()
		rest := slices.DeleteFunc(slices.Clone(d.lines[wait+1:]), func(l line) bool { return l.is("step") && l.selector == held })
		d.offer(slices.Concat(d.lines[:i], d.lines[i+1:wait], []line{until}, rest))
	}
}

// merge joins neighbours that one command can say.
func (d *draft) merge() {
	for i := len(d.lines) - 1; i > 0; i-- {
		a, b := d.lines[i-1], d.lines[i]
		flagged := slices.ContainsFunc(slices.Concat(a.Words, b.Words), func(word string) bool { return strings.HasPrefix(word, "-") })
		switch {
		case a.Words[0] != b.Words[0] || flagged || d.KeepApart && !a.is("advance"):
		case a.is("apply") || a.is("delete"):
			a.Command = record.Command{Words: slices.Concat(a.Words, b.Words[1:]), Manifests: slices.Concat(a.Manifests, b.Manifests)}
			d.replace(i-1, i+1, a)
		case a.is("advance"):
			first, _ := time.ParseDuration(a.Words[1])
			second, _ := time.ParseDuration(b.Words[1])
			d.replace(i-1, i+1, say("advance", (first+second).String()))
		}
	}
}

var generatedName = regexp.MustCompile(`^(pvc|csi)-[0-9a-f]{8}`)

// shortenNames leaves out an object's name where its kind says enough, and cuts generated names as the story does.
func (d *draft) shortenNames() {
	var tried []trace.Ref
	for _, l := range slices.Clone(d.lines) {
		object := l.selector.Object
		if object.Name == "" || slices.Contains(tried, object) {
			continue
		}
		tried = append(tried, object)
		shorter := []trace.Ref{{Kind: object.Kind}}
		if object.Kind == "volume" {
			shorter[0].Kind = ""
		}
		if short := generatedName.FindString(object.Name); short != "" {
			shorter = append(shorter, trace.Ref{Kind: object.Kind, Name: short})
		}
		for _, name := range shorter {
			lines := slices.Clone(d.lines)
			for i := range lines {
				if lines[i].selector.Object == object {
					lines[i].selector.Object = name
				}
			}
			if d.offer(lines) {
				break
			}
		}
	}
}

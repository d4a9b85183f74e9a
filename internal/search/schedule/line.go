package schedule

import (
	"slices"
	"strconv"
	"strings"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// line is a command of the script that is being polished.
type line struct {
	record.Command
	// selector is set for a hold, a fail or a step, and follows Words[0].
	selector    trace.Selector
	skip, times int
	byUser      bool
}

func say(words ...string) line { return line{Command: record.Command{Words: words}} }

func (l line) is(verb string) bool { return l.Words[0] == verb }

func (l line) command() record.Command {
	if l.selector.Process == "" {
		return l.Command
	}
	words := slices.Concat(l.Words[:1], strings.Fields(l.selector.String()), l.Words[1:])
	if l.skip > 0 {
		words = append(words, "--skip", strconv.Itoa(l.skip))
	}
	if l.times > 0 {
		words = append(words, "--times", strconv.Itoa(l.times))
	}
	return record.Command{Words: words}
}

func commandsOf(lines []line) []record.Command {
	var commands []record.Command
	for _, l := range lines {
		commands = append(commands, l.command())
	}
	return commands
}

// linesOf says in commands exactly what plan.play does.
func linesOf(p plan) []line {
	var early, rules, rest []line
	drain := say("step", "--all")
	for _, it := range p {
		named := func(words ...string) line { return line{Command: record.Command{Words: words}, selector: it.selector} }
		switch it.kind {
		case pin, block:
			hold := named("hold")
			hold.skip, hold.times = it.skip, 1
			rules = append(rules, hold)
			if it.kind == pin {
				rest = append(rest, drain, named("step"))
			}
		case fault:
			fail := named("fail", "--code", it.failure.Code)
			// The text of a driver's error, where it came from a log.
			if text := it.failure.Message; it.selector.Object.Kind == "volume" && text != "" && !strings.Contains(text, "injected") {
				fail.Words = append(fail.Words, "--message", text)
			}
			fail.skip = it.skip
			// A series of like faults is one command.
			if at := slices.IndexFunc(rules, func(l line) bool {
				return l.selector == fail.selector && slices.Equal(l.Words, fail.Words) && l.skip+max(l.times, 1) == fail.skip
			}); at >= 0 {
				rules[at].times = max(rules[at].times, 1) + 1
				continue
			}
			rules = append(rules, fail)
		case pause:
			rest = append(rest, drain, say("advance", it.span.String()))
		case deed:
			if l := (line{Command: it.deed.Command, byUser: it.deed.ByUser}); it.deed.Early {
				early = append(early, l)
			} else {
				rest = append(rest, drain, l)
			}
		}
	}
	return slices.Concat(early, rules, rest, []line{drain})
}

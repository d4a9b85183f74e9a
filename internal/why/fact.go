package why

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/sim/trace"
)

// fact is one line of an explanation, with the facts that cause it. One without causes is a root cause.
type fact struct {
	text   string
	causes []fact
	// subject is set if the fact is the status of an object that is being explained.
	subject trace.Ref
	// open is set if neither the fact nor its causes say what the root cause is. A filler is an open fact that is left
	// out if there is anything else to say.
	open, filler bool
	// quoted is the message of a status or an Event that the text repeats.
	quoted   string
	blockers []Blocker
}

func (f fact) unresolved() fact {
	f.open = true
	return f
}

func (f fact) quoting(message string) fact {
	f.quoted = message
	return f
}

// found reports whether some branch ends at a root cause.
func (f fact) found() bool { return !f.open && (len(f.causes) == 0 || anyFound(f.causes)) }

func anyFound(facts []fact) bool { return slices.ContainsFunc(facts, fact.found) }

// mentionsOthers reports whether a fact explains another object, or quotes one. No other chain will do that again.
func (f fact) mentionsOthers() bool {
	return f.leadsOn() || f.quoted != "" || slices.ContainsFunc(f.causes, fact.mentionsOthers)
}

// driverError returns the part of a message that a driver wrote, or else all of it.
func driverError(message string) string {
	return message[max(strings.Index(message, "rpc error: "), 0):]
}

// leadsOn reports whether a fact goes on to explain another object.
func (f fact) leadsOn() bool {
	return f.subject != trace.Ref{} || slices.ContainsFunc(f.causes, fact.leadsOn)
}

// quotes reports whether some facts already have a message, or the error that it wraps.
func quotes(facts []fact, message string) bool {
	return slices.ContainsFunc(facts, func(f fact) bool {
		return f.quoted != "" && strings.Contains(message, driverError(f.quoted)) || quotes(f.causes, message)
	})
}

func factf(format string, values ...any) fact { return fact{text: fmt.Sprintf(format, values...)} }

func (f fact) because(causes ...fact) fact {
	f.causes = append(f.causes, causes...)
	return f
}

// maxBranches keeps an answer short enough to read.
const maxBranches = 5

func truncate(facts []fact) []fact {
	if len(facts) <= maxBranches {
		return facts
	}
	return append(facts[:maxBranches:maxBranches], factf("and %d more", len(facts)-maxBranches).unresolved())
}

// explainEach explains only the first few items. An item that was explained but not shown would later be referred to as
// "see above".
func explainEach[T any](items []T, follow func(T) fact) (facts []fact) {
	for _, item := range items[:min(len(items), maxBranches)] {
		facts = append(facts, follow(item))
	}
	if len(items) > maxBranches {
		facts = append(facts, factf("and %d more", len(items)-maxBranches).unresolved())
	}
	return facts
}

func render(chains []fact) string {
	var lines []string
	var draw func(f fact, first, rest string)
	draw = func(f fact, first, rest string) {
		lines = append(lines, first+Printable(f.text))
		for i, cause := range f.causes {
			if i < len(f.causes)-1 {
				draw(cause, rest+"├ ", rest+"│ ")
			} else {
				draw(cause, rest+"└ ", rest+"  ")
			}
		}
	}
	for _, chain := range chains {
		draw(chain, "", "")
	}
	return strings.Join(lines, "\n")
}

var (
	// generatedName matches the names that printed traces shorten. Scripts accept the short form.
	generatedName = regexp.MustCompile(`\b((?:pvc|csi|snapshot|snapcontent)-[0-9a-f]{8})(?:[0-9a-f]{56}|(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b`)
	rpcError      = regexp.MustCompile(`rpc error: code = (\w+) desc = `)
)

// Printable shortens generated names and errors of gRPC, and makes the text safe for one line of a terminal.
func Printable(text string) string {
	return terminal.OneLine(rpcError.ReplaceAllString(generatedName.ReplaceAllString(text, "$1"), "$1: "))
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// formatTime formats a virtual time as the first column of a printed trace does.
func formatTime(t time.Duration) string {
	if t < time.Minute {
		return fmt.Sprintf("%.3fs", t.Truncate(time.Millisecond).Seconds())
	}
	return t.Truncate(time.Millisecond).String()
}

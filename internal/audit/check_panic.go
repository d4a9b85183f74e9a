package audit

import (
	"fmt"
	"strings"

	"github.com/csisim/csisim/sim/trace"
)

var panicked = invariant{
	Check: Check{Name: "panic", Summary: "No process panics."},
	count: countSteps(trace.Start), noCase: "no process ran",
	step: func(l *ledger, step *trace.Step) {
		if step.Kind != trace.Crash || step.Failure == nil || step.Failure.Code != "Panic" {
			return
		}
		headline, stack, _ := strings.Cut(step.Failure.Message, "\n")
		i := incident{blame: blameOf(step.Process), cause: "a panic", object: step.Process, steps: []int{step.N}}
		// The value often names an object, while the place is the same every time.
		if function := panickingFunction(stack); function != "" {
			i.cause += " in " + function
		}
		i.message = fmt.Sprintf("%s died of %s: %s", step.Process, i.cause, strings.TrimPrefix(headline, "panic: "))
		for n := step.N - 1; n > 0 && len(i.steps) < 3; n-- {
			if s := l.at(n); s.Process == step.Process || s.Peer == step.Process {
				i.steps = append(i.steps, n)
			}
		}
		l.file(i)
	},
}

// panickingFunction gives the innermost function outside the runtime. In a stack, each
// function is followed by its file on an indented line.
func panickingFunction(stack string) string {
	lines := strings.Split(stack, "\n")
	for i := 0; i+1 < len(lines); i++ {
		if strings.HasPrefix(lines[i+1], "\t") && strings.Contains(lines[i+1], ".go:") && !strings.HasPrefix(lines[i], "runtime.") {
			return lines[i][strings.LastIndexByte(lines[i], '/')+1:]
		}
	}
	return ""
}

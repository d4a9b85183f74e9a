package assertions

import (
	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

// Audit runs the checks of docs/checks.md over a trace. It returns the findings in the order in which they were
// detected, with at most one for each group and object.
//
// Set atRest if the trace ends after faults have stopped and every retry has had its turn. Only then is the final
// state judged, because before that a leak cannot be told from work that is still under way.
func Audit(steps trace.Trace, atRest bool) []trace.Finding {
	return audit.Judge(steps, atRest).Findings
}

// Unchecked returns, by name, the checks that this trace cannot decide, each with the reason. Such a check still
// reports what the CSI calls alone prove, but the absence of a finding means nothing.
func Unchecked(steps trace.Trace) map[string]string {
	return audit.Unchecked(steps)
}

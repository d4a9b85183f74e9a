package assertions

import (
	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

// Judgement is audit.Judgement.
type Judgement = audit.Judgement

// Check is audit.Check.
type Check = audit.Check

// Checks is audit.TraceChecks.
func Checks() []Check { return audit.TraceChecks() }

// Judge is audit.Judge.
func Judge(steps trace.Trace, atRest bool) Judgement { return audit.Judge(steps, atRest) }

// JudgeEnd is audit.JudgeEnd.
func JudgeEnd(steps, reference trace.Trace) Judgement { return audit.JudgeEnd(steps, reference) }

// SameEnd returns the findings of audit.JudgeEnd.
func SameEnd(steps, reference trace.Trace) []trace.Finding {
	return audit.JudgeEnd(steps, reference).Findings
}

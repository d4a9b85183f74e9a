package audit

import (
	"cmp"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/sim/trace"
)

// Judgement is what the checks made of a trace. No check is in both maps.
type Judgement struct {
	Findings []trace.Finding
	// Judged has, by check, the number of cases that it judged.
	Judged map[string]int
	// NotChecked says, by check, why its silence means nothing: the run had no case for it, or
	// the trace cannot decide its cases.
	NotChecked map[string]string
	// Undecidable lists the checks of NotChecked that no run with this driver can decide.
	Undecidable []string
}

// Judge is Audit with an account of every check. The end-state check needs a second run, so it
// is not checked here: see JudgeEnd.
func Judge(steps trace.Trace, atRest bool) Judgement {
	au := runChecksOn(steps, atRest)
	judgement := Judgement{Findings: au.findings, Judged: map[string]int{}, NotChecked: map[string]string{}}
	found := map[string]int{}
	for _, finding := range au.findings {
		found[finding.Check]++
	}
	for _, check := range invariants {
		cases := au.cases[check]
		if check.count != nil {
			cases = check.count(au)
		}
		// A finding is a judged case, whatever else the trace leaves open.
		if why := au.whyNotChecked(check, cases, atRest); why != "" && found[check.Name] == 0 {
			judgement.NotChecked[check.Name] = why
			if au.firstReason(check.undecided) != "" {
				judgement.Undecidable = append(judgement.Undecidable, check.Name)
			}
		} else {
			judgement.Judged[check.Name] = max(cases, found[check.Name])
		}
	}
	return judgement
}

func (au *auditor) whyNotChecked(check *invariant, cases int, atRest bool) string {
	if why := au.whyUndecided(check); why != "" {
		return why
	}
	switch {
	case check.rest != nil && !atRest && cases == 0:
		return "the run did not come to rest"
	case cases == 0:
		return check.noCase
	case check.incomplete != nil:
		return check.incomplete(au)
	}
	return ""
}

func (au *auditor) whyUndecided(check *invariant) string {
	return cmp.Or(au.firstReason(check.undecided), au.firstReason(check.unreached))
}

// firstReason asks a hook, which may be nil, about each driver.
func (au *auditor) firstReason(hook func(*state.Driver) string) string {
	if hook == nil {
		return ""
	}
	for d := range au.Drivers().All() {
		if why := hook(d); why != "" {
			return "driver " + d.Name() + " " + why
		}
	}
	return ""
}

// countSteps returns a count hook for a check whose cases are the steps of one kind.
func countSteps(kind trace.Kind) func(*auditor) int {
	return func(au *auditor) (cases int) {
		for i := range au.Steps() {
			if au.Steps()[i].Kind == kind {
				cases++
			}
		}
		return cases
	}
}

// Unchecked returns, by name, the checks that this trace cannot decide, each with the reason. Such a check still
// reports what the CSI calls alone prove, but the absence of a finding means nothing.
func Unchecked(steps trace.Trace) map[string]string {
	reasons := map[string]string{}
	au := &auditor{State: state.Replay(steps, state.Hooks{})}
	for _, check := range invariants {
		if why := au.whyUndecided(check); why != "" {
			reasons[check.Name] = why
		}
	}
	return reasons
}

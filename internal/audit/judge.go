package audit

import "github.com/csisim/csisim/sim/trace"

// Judgement is what the checks made of a trace. No check is in both maps.
type Judgement struct {
	Findings []trace.Finding
	// Judged gives, by check, the number of cases that it judged.
	Judged map[string]int
	// NotChecked gives, by check, why its silence means nothing: the run had no case for it, or
	// the trace cannot decide its cases.
	NotChecked map[string]string
	// Undecidable lists the checks of NotChecked that the trace cannot decide, as Unchecked does.
	Undecidable []string
}

// Judge is Audit with an account of every check. The end-state check needs a second run, so it
// is not checked here: see JudgeEnd.
func Judge(steps trace.Trace, atRest bool) Judgement {
	l := replay(steps, invariants)
	if atRest {
		l.judgeRest()
	}
	judgement := Judgement{Findings: l.findings, Judged: map[string]int{}, NotChecked: map[string]string{}}
	found := map[string]int{}
	for _, finding := range l.findings {
		found[finding.Check]++
	}
	for _, check := range invariants {
		cases := l.cases[check]
		if check.count != nil {
			cases = check.count(l)
		}
		// A finding is a judged case, whatever else the trace leaves open.
		if why := l.whyNotChecked(check, cases, atRest); why != "" && found[check.Name] == 0 {
			judgement.NotChecked[check.Name] = why
			if l.whyUndecided(check) != "" {
				judgement.Undecidable = append(judgement.Undecidable, check.Name)
			}
		} else {
			judgement.Judged[check.Name] = max(cases, found[check.Name])
		}
	}
	return judgement
}

// judged counts one case of the check that is running.
func (l *ledger) judged() { l.cases[l.running]++ }

func (l *ledger) whyNotChecked(check *invariant, cases int, atRest bool) string {
	if why := l.whyUndecided(check); why != "" {
		return why
	}
	switch {
	case check.rest != nil && !atRest && cases == 0:
		return "the run did not come to rest"
	case cases == 0:
		return check.noCase
	case check.incomplete != nil:
		return check.incomplete(l)
	}
	return ""
}

func (l *ledger) whyUndecided(check *invariant) string {
	if check.undecided == nil {
		return ""
	}
	for _, d := range l.drivers {
		if why := check.undecided(d); why != "" {
			return "driver " + d.name + " " + why
		}
	}
	return ""
}

// countSteps gives a count hook for a check whose cases are the steps of one kind.
func countSteps(kind trace.Kind) func(*ledger) int {
	return func(l *ledger) (cases int) {
		for i := range l.steps {
			if l.steps[i].Kind == kind {
				cases++
			}
		}
		return cases
	}
}

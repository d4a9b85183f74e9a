package explore

import (
	"maps"
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// tally builds a report from results that come in the order of their runs.
type tally struct {
	report *Report
	seed   uint64
	// groups are those of the report's findings, in the same order.
	groups []string
}

func newTally(c Campaign) *tally {
	return &tally{seed: c.Seed, report: &Report{Findings: []Finding{}, Name: c.Name, Strict: c.Strict, Parts: []Part{{c.Seed, c.Shard}}}}
}

// add counts a run, and gives its findings that are the first of their group.
func (t *tally) add(run int, r result) (first []trace.Finding) {
	report, before := t.report, len(t.groups)
	report.Runs++
	report.addExercise(r.Faults, r.Calls)
	report.addCoverage(r.Coverage)
	report.addExpected(r.Expected)
	if r.Inapplicable != "" {
		report.Inapplicable++
		report.addReason(r.Inapplicable, 1)
	}
	counted := map[string]bool{}
	for _, finding := range r.Findings {
		group := finding.Group()
		if counted[group] {
			continue
		}
		counted[group] = true
		if !slices.Contains(t.groups, group) {
			t.groups = append(t.groups, group)
			report.Findings = append(report.Findings, Finding{
				Check: finding.Check, Blame: finding.Blame, Known: finding.Bug != "", Bug: finding.Bug, Warning: finding.Warning,
				Cause: finding.Cause, Message: finding.Message, Seed: t.seed, FirstRun: run,
			})
			first = append(first, finding)
			if !slices.Contains(r.Confirmed, group) {
				t.finding(group).Problem = "a replay of the run did not show it"
			}
		}
		t.finding(group).Count++
	}
	// A worker also replays for a group that was new only as far as it had been told. Counting
	// those replays would make the report depend on timing.
	if r.Undecided == "" && (r.Sampled || len(t.groups) > before) {
		report.Replays++
		t.trouble(&report.Diverged, Trouble{"diverged", t.seed, run, r.Diverged})
	}
	t.trouble(&report.Undecided, Trouble{"undecided", t.seed, run, r.Undecided})
	t.trouble(&report.Lost, Trouble{"lost", t.seed, run, r.Lost})
	return first
}

func (t *tally) trouble(count *int, trouble Trouble) {
	if trouble.Message != "" {
		*count++
		t.report.addTrouble(trouble)
	}
}

func (t *tally) finding(group string) *Finding {
	return &t.report.Findings[slices.Index(t.groups, group)]
}

func (t *tally) finish() *Report {
	t.report.judge()
	return t.report
}

// These keep a report small however many runs go wrong.
const (
	troublesPerKind = 10
	mostReasons     = 100
)

func (r *Report) addTrouble(trouble Trouble) {
	alike := 0
	for _, other := range r.Troubles {
		if other.Kind == trouble.Kind {
			alike++
		}
	}
	if alike < troublesPerKind {
		r.Troubles = append(r.Troubles, trouble)
	}
}

func (r *Report) addReason(reason string, count int) {
	if r.Reasons[reason] > 0 || len(r.Reasons) < mostReasons {
		r.Reasons = addCounts(r.Reasons, map[string]int{reason: count})
	}
}

func (r *Report) addExpected(checks []string) {
	r.Expected = append(r.Expected, checks...)
	slices.Sort(r.Expected)
	r.Expected = slices.Compact(r.Expected)
}

func (r *Report) addExercise(faults map[string]int, calls map[string]map[string]int) {
	r.Faults = addCounts(r.Faults, faults)
	for method, codes := range calls {
		if r.Calls == nil {
			r.Calls = map[string]map[string]int{}
		}
		r.Calls[method] = addCounts(r.Calls[method], codes)
	}
}

func addCounts(sum, more map[string]int) map[string]int {
	for key, count := range more {
		if sum == nil {
			sum = map[string]int{}
		}
		sum[key] += count
	}
	return sum
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

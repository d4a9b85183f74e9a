package suite

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/explore"
)

// DefaultRuns is how many runs the suite's search makes unless told otherwise.
const DefaultRuns = 500

type status string

const (
	passed     status = "pass"
	failed     status = "FAIL"
	notChecked status = "not checked"
	undecided  status = "UNDECIDED"
)

// verdict is that on one check or one workload.
type verdict struct {
	name   string
	status status
	// summary is one line, and evidence tells each failing finding.
	summary, evidence string
}

func (s *Suite) checkVerdicts(report *explore.Report) (verdicts []verdict) {
	var names []string
	for _, check := range audit.TraceChecks() {
		names = append(names, check.Name)
	}
	others := slices.Concat(sortedNames(report.Judged), sortedNames(report.NotChecked))
	for _, finding := range report.Findings {
		others = append(others, finding.Check)
	}
	for _, name := range others {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		verdicts = append(verdicts, s.checkVerdict(name, report))
	}
	return verdicts
}

func (s *Suite) checkVerdict(check string, report *explore.Report) verdict {
	var failures, warnings []string
	var evidence string
	for _, f := range report.Findings {
		switch {
		case f.Check != check:
		case f.Fails:
			failures = append(failures, fmt.Sprintf("%s (blame: %s)", f.Cause, f.Blame))
			evidence += fmt.Sprintf("%s\n%s%s%s\n\n", f.Message, f.Steps, f.File, f.Problem)
		case !f.Known:
			warnings = append(warnings, "warning: "+f.Cause)
		}
	}
	// What a backend does not tell, no other run can make up for.
	untold := s.profile().unchecked[check]
	if failures != nil {
		return verdict{check, failed, strings.Join(failures, "; "), evidence}
	}
	v := verdict{name: check, status: passed, summary: withNoun(report.Judged[check], "case")}
	if untold != "" || report.Judged[check] == 0 {
		v.status, v.summary = notChecked, cmp.Or(untold, report.NotChecked[check], "no run had a case for it")
	}
	v.summary = strings.Join(slices.Insert(warnings, 0, v.summary), "; ")
	return v
}

func (s *Suite) workloadVerdicts(report *explore.Report) (verdicts []verdict) {
	found := s.profile()
	for _, name := range slices.Sorted(slices.Values(workloadNames())) {
		v := verdict{name: name, status: undecided, summary: "no run completed it"}
		switch runs := report.Exercised[exercisedKey(name)]; {
		case found.blocked[name] != "":
			v.summary = doubtAbout(name, found.blocked[name])
		case found.leftOut[name] != "":
			v.status, v.summary = notChecked, found.leftOut[name]
		case runs > 0:
			v.status, v.summary = passed, withNoun(runs, "run")
		case found.plain == nil && name != basicWorkload:
			v.status, v.summary = notChecked, "the driver did not get through "+basicWorkload
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func withNoun(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// WriteVerdicts says which workloads ran and how they were fitted, and gives the verdict on each check.
// It goes before the report's own text, which ends with the verdict on the whole.
func (s *Suite) WriteVerdicts(w io.Writer, report *explore.Report) error {
	var text strings.Builder
	s.writeWorkloads(&text, report)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, v := range s.checkVerdicts(report) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", v.name, v.status, oneLine(v.summary))
	}
	_ = table.Flush() // A Builder takes every write.
	_, err := io.WriteString(w, text.String())
	return err
}

func (s *Suite) writeWorkloads(text *strings.Builder, report *explore.Report) {
	found := s.profile()
	if found.plain != nil {
		fmt.Fprintf(text, "Claims: %s\n", found.fit.describe())
	}
	var ran []string
	leftOut := map[string][]string{}
	for _, v := range s.workloadVerdicts(report) {
		switch v.status {
		case passed:
			ran = append(ran, fmt.Sprintf("%s %d", v.name, report.Exercised[exercisedKey(v.name)]))
		case notChecked:
			leftOut[v.summary] = append(leftOut[v.summary], v.name)
		}
	}
	fmt.Fprintf(text, "Workloads, with the number of runs that completed each: %s\n", cmp.Or(strings.Join(ran, ", "), "none"))
	for _, reason := range sortedNames(leftOut) {
		fmt.Fprintf(text, "Left out %s: %s\n", strings.Join(leftOut[reason], ", "), oneLine(reason))
	}
	pauses := oneLine(strings.Join(sortedNames(found.pauses), ", "))
	fmt.Fprintf(text, "Pause points: %s\n\n", cmp.Or(pauses, "none reached"))
}

// oneLine keeps a driver's text from steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " ")
}

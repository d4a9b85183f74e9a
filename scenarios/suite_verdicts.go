package scenarios

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"unicode"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/wholefile"
	"github.com/csisim/csisim/sim/explore"
)

// SuiteRuns is how many runs the suite makes unless told otherwise.
const SuiteRuns = 500

// JUnit makes TestDriver write its verdicts to a file, as JUnit XML.
func JUnit(path string) Option { return func(s *settings) { s.junit = path } }

// TestDriver runs the Suite of a driver as a test, and logs a verdict for each check. Failures
// are saved and run again as by Explore.
func TestDriver(t testing.TB, setup func(*Cluster), options ...Option) *explore.Report {
	t.Helper()
	suite := NewSuite(setup, options...)
	// Every check gets its verdict, even while a saved failure still fails.
	suite.subject.rerunSaved(t)
	campaign := suite.subject.campaign(t, SuiteRuns)
	campaign.Subject = suite.Subject()
	report := runInTime(t, campaign)
	tellReport(t, report, t.Name())
	if report.Diverged > 0 {
		t.Log("A run that diverged cannot be repeated. Have the fake count its ids instead of drawing them, and sort what it lists from a map.")
	}
	var text strings.Builder
	_ = suite.WriteVerdicts(&text, report) // A Builder takes every write.
	t.Log("\n" + text.String())
	if path := suite.subject.junit; path != "" {
		if err := wholefile.Write(path, 0o644, func(w io.Writer) error { return suite.WriteJUnit(w, report) }); err != nil {
			t.Error(err)
		}
	}
	return report
}

type standing string

const (
	passed     standing = "pass"
	failed     standing = "FAIL"
	notChecked standing = "not checked"
)

type verdict struct {
	check    string
	standing standing
	// remark is one line, and evidence tells each failing finding.
	remark, evidence string
}

func (s *Suite) verdicts(report *explore.Report) (verdicts []verdict) {
	var names []string
	for _, check := range assertions.Checks() {
		names = append(names, check.Name)
	}
	for _, finding := range report.Findings {
		if !slices.Contains(names, finding.Check) {
			names = append(names, finding.Check)
		}
	}
	for _, name := range names {
		v := verdict{check: name, standing: passed}
		var failing, passing []string
		for _, f := range report.Findings {
			switch {
			case f.Check != name:
			case f.Fails:
				failing = append(failing, fmt.Sprintf("%s (blame: %s)", f.Cause, f.Blame))
				v.evidence += fmt.Sprintf("%s\n%s%s%s\n\n", f.Message, f.Steps, f.File, f.Problem)
			case f.Known:
				passing = append(passing, "known upstream: "+f.Bug)
			default:
				passing = append(passing, "warning: "+f.Cause)
			}
		}
		switch why := s.survey().unchecked[name]; {
		case failing != nil:
			v.standing, v.remark = failed, strings.Join(failing, "; ")
		case why != "":
			v.standing, v.remark = notChecked, why
		case report.Runs == report.Undecided+report.Lost:
			v.standing, v.remark = notChecked, "no run came to an end"
		case neededCall[name] != "" && len(report.Calls[neededCall[name]]) == 0:
			v.standing, v.remark = notChecked, "no run got as far as "+neededCall[name]
		default:
			v.remark = strings.Join(passing, "; ")
		}
		verdicts = append(verdicts, v)
	}
	if len(report.Troubles) > 0 {
		trouble := report.Troubles[0]
		verdicts = append(verdicts, verdict{"runs", failed, fmt.Sprintf("run %d: %s", trouble.Run, trouble.Kind), trouble.Message})
	}
	return verdicts
}

// WriteVerdicts gives the verdict on each check, and names the workloads that the driver could not do.
func (s *Suite) WriteVerdicts(w io.Writer, report *explore.Report) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, v := range s.verdicts(report) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", v.check, v.standing, oneLine(v.remark))
	}
	_ = table.Flush() // A Builder takes every write.
	var able []string
	for _, workload := range s.survey().able {
		able = append(able, workload.source.File)
	}
	slices.Sort(able)
	fmt.Fprintf(&text, "\nWorkloads: %s\n", strings.Join(able, ", "))
	fmt.Fprintf(&text, "Pause points: %s\n", cmp.Or(oneLine(strings.Join(slices.Sorted(maps.Keys(s.survey().pauses)), ", ")), "none reached"))
	for _, name := range slices.Sorted(maps.Keys(s.survey().unable)) {
		fmt.Fprintf(&text, "Left out %s: %s\n", name, oneLine(s.survey().unable[name]))
	}
	for line := range strings.Lines(text.String()) {
		if _, err := io.WriteString(w, strings.TrimRight(line, " \n")+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// oneLine keeps a driver's text from steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " ")
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Seconds  string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string       `xml:"classname,attr"`
	Name    string       `xml:"name,attr"`
	Failure *junitRemark `xml:"failure"`
	Skipped *junitRemark `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitRemark struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the verdicts as JUnit XML: a test case for each check, skipped if it was not checked.
func (s *Suite) WriteJUnit(w io.Writer, report *explore.Report) error {
	suite := junitSuite{Name: "csisim", Seconds: fmt.Sprintf("%.3f", report.Seconds)}
	for _, v := range s.verdicts(report) {
		each := junitCase{Class: "csisim", Name: v.check}
		switch suite.Tests++; v.standing {
		case failed:
			suite.Failures++
			each.Failure = &junitRemark{v.remark, v.evidence}
		case notChecked:
			suite.Skipped++
			each.Skipped = &junitRemark{Message: v.remark}
		default:
			each.Output = v.remark
		}
		suite.Cases = append(suite.Cases, each)
	}
	data, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}

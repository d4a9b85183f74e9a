package scenarios

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

const logCheck = "log"

// UntilLog makes a search look for nothing but a line of any process's log that matches a regular
// expression. The first run that has one ends the search and is its finding. A line pasted from another
// cluster's log will do too: its header and the names of its objects are left out.
func UntilLog(pattern string) Option {
	expression, err := podlog.Pattern(pattern)
	return func(s *settings) { s.untilLog, s.untilLogErr = expression, err }
}

// Sought makes a subject an explore.Seeker.
func (s *subject) Sought() (string, error) {
	if s.untilLog == nil {
		return "", s.untilLogErr
	}
	return s.untilLog.String(), nil
}

// firstLogged has the first line that matches as a finding, if there is one.
func firstLogged(steps trace.Trace, pattern *regexp.Regexp) []trace.Finding {
	for i := range steps {
		for _, line := range steps[i].Logs {
			if line.Process != "" && pattern.MatchString(line.Text) {
				return []trace.Finding{{Check: logCheck, Blame: line.Process, Cause: pattern.String(), Message: line.Text, Steps: []int{steps[i].N}}}
			}
		}
	}
	return nil
}

// expectingLog ends a shrunk script with the expectation of its line. The line may come only as
// the run is brought to rest, so the script spells out as much of that as it takes.
func (s *subject) expectingLog(original *Cluster, under func(*Cluster), commands []record.Command, found trace.Finding) ([]record.Command, error) {
	say := func(words ...string) []record.Command { return []record.Command{{Words: words}} }
	outages, recovery := map[string]bool{}, say("release")
	for _, command := range commands {
		noteOutage(outages, command.Words)
	}
	for _, command := range slices.Sorted(maps.Keys(outages)) {
		if !strings.HasPrefix(command, "node add") {
			recovery = append(recovery, say(strings.Fields(command)...)...)
		}
	}
	settle, wait := say("settle"), say("advance", slowestRecovery.String())
	for _, ending := range [][]record.Command{
		nil, settle, slices.Concat(recovery[1:], settle), slices.Concat(recovery, settle), slices.Concat(recovery, settle, wait, settle),
	} {
		whole := slices.Concat(commands, ending, say("expect", "log", found.Blame, found.Cause))
		text, err := original.savedScript(found, whole)
		if err != nil {
			return nil, err
		}
		saved, err := original.readBack(text)
		if err != nil {
			return nil, err
		}
		reached := false
		if run := s.replay(under, func(c *Cluster) { saved.Scenario(c); reached = true }); reached && run.gaveUp == nil {
			return whole, nil
		}
	}
	return nil, errors.New("the line comes only after the script's end")
}

func logHeadline(found trace.Finding) string {
	line, _, _ := strings.Cut(found.Message, "\n")
	return fmt.Sprintf("%s logs: %s", found.Blame, line)
}

// neverLogged reports whether a sound search has only failed to find its line, which in a test is the good outcome.
func neverLogged(report *explore.Report) bool {
	rest := *report
	rest.UntilLog = ""
	return report.UntilLog != "" && rest.Verdict() == explore.Passed
}

// quoteLogged puts into the story of a saved script the lines that it expects, since they are its point.
func (c *Cluster) quoteLogged(process string, patterns []string) {
	lines := c.world.Trace().Logs(process)
	for _, pattern := range patterns {
		expression := regexp.MustCompile(pattern) // The script's parser has checked it.
		if at := slices.IndexFunc(lines, func(line trace.LogLine) bool { return expression.MatchString(line.Text) }); at >= 0 {
			c.Say(process + " logged: " + lines[at].String())
			lines = lines[at+1:]
		}
	}
}

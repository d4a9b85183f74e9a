package search

import (
	"errors"
	"regexp"
	"slices"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/sim/trace"
)

// firstLogged has the first line that matches as a finding, if there is one.
func firstLogged(steps trace.Trace, pattern *regexp.Regexp) []trace.Finding {
	for i := range steps {
		for _, line := range steps[i].Logs {
			if line.Process != "" && pattern.MatchString(line.Text) {
				return []trace.Finding{{Check: audit.Log, Blame: line.Process, Cause: pattern.String(), Message: line.Text, Steps: []int{steps[i].N}}}
			}
		}
	}
	return nil
}

// expectingLog ends a shrunk script with the expectation of its line. The line may come only as
// the run is brought to rest, so the script spells out as much of that as it takes.
func (s *Search) expectingLog(original *cluster.Cluster, under cluster.Scenario, commands []record.Command, found trace.Finding) ([]record.Command, error) {
	say := func(words ...string) []record.Command { return []record.Command{{Words: words}} }
	outages, recovery := script.Outages{}, say("release")
	for _, command := range commands {
		outages.Note(command.Words)
	}
	for _, command := range outages.Recovery() {
		// A run that comes to rest starts what is down, but replaces no machine.
		if !slices.Equal(command.Words[:2], []string{"node", "add"}) {
			recovery = append(recovery, command)
		}
	}
	settle, wait := say("settle"), say("advance", cluster.SlowestRecovery.String())
	for _, ending := range [][]record.Command{
		nil, settle, slices.Concat(recovery[1:], settle), slices.Concat(recovery, settle), slices.Concat(recovery, settle, wait, settle),
	} {
		whole := slices.Concat(commands, ending, say("expect", "log", found.Blame, found.Cause))
		text, err := script.SaveFailure(original, found, whole)
		if err != nil {
			return nil, err
		}
		saved, err := script.ReadBack(original, text)
		if err != nil {
			return nil, err
		}
		reached := false
		run := s.replay(under, func(c *cluster.Cluster) {
			saved.Scenario(c)
			reached = true
		})
		if reached && run.Abandoned == nil {
			return whole, nil
		}
	}
	return nil, errors.New("the line comes only after the script's end")
}

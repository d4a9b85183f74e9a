// Package repro turns the logs of real sidecars into a script under which the simulated ones say the same things.
//
// Package reconstruct reads the logs and searches for the order of steps. This package gives it clusters to try them on.
package repro

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/reconstruct"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// Result is a script that follows some logs. scenarios.ReproResult has the same fields, and documents them.
type Result struct {
	Script                []byte
	Total, Matched, Extra int
	Missed                []string
	Assumed               []string
	Findings              []trace.Finding
	Runs                  int
}

// FromLogs makes the script. Object, unless empty, names the claim, volume or attachment to keep to.
func FromLogs(object string, inputs []reconstruct.Input) (*Result, error) {
	log, err := reconstruct.Read(inputs, object)
	if err != nil {
		return nil, err
	}
	var refusal error
	draft, err := log.Follow(reproRunner(func(*cluster.Cluster) {}, &refusal), reproRunner((*cluster.Cluster).ComeToRest, &refusal))
	if err != nil && refusal != nil {
		return nil, fmt.Errorf("%w: %w", err, refusal)
	} else if err != nil {
		return nil, err
	}
	return judgeDraft(draft)
}

// reproRunner makes runs that finish with end. It leaves in refusal why the latest could not be followed.
func reproRunner(end func(*cluster.Cluster), refusal *error) reconstruct.Runner {
	return func(drive func(schedule.Hooks)) *record.Run {
		c := cluster.Perform(cluster.Config{}, func(c *cluster.Cluster) {
			// Nobody reads the findings of these runs.
			c.SavedWith, c.Audited = version.List(), true
			drive(search.HooksOf(c))
			end(c)
		})
		*refusal = cmp.Or(c.Abandoned, c.Result.Undecided)
		if *refusal != nil {
			return nil
		}
		return &c.Record
	}
}

// judgeDraft measures the script as it is read back, since that is what the user will run.
func judgeDraft(draft *reconstruct.Draft) (*Result, error) {
	reasons := make([]string, len(draft.Commands))
	for i, command := range draft.Commands {
		reasons[i] = draft.Why(command)
	}
	text, err := script.Format(new(credential.Set), nil, draft.Commands, reasons)
	if err != nil {
		return nil, err
	}
	saved, err := script.Parse("repro", text)
	if err != nil {
		return nil, err
	}
	result := cluster.Play(cluster.Config{}, saved.Scenario)
	if err := cmp.Or(result.BadInput, result.Undecided); err != nil {
		return nil, fmt.Errorf("the script does not run: %w", err)
	}
	match := draft.Match(result.Trace)
	headline := fmt.Sprintf("From a log of the %s. A run says %d of its %d flow messages in order. Times count from the first of them.",
		strings.Join(match.Sidecars, " and the "), match.Matched, match.Total)
	if len(match.Assumed) > 0 {
		headline += " It assumes " + strings.Join(match.Assumed, "; ") + "."
	}
	text, err = script.Format(new(credential.Set), []string{headline}, draft.Commands, reasons)
	return &Result{
		Script: text, Total: match.Total, Matched: match.Matched, Extra: match.Extra, Missed: match.Missed, Assumed: match.Assumed,
		Findings: result.Findings, Runs: draft.Runs,
	}, err
}

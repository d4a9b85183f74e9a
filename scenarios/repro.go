package scenarios

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/reconstruct"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// PodLog is a saved log of a provisioner, an attacher or both. Name is for messages.
type PodLog struct {
	Name string
	io.Reader
}

// ReproResult is a script that follows some logs, and how closely a run of it does.
type ReproResult struct {
	Script []byte
	// Total counts the logs' flow messages: the lines about a claim, a volume or an attachment. The
	// run says Matched of them in the same order, and among those Extra that the logs lack.
	Total, Matched, Extra int
	// Missed has "FILE:LINE: message" for each one that is not matched.
	Missed []string
	// Assumed lists what the script needs and the logs do not say.
	Assumed  []string
	Findings []trace.Finding
	// Runs is how many it took.
	Runs int
}

// Repro works out from logs what happened, and searches for an order of steps under which the sidecars
// say the same things. Object, unless empty, names the claim, volume or attachment to keep to.
func Repro(object string, logs ...PodLog) (*ReproResult, error) {
	var inputs []reconstruct.Input
	for _, log := range logs {
		inputs = append(inputs, reconstruct.Input(log))
	}
	log, err := reconstruct.Read(inputs, object)
	if err != nil {
		return nil, err
	}
	var refusal error
	draft, err := log.Follow(reproRunner(func(*Cluster) {}, &refusal), reproRunner((*Cluster).comeToRest, &refusal))
	if err != nil && refusal != nil {
		return nil, fmt.Errorf("%w: %w", err, refusal)
	} else if err != nil {
		return nil, err
	}
	return judgeDraft(draft)
}

// reproRunner makes runs that finish with end. It leaves in refusal why the latest could not be followed.
func reproRunner(end func(*Cluster), refusal *error) reconstruct.Runner {
	return func(drive func(schedule.Hooks)) *record.Run {
		c := settings{}.perform(sim.Config{}, func(c *Cluster) {
			// Nobody reads the findings of these runs.
			c.recorded, c.audited = versions(), true
			drive(c.stage())
			end(c)
		})
		*refusal = cmp.Or(c.gaveUp, c.result.Undecided)
		if *refusal != nil {
			return nil
		}
		return &c.record
	}
}

// judgeDraft measures the script as it is read back, since that is what the user will run.
func judgeDraft(draft *reconstruct.Draft) (*ReproResult, error) {
	reasons := make([]string, len(draft.Commands))
	for i, command := range draft.Commands {
		reasons[i] = draft.Why(command)
	}
	text, err := commentedScript(new(credential.Set), nil, draft.Commands, reasons)
	if err != nil {
		return nil, err
	}
	saved, err := Parse("repro", text)
	if err != nil {
		return nil, err
	}
	result := Play(saved.Scenario)
	if err := cmp.Or(result.BadInput, result.Undecided); err != nil {
		return nil, fmt.Errorf("the script does not run: %w", err)
	}
	match := draft.Match(result.Trace)
	headline := fmt.Sprintf("From a log of the %s. A run says %d of its %d flow messages in order. Times count from the first of them.",
		strings.Join(match.Sidecars, " and the "), match.Matched, match.Total)
	if len(match.Assumed) > 0 {
		headline += " It assumes " + strings.Join(match.Assumed, "; ") + "."
	}
	text, err = commentedScript(new(credential.Set), []string{headline}, draft.Commands, reasons)
	return &ReproResult{
		Script: text, Total: match.Total, Matched: match.Matched, Extra: match.Extra, Missed: match.Missed, Assumed: match.Assumed,
		Findings: result.Findings, Runs: draft.Runs,
	}, err
}

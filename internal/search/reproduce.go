package search

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/internal/baseline"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func (s *Search) Reproduce(choices []uint32, wanted trace.Finding, stop <-chan struct{}) (Reproduction, error) {
	if s.Endpoint != nil && wanted.Check == audit.Cleanup {
		return Reproduction{}, errors.New("each try would leave more in the driver")
	} else if s.Endpoint != nil {
		if reproduction, done := s.reproduceReal(choices, wanted); done {
			return reproduction, nil
		}
	}
	if s.undisturbed() != nil && !wanted.Fails(s.Strict) {
		// A Go test saves only its failures, and the runs of a real controller are slow.
		return Reproduction{}, nil
	}
	s = new(*s)
	original := s.run(sim.Replay(choices))
	hits, alike := 0, true
	if original.HasControllers() && s.Endpoint == nil {
		hits, alike = s.repeatRun(original, choices, wanted)
	}
	s.varies = !alike
	for try := 1; try < s.tries(wanted) && !original.has(wanted); try++ {
		original = s.run(sim.Replay(choices))
	}
	// Shrinking may drop the command that chose the release, but must not change the release.
	s.Release = original.ChosenRelease()
	judgedByScenario := isJudgedByScenario(wanted)
	var under cluster.Scenario
	if s.inGo || judgedByScenario {
		under = original.scenario
	}
	attempt := func(s *Search, drive cluster.Scenario) searchedRun {
		return searchedRun{Cluster: s.replay(under, drive), reference: original.reference, untilLog: s.UntilLog}
	}
	// A scenario in Go would do its actions after a script that lacks them, too late for the script to expect their log line.
	keepUser := judgedByScenario && !s.inGo || s.UntilLog != nil && s.inGo
	shrinker := schedule.Shrinker{KeepUser: keepUser, Stop: stop, Try: func(drive func(schedule.Hooks)) (*record.Run, bool) {
		run := attempt(s, func(c *cluster.Cluster) { drive(HooksOf(c)) })
		_, found := run.shows(wanted)
		return &run.Record, found
	}}
	if s.Endpoint != nil {
		s.limitForRealDriver(&shrinker, choices, wanted)
	} else if original.HasControllers() {
		limitForController(&shrinker, original.Cluster)
		allowForChance(&shrinker, hits)
	}
	s.roughly = s.HidesKnown && wanted.Bug != "" && !wanted.Fails(s.Strict) && !slices.Contains(original.ExpectedChecks(), wanted.Check)
	shrinker.Roughly = s.roughly
	commands, err := shrinker.Shrink(&original.Record)
	for try := 1; err != nil && try < min(s.tries(wanted), cluster.RealTries) && (s.Endpoint == nil || s.Endpoint.Trouble() == nil); try++ {
		commands, err = shrinker.Shrink(&original.Record)
	}
	if err == nil && s.UntilLog != nil {
		commands, err = s.expectingLog(original.Cluster, under, commands, wanted)
	}
	if err != nil && s.Endpoint != nil && s.tries(wanted) > 1 {
		err = fmt.Errorf("it repeated in none of %d replays: %w", s.tries(wanted), err)
	}
	if s.Endpoint != nil {
		err = cmp.Or(s.Endpoint.Trouble(), err)
	}
	if err != nil {
		return Reproduction{}, err
	}

	// What counts is the script as it is read back.
	text, err := script.SaveFailure(original.Cluster, wanted, commands)
	if err != nil {
		return Reproduction{}, err
	}
	saved, err := script.ReadBack(original.Cluster, text)
	if err != nil {
		return Reproduction{}, err
	}
	// Its logs narrate the timeline.
	logged := *s
	logged.KeepLogs = true
	shrunk := &shrunkRun{original: original, commands: commands}
	for s.needsReplay(shrunk.replays, wanted) {
		shrunk.replays = append(shrunk.replays, attempt(&logged, func(c *cluster.Cluster) {
			c.Explains = true
			saved.Scenario(c)
		}))
	}
	if s.Endpoint != nil && s.tries(wanted) > 1 && !judgedByScenario {
		// The failures of one run are shrunk one after another, so only the latest is worth its memory.
		clear(s.shrunk)
		s.shrunk[runKey(choices)] = shrunk
	}
	return s.reproduction(shrunk, wanted)
}

// shrunkRun is a run of the search, the script that it was shrunk to, and the runs of that script.
type shrunkRun struct {
	original searchedRun
	commands []record.Command
	replays  []searchedRun
}

func (s *Search) reproduction(shrunk *shrunkRun, wanted trace.Finding) (Reproduction, error) {
	var shown searchedRun
	var finding trace.Finding
	repeats := 0
	for _, run := range shrunk.replays {
		if had, found := run.shows(wanted); found {
			shown, finding = run, had
			repeats++
		}
	}
	if repeats == 0 {
		return Reproduction{}, cmp.Or(shrunk.replays[0].Abandoned, errors.New("the saved script does not reproduce the failure"))
	}
	reproduction, err := s.evidence(shrunk.original, shown, finding, shrunk.commands)
	if s.tries(wanted) > 1 || len(shrunk.replays) > 1 {
		reproduction.Replays, reproduction.Repeats = len(shrunk.replays), repeats
	}
	return reproduction, err
}

func (run searchedRun) has(wanted trace.Finding) bool {
	return slices.ContainsFunc(run.findings(), func(finding trace.Finding) bool { return finding.Group() == wanted.Group() })
}

// shows finds the run's own form of a finding, if it followed its script to the end.
func (run searchedRun) shows(wanted trace.Finding) (trace.Finding, bool) {
	for _, finding := range run.findings() {
		alike := wanted.Detail == "" || baseline.DetailOf(finding, run.Result.Trace) == wanted.Detail
		if finding.Group() == wanted.Group() && alike && run.Abandoned == nil && run.Result.Undecided == nil {
			return finding, true
		}
	}
	return trace.Finding{}, false
}

// isJudgedByScenario reports whether only the scenario can tell that a run has the finding: whether its
// expectations hold, or that the user did the same things.
func isJudgedByScenario(finding trace.Finding) bool {
	return finding.Check == audit.Expectation || finding.Check == audit.EndState
}

// unshrunk gives a run of the search as the evidence of its findings.
func (s *Search) unshrunk(run searchedRun) func(trace.Finding) (Reproduction, error) {
	return func(finding trace.Finding) (Reproduction, error) {
		whole := run.Record
		if whole.End == 0 {
			// The run was cut short, so all of it was the schedule's.
			whole.End = len(whole.Trace)
		}
		return s.evidence(run, run, finding, schedule.Unshrunk(&whole))
	}
}

// evidence writes the script and the page of a run that the commands repeat. original is the search's run,
// which knows every credential that the script must leave out.
func (s *Search) evidence(original, run searchedRun, finding trace.Finding, commands []record.Command) (Reproduction, error) {
	if isJudgedByScenario(finding) && !s.inGo {
		commands = append(commands, run.ending(commands)...)
	}
	var comments []string
	if s.roughly {
		comments = []string{"This is the whole run. To get a short script, search again with -v."}
	}
	text, err := script.SaveFailure(original.Cluster, finding, commands, comments...)
	var page bytes.Buffer
	timeline := trace.Timeline{
		Title: finding.Check, Trace: run.Result.Trace, Findings: []trace.Finding{finding}, AtFinding: true,
		NotSimulated: original.Result.NotSimulated, Strict: s.Strict,
	}
	err = errors.Join(err, timeline.WriteHTML(&page))
	return Reproduction{
		Finding: finding, Script: text, Page: page.Bytes(), Commands: len(commands),
		Steps: cluster.StoryOf(run.Result.Trace, finding.Steps) + run.Chains[finding.Message] + disturbances(run, commands),
	}, err
}

// replay runs a saved failure: by itself, or taking the steps of the scenario that is given.
func (s *Search) replay(under, saved cluster.Scenario) *cluster.Cluster {
	return s.perform(func(c *cluster.Cluster) {
		c.SavedWith = version.List()
		if under != nil {
			runScenario(c, under, saved, schedule.Plain(), map[string]int{})
			return
		}
		saved(c)
		c.Finish()
	})
}

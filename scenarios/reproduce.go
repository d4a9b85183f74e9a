package scenarios

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// These bound shrinking where each try makes real volumes. A finding that passes is worth fewer.
const realTries, passingTries = 30, 3

func (s *subject) Reproduce(choices []uint32, wanted trace.Finding, stop <-chan struct{}) (explore.Reproduction, error) {
	original := s.explore(sim.Replay(choices))
	judgedByScenario := isJudgedByScenario(wanted)
	var under func(*Cluster)
	if s.native || judgedByScenario {
		under = original.scenario
	}
	attempt := func(s *subject, drive func(*Cluster)) (explored, trace.Finding, bool) {
		run := explored{Cluster: s.replay(under, drive), reference: original.reference, untilLog: s.untilLog}
		for _, finding := range run.findings() {
			if finding.Group() == wanted.Group() && run.gaveUp == nil && run.result.Undecided == nil {
				return run, finding, true
			}
		}
		return run, trace.Finding{}, false
	}
	// A scenario in Go would do its actions after a script that lacks them, too late for the script to expect their log line.
	keepUser := judgedByScenario && !s.native || s.untilLog != nil && s.native
	shrinker := schedule.Shrinker{KeepUser: keepUser, Stop: stop, Try: func(drive func(schedule.Hooks)) (*record.Run, bool) {
		run, _, found := attempt(s, func(c *Cluster) { drive(c.stage()) })
		return &run.record, found
	}}
	if s.endpoint != nil {
		shrinker.MaxTries = passingTries
		if wanted.Fails(s.strict) {
			shrinker.MaxTries = realTries
		}
	}
	commands, err := shrinker.Shrink(&original.record)
	if err == nil && s.untilLog != nil {
		commands, err = s.expectingLog(original.Cluster, under, commands, wanted)
	}
	if s.endpoint != nil {
		err = cmp.Or(s.endpoint.conn.Trouble(), err)
	}
	if err != nil {
		return explore.Reproduction{}, err
	}

	// What counts is the script as it is read back.
	text, err := original.savedScript(wanted, commands)
	if err != nil {
		return explore.Reproduction{}, err
	}
	saved, err := original.readBack(text)
	if err != nil {
		return explore.Reproduction{}, err
	}
	// Its logs narrate the timeline.
	logged := *s
	logged.logs = true
	run, finding, found := attempt(&logged, func(c *Cluster) {
		c.explains = true
		saved.Scenario(c)
	})
	if !found {
		return explore.Reproduction{}, cmp.Or(run.gaveUp, errors.New("the saved script does not go wrong again"))
	}
	return s.evidence(original, run, finding, commands)
}

// isJudgedByScenario reports whether only the scenario can tell that a run has the finding: whether its
// expectations hold, or that the user did the same things.
func isJudgedByScenario(finding trace.Finding) bool {
	return finding.Check == expectationCheck || finding.Check == endStateCheck
}

// unshrunk gives a run of the search as the evidence of its findings.
func (s *subject) unshrunk(run explored) func(trace.Finding) (explore.Reproduction, error) {
	return func(finding trace.Finding) (explore.Reproduction, error) {
		record := run.record
		if record.End == 0 {
			// The run was cut short, so all of it was the schedule's.
			record.End = len(record.Trace)
		}
		return s.evidence(run, run, finding, schedule.Unshrunk(&record))
	}
}

// evidence writes the script and the page of a run that the commands repeat. original is the search's run,
// which knows every credential that the script must leave out.
func (s *subject) evidence(original, run explored, finding trace.Finding, commands []record.Command) (explore.Reproduction, error) {
	if isJudgedByScenario(finding) && !s.native {
		commands = append(commands, run.ending(commands)...)
	}
	text, err := original.savedScript(finding, commands)
	var page bytes.Buffer
	timeline := trace.Timeline{
		Title: finding.Check, Trace: run.result.Trace, Findings: []trace.Finding{finding}, AtFinding: true,
		NotSimulated: original.result.NotSimulated,
	}
	err = errors.Join(err, timeline.WriteHTML(&page))
	return explore.Reproduction{
		Finding: finding, Script: text, Page: page.Bytes(), Commands: len(commands),
		Steps: tellSteps(run.result.Trace, finding.Steps) + run.chains[finding.Message],
	}, err
}

// replay runs a saved failure: by itself, or laid over the scenario that is given.
func (s *subject) replay(under, saved func(*Cluster)) *Cluster {
	return s.perform(s.config(), func(c *Cluster) {
		c.recorded = versions()
		if under != nil {
			c.follow(under, func() { saved(c) }, schedule.Plain())
			return
		}
		saved(c)
		c.finish()
	})
}

// ending lets a script fail by itself where only the scenario under it could tell: the trouble
// ends, and then comes what should have held.
func (run explored) ending(commands []record.Command) (more []record.Command) {
	say := func(words ...string) { more = append(more, record.Command{Words: words}) }
	if slices.ContainsFunc(commands, func(c record.Command) bool { return c.Words[0] == "hold" }) {
		say("release")
	}
	outages := map[string]bool{}
	for _, command := range commands {
		byUser := func(d record.Action) bool { return d.ByUser && slices.Equal(d.Words, command.Words) }
		if !slices.ContainsFunc(run.record.Actions, byUser) {
			noteOutage(outages, command.Words)
		}
	}
	for _, command := range slices.Sorted(maps.Keys(outages)) {
		say(strings.Fields(command)...)
	}
	say("settle")
	if run.failedWords != nil {
		say(run.failedWords...)
		return more
	}
	got, want := phasesAtEnd(run.result.Trace), phasesAtEnd(run.reference)
	for _, kind := range []string{"pvc", "pod", "pv"} {
		if len(got[kind]) != len(want[kind]) {
			say("expect", "count", kind, strconv.Itoa(len(want[kind])))
		}
		for _, name := range slices.Sorted(maps.Keys(want[kind])) {
			if phase, there := got[kind][name]; there && phase != want[kind][name] {
				say("expect", "phase", name, want[kind][name])
			}
		}
	}
	return more
}

// phasesAtEnd gives the phases of the claims, pods and volumes that a run left, by kind and reference.
func phasesAtEnd(steps trace.Trace) map[string]map[string]string {
	phases := map[string]map[string]string{"pvc": {}, "pod": {}, "pv": {}}
	for i := range steps {
		for _, change := range steps[i].Changes {
			if kind := phases[change.Object.Kind]; change.After == nil {
				delete(kind, change.Object.String())
			} else if kind != nil {
				kind[change.Object.String()] = phaseOf(change.After)
			}
		}
	}
	return phases
}

func phaseOf(object runtime.Object) string {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return string(object.Status.Phase)
	case *corev1.PersistentVolume:
		return string(object.Status.Phase)
	default:
		return string(object.(*corev1.Pod).Status.Phase)
	}
}

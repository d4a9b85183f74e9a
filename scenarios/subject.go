package scenarios

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// The checks that a search makes itself.
const (
	expectationCheck = "expectation"
	endStateCheck    = "end-state"
)

// NoFaults makes a search vary only the order of steps.
func NoFaults() Option { return func(s *settings) { s.noFaults = true } }

// subject is a scenario, or a family of them, as a function of a run's choices.
type subject struct {
	settings
	scenario func(*sim.Choices) func(*Cluster)
	// generated scenarios differ from run to run, and native ones are Go that no script can replace.
	generated, native bool
	// The waits of stock workloads only pace them, and the checks alone judge the driver.
	stock bool
	logs  bool
	// read holds the objects that came from files.
	read []manifest.Object
	// plain is the run without faults, oldest step first. mistake is what is wrong with the scenario.
	plain   func() *Cluster
	mistake func() error
	// applied is nil unless the subject is bare manifests.
	applied func() appliedManifests
}

func newSubject(options []Option, scenario func(*sim.Choices) func(*Cluster)) *subject {
	s := &subject{settings: settingsOf(options), scenario: scenario}
	s.plain = sync.OnceValue(func() *Cluster { return s.follow(scenario(sim.Replay(nil)), schedule.Plain()) })
	s.mistake = sync.OnceValue(func() error {
		// Choosing the scenario may take a run of its own.
		chosen := scenario(sim.Replay(nil))
		return s.perform(s.config(), func(c *Cluster) {
			chosen(c)
			c.checkRulesFired()
		}).gaveUp
	})
	return s
}

// Subject is the script as something for an explore.Campaign to search. Bare manifests are
// applied, and deleted again.
func (s *Script) Subject(options ...Option) explore.Subject {
	var searched *subject
	searched = newSubject(options, func(choices *sim.Choices) func(*Cluster) {
		if s.bare == nil {
			return s.Scenario
		}
		if stuck := searched.applied().stuck; len(stuck) > 0 {
			return applyAndFail(s.source.File, s.bare, stuck)
		}
		return applyAndDelete(s.source.File, s.bare, choices)
	})
	if s.bare != nil {
		searched.applied = sync.OnceValue(func() appliedManifests { return searched.applyOnce(s.source.File, s.bare) })
	}
	searched.logs = slices.ContainsFunc(s.commands, func(command placedAction) bool {
		return len(command.words) > 1 && command.words[0] == "expect" && strings.HasSuffix(command.words[1], "log")
	})
	searched.read = slices.Concat(s.bare, s.beside)
	return searched
}

// Digest lets a campaign see that a worker, which reads the manifests again, has read the same.
func (s *subject) Digest() string {
	sum := sha256.New()
	for _, object := range s.read {
		sum.Write(object.JSON)
	}
	return string(sum.Sum(nil))
}

// appliedManifests is what becomes of bare manifests that are left alone. A search deletes them too soon to see it.
type appliedManifests struct {
	stuck  []trace.Ref
	doubts []string
}

func (s *subject) applyOnce(file string, objects []manifest.Object) (applied appliedManifests) {
	if s.untilLog != nil {
		return applied
	}
	s.perform(s.config(), func(c *Cluster) {
		c.line = file + ":1"
		c.apply(c.prepareFor(objects))
		c.Settle()
		unready := c.unreadyObjects()
		applied.doubts = c.doubtsAbout(unready)
		for _, u := range unready {
			if u.assumption == "" {
				applied.stuck = append(applied.stuck, u.ref)
			}
		}
	})
	return applied
}

// applyAndFail is the scenario for manifests that get stuck even without faults, so that the failure is saved like any other.
func applyAndFail(file string, objects []manifest.Object, stuck []trace.Ref) func(*Cluster) {
	return func(c *Cluster) {
		c.line = file + ":1"
		c.apply(c.prepareFor(objects))
		c.Settle()
		c.failOnUnready(slices.DeleteFunc(c.unreadyObjects(), func(u unreadyObject) bool { return u.ref != stuck[0] }))
	}
}

func applyAndDelete(file string, objects []manifest.Object, choices *sim.Choices) func(*Cluster) {
	var doomed []manifest.Object
	for _, object := range objects {
		switch object.Object.(type) {
		// Without these, deletion may rightly fail.
		case *storagev1.CSIDriver, *corev1.Secret, *corev1.Node:
			continue
		// These are seldom deleted, and end a run early if they are.
		case *storagev1.StorageClass, *corev1.Namespace:
			if !choices.OneIn(8) {
				continue
			}
		}
		doomed = slices.Insert(doomed, choices.Intn(len(doomed)+1), object)
	}
	var patient bool
	if slices.ContainsFunc(objects, makesPods) {
		// A pod is seldom reached by chance before its deletion. The plain run, which the sweep follows, waits for it too.
		patient = !choices.OneIn(2)
	} else {
		patient = choices.OneIn(8)
	}
	return func(c *Cluster) {
		c.line = file + ":1"
		c.apply(c.prepareFor(objects))
		if patient {
			c.Settle()
		}
		c.deleteAll(doomed, metav1.DeleteOptions{})
	}
}

func makesPods(object manifest.Object) bool { return len(podSpecOf(object.Object).Containers) > 0 }

func (s *subject) config() sim.Config { return sim.Config{Quiet: !s.logs && s.untilLog == nil} }

func (s *subject) follow(scenario func(*Cluster), recipe schedule.Config) *Cluster {
	return s.perform(s.config(), func(c *Cluster) { c.follow(scenario, nil, recipe) })
}

// explored is a run of a search.
type explored struct {
	*Cluster
	scenario func(*Cluster)
	// reference is the plain run of the same scenario, if it was made.
	reference trace.Trace
	// untilLog, if set, is all that counts as a finding.
	untilLog *regexp.Regexp
}

func (s *subject) explore(choices *sim.Choices) explored {
	recipe := schedule.Draw(choices, s.order, !s.noFaults)
	run := explored{scenario: s.scenario(choices), untilLog: s.untilLog}
	if !s.generated {
		run.reference = s.plain().result.Trace
	} else if choices.OneIn(16) {
		// It doubles the cost of the run.
		run.reference = s.follow(run.scenario, schedule.Plain()).result.Trace
	}
	run.Cluster = s.follow(run.scenario, recipe)
	if s.stock && len(run.result.Failures) > 0 {
		run.gaveUp, run.result.Failures = fmt.Errorf("%s did not come true", run.failedAt), nil
	}
	return run
}

// findings adds to the checks' findings those that only a search can have.
func (run explored) findings() []trace.Finding {
	result := run.result
	switch {
	case run.untilLog != nil:
		return firstLogged(result.Trace, run.untilLog)
	// The pods of a lost node may rightly be gone, or elsewhere.
	case len(result.Failures) > 0 && run.faults[schedule.NodeLoss] == 0:
		message, _, _ := strings.Cut(result.Failures[0], "\nlast steps")
		return append(result.Findings, trace.Finding{
			Check: expectationCheck, Blame: "scenario", Cause: run.failedAt, Message: message, Steps: lastChanges(result.Trace[:run.failedAfter]),
		})
	case len(result.Failures) == 0 && !slices.ContainsFunc(result.Findings, changesTheEnd) && run.gaveUp == nil && run.audited && run.reference != nil:
		end := assertions.JudgeEnd(result.Trace, run.reference)
		maps.Copy(run.judgement.Judged, end.Judged)
		return slices.Concat(result.Findings, end.Findings)
	}
	return result.Findings
}

// changesTheEnd is false for a finding that is only wasted work, of which most runs have one.
func changesTheEnd(finding trace.Finding) bool { return finding.Check != "repeated-call" }

func (s *subject) Run(choices *sim.Choices) explore.Outcome {
	if s.untilLogErr != nil {
		return explore.Outcome{BadInput: s.untilLogErr}
	}
	if !s.generated && s.mistake() != nil {
		return explore.Outcome{BadInput: s.mistake()}
	}
	run := s.explore(choices)
	if run.refused != nil {
		return explore.Outcome{BadInput: run.refused}
	}
	outcome := explore.Outcome{
		Trace: run.result.Trace, Findings: run.findings(), Expected: slices.Sorted(maps.Keys(run.expected)),
		Undecided: run.result.Undecided, Faults: run.faults, Unshrunk: s.unshrunk(run),
	}
	// This comes after findings, which judges the end state.
	outcome.Coverage = run.coverage()
	if s.applied != nil {
		outcome.Doubts = slices.Concat(outcome.Doubts, s.applied().doubts)
	}
	if s.untilLog != nil {
		outcome.Expected = nil
	}
	if run.gaveUp != nil {
		reason, _, _ := strings.Cut(run.gaveUp.Error(), ";")
		outcome.Inapplicable = reason
	} else if len(run.result.Failures) > 0 && run.faults[schedule.NodeLoss] > 0 {
		outcome.Inapplicable = cmp.Or(run.failedAt, "an expectation") + " did not hold after a node was lost"
	}
	if s.endpoint != nil {
		outcome.Unrepeatable, outcome.Last, outcome.BadInput = true, s.endpoint.conn.Trouble() != nil, run.result.BadInput
		if errors.Is(outcome.Undecided, context.Canceled) {
			outcome.Undecided, outcome.Inapplicable = nil, "it was interrupted"
		}
	}
	return outcome
}

func (s *subject) Sweep() [][]uint32 {
	if s.generated || s.noFaults || s.mistake() != nil {
		return nil
	}
	// A user's controller has few of a run's steps, and they are what the search is for.
	if writes := schedule.SweepWrites(&s.plain().record, s.plain().isController); len(writes) > 0 {
		return writes
	}
	return schedule.Sweep(&s.plain().record)
}

package scenarios

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// slowestRecovery is just over the provisioner's resync, which is longer than any back-off.
const slowestRecovery = 16 * time.Minute

// judging is what a Cluster knows of its run's verdict.
type judging struct {
	checks []userCheck
	// expected holds the place of each ExpectFinding, by check.
	expected map[string]string
	audited  bool
	// asserted says that the scenario has an expectation or a check of its own.
	asserted bool
	// judgement is what the checks made of the run.
	judgement assertions.Judgement
	// doubts are reasons for which the run is undecided, if nothing fails.
	doubts []string
	// manifests are the bare ones that were applied. With expectsReady, their claims must bind and their pods run.
	manifests    []manifest.Object
	expectsReady bool
	// ignoresKind says that the user has brought an object of a kind that is not simulated.
	ignoresKind bool
	// explains is set in runs that someone will read. chains then says why, by the message of each stuck finding.
	explains bool
	chains   map[string]string
	// failedAt is the place of the first failure, failedWords its command, and failedAfter the steps before it.
	failedAt    string
	failedWords []string
	failedAfter int
}

type userCheck struct {
	name           string
	check          func() error
	atRest, broken bool
}

// Always adds a check of your own, which must give no error after any step that changes an
// object or a backend. It may look at the cluster but not act on it.
func (c *Cluster) Always(name string, check func() error) {
	c.addCheck(userCheck{name: name, check: check})
}

// AtRest adds a check of your own, which must give no error once the scenario is over, faults
// have stopped and every retry has had its turn.
func (c *Cluster) AtRest(name string, check func() error) {
	c.addCheck(userCheck{name: name, check: check, atRest: true})
}

func (c *Cluster) addCheck(check userCheck) {
	if check.name == "" || check.name == expectationCheck || check.name == logCheck || slices.Contains(c.checkNames(), check.name) {
		c.rejectf("a check needs a name of its own, not %q", check.name)
	}
	c.checks, c.asserted = append(c.checks, check), true
}

func (c *Cluster) checkNames() (names []string) {
	for _, check := range assertions.Checks() {
		names = append(names, check.Name)
	}
	for _, check := range c.checks {
		names = append(names, check.name)
	}
	return names
}

// ExpectFinding fails the run unless the check has a finding by its end, and lets that finding
// pass. In a search, one run must have it.
func (c *Cluster) ExpectFinding(check string) {
	if names := c.checkNames(); !slices.Contains(names, check) {
		c.rejectf("no check %q%s; there are %s", check, suggest.DidYouMean(check, names), strings.Join(names, ", "))
	}
	if c.expected == nil {
		c.expected = map[string]string{}
	}
	c.expected[check], c.asserted = c.place(), true
}

func (c *Cluster) checkAlways(step *trace.Step) {
	if step.Setup || len(step.Changes)+len(step.Effects) == 0 {
		return
	}
	for i := range c.checks {
		if check := &c.checks[i]; !check.atRest && !check.broken {
			if err := check.check(); err != nil {
				check.broken = true
				c.result.Findings = append(c.result.Findings, trace.Finding{
					Check: check.name, Blame: blameFor(step), Cause: strings.TrimSpace(step.Verb + " " + step.Object.Kind), Message: err.Error(), Steps: []int{step.N},
				})
			}
		}
	}
}

func blameFor(step *trace.Step) string {
	if step.Process == "" {
		return "backend"
	}
	role, _, _ := strings.Cut(step.Process, "@")
	return role
}

// blameAtRest names who answers for a check of the user's on the end state. Such a check says what their
// controller must achieve, so it is the one that wrote last.
func (c *Cluster) blameAtRest() string {
	for _, step := range slices.Backward(c.world.Trace()) {
		if len(step.Changes) > 0 && step.Object.Kind != "lease" && c.isController(step.Process) {
			return step.Process
		}
	}
	return "scenario"
}

// audit judges a run that has come to rest.
func (c *Cluster) audit() {
	c.world.CheckCaches()
	atRest := func() []trace.Finding {
		c.judgement = c.judgeTrace(c.world.Trace(), true)
		findings := c.judgement.Findings
		for _, check := range c.checks {
			if !check.atRest {
				continue
			}
			if err := check.check(); err != nil {
				findings = append(findings, trace.Finding{Check: check.name, Blame: c.blameAtRest(), Cause: "at rest", Message: err.Error(), Steps: lastChanges(c.world.Trace())})
			}
		}
		return findings
	}
	findings := atRest()
	// Waiting costs time, so the clock passes every back-off only if that could change the verdict.
	if len(findings) > 0 && len(findings) > len(c.auditTrace(c.world.Trace(), false)) {
		c.world.Advance(slowestRecovery)
		c.world.Settle()
		findings = atRest()
	}
	c.explainStuck(findings)
	if c.expectsReady {
		c.judgeManifests(findings)
	}
	if changed := c.awaitBackends(); changed {
		findings = atRest()
		c.explainStuck(findings)
	}
	c.result.Findings, c.audited = append(c.result.Findings, findings...), true
}

func (c *Cluster) closeDrivers() {
	closers := c.closers
	c.closers = nil
	for _, closer := range closers {
		if err := closer(); err != nil {
			c.result.Findings = append(c.result.Findings, trace.Finding{Check: "cleanup", Blame: "driver", Cause: "could not clean up", Message: err.Error()})
		}
	}
}

// close cleans up after a run, and reports what it left behind.
func (c *Cluster) close() {
	c.closeDrivers()
	if origin := goroutineOrigin.FindStringSubmatch(c.result.Leaked); origin != nil {
		c.result.Findings = append(c.result.Findings, trace.Finding{
			Check: "goroutine-leak", Blame: "scenario", Warning: true, Cause: "started by " + origin[1],
			Message: "A goroutine that " + origin[1] + " started outlived the run, and would have lived through a crash too. " +
				"End it when its process's context ends: Host.Context for a driver.",
		})
	}
}

var goroutineOrigin = regexp.MustCompile(`(?m)^created by (\S+)`)

// lastChanges numbers the last few steps that changed something or were faults.
func lastChanges(steps trace.Trace) (numbers []int) {
	for i := range steps {
		if step := &steps[i]; !step.Setup && (len(step.Changes) > 0 || step.Fault) {
			numbers = append(numbers, step.N)
		}
	}
	return numbers[max(len(numbers)-8, 0):]
}

// judge gives the result of a single run, in which findings are failures.
func (c *Cluster) judge(strict bool) Result {
	result := *c.result
	result.Expected = slices.Sorted(maps.Keys(c.expected))
	for _, finding := range result.Findings {
		if strict || finding.Fails(false) && c.expected[finding.Check] == "" {
			result.Failures = append(result.Failures, finding.String()+"\n"+strings.TrimRight(tellSteps(result.Trace, finding.Steps), "\n")+c.chains[finding.Message])
		}
	}
	for _, check := range c.checkNames() {
		found := slices.ContainsFunc(result.Findings, func(f trace.Finding) bool { return f.Check == check })
		if place := c.expected[check]; place != "" && c.audited && !found {
			result.Failures = append(result.Failures, fmt.Sprintf("%s: the run has no %s finding", place, check))
		}
	}
	if c.gaveUp != nil && c.scheduled() && result.Undecided == nil && result.BadInput == nil {
		result.Undecided = fmt.Errorf("the saved failure no longer applies: %w%s", c.gaveUp, changedVersions(c.recorded))
	}
	return result
}

// tellSteps gives the story of some steps, each with its request and its answer.
func tellSteps(steps trace.Trace, numbers []int) string {
	wanted := map[int]bool{}
	for _, n := range numbers {
		wanted[n] = true
		if steps[n-1].Kind == trace.APIReply || steps[n-1].Kind == trace.CSIReply {
			wanted[steps[n-1].Cause] = true
		}
	}
	var kept trace.Trace
	for _, step := range steps {
		if wanted[step.N] || slices.ContainsFunc(step.Served, func(served trace.Served) bool { return wanted[served.Call] }) {
			step.Events = nil
			kept = append(kept, step)
		}
	}
	var story strings.Builder
	_ = kept.WriteStory(&story, true) // A Builder takes every write.
	return story.String()
}

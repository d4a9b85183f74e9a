package scenarios

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios/internal/manifest"
	"github.com/csisim/csisim/scenarios/internal/schedule"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// suiteFiles holds the stock workloads, as scripts, and the manifests that they share.
//
//go:embed suite
var suiteFiles embed.FS

// basicWorkload is the one that every driver must get through.
const basicWorkload = "lifecycle"

// neededCall gives, by check, the call without which it has nothing to judge.
var neededCall = map[string]string{
	"attachment-mismatch": "ControllerPublishVolume", "multi-attach": "ControllerPublishVolume", "attach-limit": "ControllerPublishVolume",
	"mount-leak": "NodePublishVolume", "snapshot-leak": "CreateSnapshot", "snapshot-loss": "CreateSnapshot",
}

// Suite takes a driver through every stock workload that it can do, in any order and with faults.
type Suite struct {
	subject *subject
	// prepare is the part of each scenario that comes before its workload.
	prepare func(*Cluster)
	survey  func() *survey
}

// survey is what one plain run of each workload shows of a driver.
type survey struct {
	able []*Script
	// plain is the run of the basic workload.
	plain *schedule.Record
	// unable and unchecked give reasons, by workload and by check.
	unable, unchecked map[string]string
	// pauses has the pause points that were reached.
	pauses  map[string]bool
	mistake error
}

// NewSuite makes the suite for the first driver that setup installs. If the driver needs
// parameters or secrets, setup also applies a StorageClass, which the workloads' classes copy.
func NewSuite(setup func(*Cluster), options ...Option) *Suite {
	earlier := settingsOf(options).before
	return newSuite(func(*Cluster) {}, append(slices.Clip(options), Before(func(c *Cluster) {
		if earlier != nil {
			earlier(c)
		}
		c.world.Setup(func() {
			setup(c)
			c.addSuiteClasses()
			c.Settle()
		})
	})))
}

// Suite is NewSuite with the script, or its manifests, as the setup. Saved failures include it.
func (s *Script) Suite(options ...Option) *Suite {
	return newSuite(func(c *Cluster) {
		if c.line = s.source.File + ":1"; s.bare != nil {
			c.apply(c.prepareFor(s.bare))
		} else {
			s.Scenario(c)
		}
		c.addSuiteClasses()
	}, options)
}

func newSuite(prepare func(*Cluster), options []Option) *Suite {
	s := &Suite{prepare: prepare}
	s.survey = sync.OnceValue(s.makeSurvey)
	s.subject = newSubject(options, func(choices *sim.Choices) func(*Cluster) {
		able := s.survey().able
		return s.scenarioOf(able[choices.Intn(len(able))])
	})
	s.subject.generated, s.subject.stock = true, true
	return s
}

func (s *Suite) scenarioOf(workload *Script) func(*Cluster) {
	return func(c *Cluster) {
		s.prepare(c)
		if slices.ContainsFunc(workload.commands, func(a placedAction) bool { return len(a.words) > 0 && a.words[0] == "node" }) && !c.stage().CanLoseNodes() {
			c.fatalf("the driver has no LoseNode")
		}
		c.equipFor(workload.source.File)
		workload.Scenario(c)
	}
}

// stockWorkloads has the basic one first, which is what a stream of zeros chooses.
var stockWorkloads = sync.OnceValue(func() (workloads []*Script) {
	// The files are embedded, and a test runs each.
	scripts, _ := fs.Glob(suiteFiles, "suite/*.txtar")
	manifests, _ := fs.Glob(suiteFiles, "suite/*.yaml")
	parsed := map[string][]manifest.Object{}
	for _, file := range scripts {
		text, _ := suiteFiles.ReadFile(file)
		for _, shared := range manifests {
			data, _ := suiteFiles.ReadFile(shared)
			if parsed[string(data)] == nil {
				// Messages then name this file, and not the first workload that holds it.
				parsed[string(data)], _ = manifest.Parse(data, manifest.Source{File: path.Base(shared)})
			}
			text = fmt.Appendf(text, "-- %s --\n%s", path.Base(shared), data)
		}
		workload, err := parseScript(strings.TrimSuffix(path.Base(file), ".txtar"), text, parsed)
		if err != nil {
			panic(err)
		}
		if workloads = append(workloads, workload); workload.source.File == basicWorkload {
			last := len(workloads) - 1
			workloads[0], workloads[last] = workloads[last], workloads[0]
		}
	}
	return workloads
})

func (s *Suite) makeSurvey() *survey {
	found := &survey{unable: map[string]string{}, unchecked: map[string]string{}, pauses: map[string]bool{}}
	asked := map[string]bool{}
	// The basic workload's run adds one.
	for queue := slices.Clone(stockWorkloads()); len(queue) > 0; queue = queue[1:] {
		workload := queue[0]
		name := workload.source.File
		c := s.subject.follow(s.scenarioOf(workload), schedule.Plain())
		obstacle := c.obstacle()
		// A workload that fails through the driver's fault is no missing capability.
		if slices.ContainsFunc(c.result.Findings, func(f trace.Finding) bool { return f.Fails(false) && f.Blame == "driver" }) || c.result.Undecided != nil {
			obstacle = nil
		}
		switch {
		case obstacle != nil && name == basicWorkload:
			found.mistake = fmt.Errorf("the driver does not get through one claim and one pod, without faults: %w", obstacle)
			return found
		case obstacle != nil:
			found.unable[name] = obstacle.Error()
			continue
		case name == basicWorkload:
			found.plain = &c.record
			if full, err := overfill(c.result.Trace, c.drivers[0].name); err != nil {
				found.unable[fullNodeWorkload] = err.Error()
			} else {
				queue = append(queue, full)
			}
		}
		found.able = append(found.able, workload)
		for check, why := range assertions.Unchecked(c.result.Trace) {
			// A workload without pods says nothing of what a driver's mounts allow.
			if neededCall[check] == "" || name == basicWorkload {
				found.unchecked[check] = why
			}
		}
		for i := range c.result.Trace {
			if step := &c.result.Trace[i]; step.Kind == trace.CSIRequest && (!strings.Contains(step.Peer, "@") || c.drivers[0].HasNode()) {
				asked[step.Verb] = true
			} else if step.Kind == trace.Pause {
				found.pauses[step.Verb] = true
			}
		}
	}
	for check, method := range neededCall {
		if !asked[method] {
			found.unchecked[check] = "the driver has no " + method
		}
	}
	return found
}

// obstacle says in one line what kept a run from following its scenario, if anything.
func (c *Cluster) obstacle() error {
	if err := cmp.Or(c.result.BadInput, c.gaveUp); err != nil || len(c.result.Failures) == 0 {
		return err
	}
	if err := unready(c.result.Trace); err != nil {
		return err
	}
	// A claim's trouble is the cause of its pod's.
	for _, kind := range []string{"pvc", "pod"} {
		for _, step := range slices.Backward(c.result.Trace) {
			for _, event := range step.Events {
				if event.Object.Kind == kind && event.Type == corev1.EventTypeWarning {
					return fmt.Errorf("%s: %s: %s", event.Object, event.Reason, event.Message)
				}
			}
		}
	}
	headline, _, _ := strings.Cut(c.result.Failures[0], "\n")
	return errors.New(headline)
}

// unready tells of a driver whose last answer to Probe keeps the sidecars waiting, of which no Event speaks.
func unready(steps trace.Trace) error {
	for _, step := range slices.Backward(steps) {
		if step.Kind != trace.CSIReply || step.Verb != "Probe" {
			continue
		}
		if step.Failure != nil {
			return fmt.Errorf("the %s waits for Probe, which answers %s: %s", step.Process, step.Failure.Code, step.Failure.Message)
		}
		if answer, _ := step.Response.(*csi.ProbeResponse); answer.GetReady() != nil && !answer.GetReady().GetValue() {
			return fmt.Errorf("the %s waits for Probe, which answers that the driver is not ready", step.Process)
		}
		break
	}
	return nil
}

// Subject is the suite as something for an explore.Campaign to search.
func (s *Suite) Subject() explore.Subject { return suiteSubject{s.subject, s.survey} }

type suiteSubject struct {
	*subject
	survey func() *survey
}

func (s suiteSubject) Run(choices *sim.Choices) explore.Outcome {
	if err := s.survey().mistake; err != nil {
		return explore.Outcome{BadInput: err}
	}
	return s.subject.Run(choices)
}

func (s suiteSubject) Sweep() [][]uint32 {
	if s.noFaults || s.survey().mistake != nil {
		return nil
	}
	return schedule.SweepCalls(s.survey().plain)
}

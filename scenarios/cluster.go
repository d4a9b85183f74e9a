package scenarios

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Cluster is the simulated cluster of one run. It starts at the first method that needs it,
// by default with the nodes node-1 and node-2 and the driver mock.csi.io.
//
// It is also a testify TestingT. A method that is given bad input ends the scenario. Use a
// Cluster only from the goroutine of its scenario.
type Cluster struct {
	world       *sim.World
	started     bool
	nodes       []string
	machines    map[string]*machine
	drivers     []*installedDriver
	deployments []*deployment
	controllers []controller
	// endpoint is nil unless the driver is on a socket.
	endpoint *endpointRun
	// dump is nil unless the objects came from another cluster.
	dump     *dump
	needs    controllers.Needs
	sleepers []sleeper
	// adoptProvisioners gives a mock to every driver name that the user's objects ask for.
	adoptProvisioners bool
	// unadopted holds the user's objects that adopt has yet to look at.
	unadopted []k8sruntime.Object
	// warnedOf counts the entries of NotSimulated that the story of a served cluster has told.
	warnedOf int
	// applied holds the last manifest of each object, as kubectl does in an annotation.
	applied map[trace.Ref][]byte
	rules   []placedRule
	// polling says that failures only answer a Wait, in pollFailed.
	polling, pollFailed bool
	// line is FILE:LINE of the running script command, and words its text. Both are empty in Go.
	line   string
	words  []string
	result *Result
	client kubernetes.Interface
	// closers are called once the world has ended.
	closers []func() error

	exploring
	judging
}

func newCluster(w *sim.World, result *Result) *Cluster {
	c := &Cluster{world: w, nodes: slices.Clone(defaultNodes), machines: map[string]*machine{}, applied: map[trace.Ref][]byte{}, result: result}
	c.deploySnapshotController()
	return c
}

// Client is the user's API client. Each write through it is one step.
func (c *Cluster) Client() kubernetes.Interface {
	if c.client == nil {
		c.client = c.api().Server().Clientset(userTransport{c.world.Server().Transport(), c})
	}
	return c.client
}

// Trace is the steps taken so far.
func (c *Cluster) Trace() trace.Trace {
	c.noteLook()
	return c.api().Trace()
}

// Say adds a paragraph to the story, as a comment in a script does.
func (c *Cluster) Say(text string) { c.world.Note("comment", text) }

// Errorf fails the run, and lets the scenario go on.
func (c *Cluster) Errorf(format string, args ...any) {
	if c.polling {
		c.pollFailed = true
		return
	}
	c.result.Failures = append(c.result.Failures, c.place()+": "+fmt.Sprintf(format, args...))
	if c.failedAt == "" {
		c.failedAt, c.failedWords, c.failedAfter = c.place(), c.words, len(c.world.Trace())
	}
}

// FailNow fails the run and ends the scenario.
func (c *Cluster) FailNow() {
	c.polling = false
	if len(c.result.Failures) == 0 {
		c.Errorf("the scenario gave up")
	}
	runtime.Goexit()
}

// Helper is here for testify, whose every assertion calls it. Failures always name the scenario's own line.
func (c *Cluster) Helper() { c.asserted = true }

// fatalf fails the run at once, because the cluster did not do what the scenario needs.
func (c *Cluster) fatalf(format string, args ...any) {
	c.gaveUp = fmt.Errorf("%s: %w", c.place(), fmt.Errorf(format, args...))
	if !c.scheduled() {
		c.Errorf(format, args...)
	}
	runtime.Goexit()
}

// rejectf ends the run because the scenario itself is wrong.
func (c *Cluster) rejectf(format string, args ...any) { c.rejectAt(c.place(), format, args...) }

func (c *Cluster) rejectAt(place, format string, args ...any) {
	// What suits one order of events, or one version of a sidecar, may not suit another.
	c.gaveUp = fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
	if !c.scheduled() {
		c.result.BadInput = c.gaveUp
	}
	runtime.Goexit()
}

// misspeltf is rejectf for words that are wrong in any order of events.
func (c *Cluster) misspeltf(format string, args ...any) {
	c.gaveUp = fmt.Errorf("%s: %w", c.place(), fmt.Errorf(format, args...))
	c.result.BadInput = c.gaveUp
	runtime.Goexit()
}

func (c *Cluster) must(err error) {
	if err != nil {
		c.rejectf("%w", err)
	}
}

// place is the line of the scenario that is running.
func (c *Cluster) place() string {
	if c.line != "" {
		return c.line
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		ours := strings.HasPrefix(frame.Function, "github.com/csisim/csisim/") && !strings.HasSuffix(frame.File, "_test.go")
		if !ours && !strings.HasPrefix(frame.Function, "github.com/stretchr/testify/") {
			return fmt.Sprintf("%s:%d", frame.File[strings.LastIndexByte(frame.File, '/')+1:], frame.Line)
		}
	}
	return "scenario"
}

package campaign

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// toy is a subject made of functions.
type toy struct {
	run        func(*sim.Choices) search.Outcome
	references [][]uint32
	digest     string
	reproduce  func(stop <-chan struct{}) error
}

func (t toy) Run(choices *sim.Choices) search.Outcome { return t.run(choices) }
func (toy) LogPattern() string                        { return "" }
func (t toy) Digest() string                          { return t.digest }
func (t toy) References() [][]uint32                  { return t.references }

func (t toy) Reproduce(choices []uint32, finding trace.Finding, stop <-chan struct{}) (search.Reproduction, error) {
	if t.reproduce != nil {
		if err := t.reproduce(stop); err != nil {
			return search.Reproduction{}, err
		}
	}
	finding.Message += " (shrunk)"
	return search.Reproduction{Finding: finding, Script: fmt.Appendln(nil, finding.Group(), choices), Commands: 1, Steps: "1 first\n2 second\n"}, nil
}

var (
	leak     = trace.Finding{Check: "volume-leak", Blame: "driver", Cause: "forgot it", Message: "a volume leaked"}
	knownBug = trace.Finding{Check: "double-delete", Blame: "provisioner", Bug: "deletes-twice"}
	wasteful = trace.Finding{Check: "hot-loop", Blame: "attacher", Cause: "retries", Warning: true}
)

// dice throws six dice. Each throw is a step and a state, and a few throws are findings.
func dice(choices *sim.Choices) search.Outcome {
	outcome, throws := search.Outcome{Faults: map[string]int{"crash": 1}}, ""
	for i := range 6 {
		throws += fmt.Sprint(choices.Intn(6))
		outcome.Trace = append(outcome.Trace, trace.Step{N: i + 1, Kind: trace.Crash, Process: throws})
	}
	for i, finding := range []trace.Finding{leak, knownBug, wasteful} {
		if strings.Contains(throws, []string{"555", "44", "123"}[i]) {
			outcome.Findings = append(outcome.Findings, finding)
		}
	}
	return outcome
}

func always(outcome search.Outcome) toy {
	return toy{run: func(*sim.Choices) search.Outcome { return outcome }}
}

func mustRun(t *testing.T, c Campaign) *explore.Report {
	t.Helper()
	report, err := c.Run(t.Context())
	require.NoError(t, err)
	report.Seconds = 0
	return report
}

func text(t *testing.T, report *explore.Report) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, report.WriteText(&out, func(f explore.Finding) string { return "again " + f.Check }))
	return out.String()
}

// spawner serves a subject in goroutines. The subject gets a function that kills its worker.
func spawner(subject func(die func()) search.Subject) func() (io.ReadWriteCloser, error) {
	return func() (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		go func() { _ = Serve(subject(func() { _ = far.Close() }), far, far) }()
		return near, nil
	}
}

func serving(subject search.Subject) func() (io.ReadWriteCloser, error) {
	return spawner(func(func()) search.Subject { return subject })
}

// firstChoices notes the first choice of each run, but not of replays.
type firstChoices struct {
	sync.Mutex
	order []int
	seen  map[int]bool
}

func (f *firstChoices) run(choices *sim.Choices) search.Outcome {
	f.Lock()
	defer f.Unlock()
	if f.seen == nil {
		f.seen = map[int]bool{}
	}
	if first := choices.Intn(1 << 30); !f.seen[first] {
		f.seen[first], f.order = true, append(f.order, first)
	}
	return search.Outcome{}
}

var errToy = errors.New("the toy broke")

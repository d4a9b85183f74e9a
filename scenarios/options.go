package scenarios

import (
	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/search"
)

// Option changes how a scenario is run.
type Option func(*settings)

type settings struct {
	search.Options
	runs      int
	replayAll bool
	junit     string
	skip      []string
	// err is what is wrong with an option.
	err error
}

func settingsOf(options []Option) (s settings) {
	for _, option := range options {
		option(&s)
	}
	return s
}

// Seed orders the steps of a run at random. The same seed gives the same run. Without a seed, the oldest step goes
// first. In a search, the seed decides every run, and the default is 1.
func Seed(seed uint64) Option { return func(s *settings) { s.Seed = &seed } }

// Strict makes known bugs, warnings and expected findings fail too.
func Strict() Option { return func(s *settings) { s.Strict = true } }

// Runs sets how many runs a search makes. The default is 100 for Explore, 500 for TestDriver, and 2,000 with UntilLog.
func Runs(n int) Option { return func(s *settings) { s.runs = n } }

// NoFaults makes a search vary only the order of steps.
func NoFaults() Option { return func(s *settings) { s.NoFaults = true } }

// ReplayAll makes a search repeat every run, and not just one in 20. That shows whether the code under test has
// randomness of its own.
func ReplayAll() Option { return func(s *settings) { s.replayAll = true } }

// UntilLog makes a search look only for a log line that matches a regular expression. The first run that has one ends
// the search and is its finding. You can also paste a line from another cluster's log: its header and the names of its
// objects are then left out.
func UntilLog(pattern string) Option {
	return func(s *settings) { s.UntilLog, s.err = podlog.Pattern(pattern) }
}

// JUnit makes TestDriver write its verdicts to a file, as JUnit XML. It replaces only an unedited report of csisim's.
// Any other file at that path fails the test before its first run.
func JUnit(path string) Option { return func(s *settings) { s.junit = path } }

// SkipWorkloads makes TestDriver leave out some workloads. A name also covers those that start with it and a dash, so
// "snapshot" covers "snapshot-retry". A name that no workload has is bad input.
func SkipWorkloads(workloads ...string) Option {
	return func(s *settings) { s.skip = append(s.skip, workloads...) }
}

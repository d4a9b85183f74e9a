package scenarios

import (
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/internal/suite"
)

// The tests of this package are the project's end-to-end tests. These helpers let them mix scripts and
// searches, which are internal, with scenarios in Go.

// Script is a script that takes this package's Cluster and options.
type Script struct{ *script.Script }

func Load(name string, more ...string) (*Script, error) {
	loaded, err := script.Load(name, more...)
	return &Script{loaded}, err
}

func Parse(file string, data []byte) (*Script, error) {
	parsed, err := script.Parse(file, data)
	return &Script{parsed}, err
}

func (s *Script) Scenario(c *Cluster) { s.Script.Scenario(c.inner) }

func (s *Script) Subject(options ...Option) *search.Search {
	return search.OfScript(s.Script, settingsOf(options).Options)
}

func (s *Script) Suite() *suite.Suite { return suite.OfScript(s.Script, nil, search.Options{}) }

func NewSuite(setup func(*Cluster), options ...Option) *suite.Suite {
	s := settingsOf(options)
	return suite.OfFunc(internal(setup), s.skip, s.Options)
}

// Unpruned makes a systematic search leave nothing out, to compare it with the usual one.
func Unpruned() Option { return func(s *settings) { s.Unpruned = true } }

// Before runs ahead of the scenario, in the default order, and so is not searched.
func Before(setup func(*Cluster)) Option { return func(s *settings) { s.Before = internal(setup) } }

// OnlyOrder makes a search use one order, to measure it against the others.
func OnlyOrder(order schedule.Order) Option { return func(s *settings) { s.Order = order } }

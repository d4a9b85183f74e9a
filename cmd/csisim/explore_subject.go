package main

import (
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/explore"
)

// subjectOf is a variable so that tests can search a toy, in worker processes too.
var subjectOf = func(from source, options ...scenarios.Option) (explore.Subject, error) {
	script, err := from.script()
	if err != nil {
		return nil, err
	}
	if from.NoFaults {
		options = append(options, scenarios.NoFaults())
	}
	if from.UntilLog != "" {
		options = append(options, scenarios.UntilLog(from.UntilLog))
	}
	if script == nil {
		return scenarios.Generated(from.Themes, options...)
	}
	return script.Subject(options...), nil
}

package main

import (
	"fmt"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/search"
)

// subjectOf is a variable so that tests can search a toy, in worker processes too.
var subjectOf = func(from source, config cluster.Config) (search.Subject, error) {
	loaded, err := from.script()
	if err != nil {
		return nil, err
	}
	config.Release, config.Strict = from.Release, from.Strict
	options := search.Options{Config: config, HidesKnown: !from.Verbose, NoFaults: from.NoFaults, StaleLists: from.StaleLists}
	if from.UntilLog != "" {
		options.UntilLog, err = podlog.Pattern(from.UntilLog)
		if err != nil {
			return nil, fmt.Errorf("--until-log: %w", err)
		}
	}
	if loaded == nil {
		return search.Generated(from.Themes, options)
	}
	return search.OfScript(loaded, options), nil
}

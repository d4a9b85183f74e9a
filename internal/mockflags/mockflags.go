// Package mockflags converts between a mock driver's settings and the flags that scripts and the command line share.
package mockflags

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
)

// Mock is the driver that the flags ask for.
type Mock struct {
	Config driver.MockConfig
	// Bug is the zero value for a correct driver.
	Bug faulty.Bug
	// Changes has a function for each flag that was given, which copies that setting into another configuration.
	// A second driver command in a script uses them to leave the other settings as they are.
	Changes []func(*driver.MockConfig)
}

// Define adds the mock's flags to a set. Call read after the set is parsed, with the remaining arguments. The first
// of them, if there is one, is the driver's name.
func Define(flags *pflag.FlagSet) (read func(arguments []string) (Mock, error)) {
	var given driver.MockConfig
	bugName := flags.String("bug", "", "give the mock the real driver's bug that is called `NAME`")
	parsers := make([]func() error, len(settings))
	for i, s := range settings {
		parsers[i] = s.define(flags, &given)
	}

	return func(arguments []string) (Mock, error) {
		if len(arguments) > 0 {
			given.Name = arguments[0]
		}
		var mock Mock
		for i, s := range settings {
			if err := parsers[i](); err != nil {
				return Mock{}, err
			}
			if flags.Changed(s.name) {
				mock.Changes = append(mock.Changes, func(to *driver.MockConfig) { s.copy(to, &given) })
			}
		}
		mock.Config = given
		if flags.Changed("bug") {
			bug, err := faulty.Named(*bugName)
			if err != nil {
				return Mock{}, err
			}
			mock.Bug = bug
		}
		return mock, given.Validate()
	}
}

// Words is the inverse of Define. It gives, sorted, the flags for the settings that are not zero. The driver's name
// is an argument and not a flag, so it is left out.
func Words(config driver.MockConfig) []string {
	var words []string
	for _, s := range settings {
		if word := s.word(&config); word != "" {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return words
}

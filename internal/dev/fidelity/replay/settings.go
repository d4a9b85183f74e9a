package replay

import (
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/mockflags"
	"github.com/csisim/csisim/internal/names"
)

// driverSetup is a mock driver with its sidecars' flags and replica counts. The first one also has those of the
// snapshot controller.
type driverSetup struct {
	driver.MockConfig
	flags    map[names.Role][]string
	replicas map[names.Role]int
}

// configure applies a script's driver, sidecar or replicas command, whose syntax has been checked.
func configure(settings []driverSetup, words []string) ([]driverSetup, error) {
	var mock mockflags.Mock
	if words[0] == "driver" {
		var err error
		if mock, err = readDriver(words[1:]); err != nil {
			return nil, err
		}
	} else {
		mock.Config.Name = names.ParseProcess(words[1]).Driver
	}
	name := mock.Config.Name
	at := slices.IndexFunc(settings, func(s driverSetup) bool { return name == "" || name == driver.NewMock(s.MockConfig).Name() })
	if at < 0 {
		at, settings = len(settings), append(settings,
			driverSetup{driver.MockConfig{Name: name}, map[names.Role][]string{}, map[names.Role]int{}})
	}
	for _, change := range mock.Changes {
		change(&settings[at].MockConfig)
	}
	switch words[0] {
	case "sidecar":
		settings[at].flags[names.RoleOf(words[1])] = words[2:]
	case "replicas":
		count, err := strconv.Atoi(words[2])
		settings[at].replicas[names.RoleOf(words[1])] = count
		return settings, err
	}
	return settings, nil
}

func readDriver(arguments []string) (mockflags.Mock, error) {
	flags := pflag.NewFlagSet("driver", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	read := mockflags.Define(flags)
	if err := flags.Parse(arguments); err != nil {
		return mockflags.Mock{}, err
	}
	mock, err := read(flags.Args())
	if err == nil && (mock.Bug.Name != "" || len(mock.Config.Latency) > 0 || mock.Config.PausePoints) {
		err = errors.New("the real side's driver has no bug, latency or pause points")
	}
	return mock, err
}

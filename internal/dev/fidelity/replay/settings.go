package replay

import (
	"errors"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/mockflags"
)

// setting is a mock driver with its sidecars' flags and replicas. The first also has the snapshot controller's.
type setting struct {
	driver.MockConfig
	flags    map[string][]string
	replicas map[string]int
}

// configure applies a script's driver, sidecar or replicas command, whose syntax has been checked.
func configure(settings []setting, words []string) ([]setting, error) {
	var mock mockflags.Mock
	if words[0] == "driver" {
		var err error
		if mock, err = readDriver(words[1:]); err != nil {
			return nil, err
		}
	} else {
		mock.Config.Name = strings.TrimSuffix(path.Dir(words[1]), ".")
	}
	name := mock.Config.Name
	at := slices.IndexFunc(settings, func(s setting) bool { return name == "" || name == driver.NewMock(s.MockConfig).Name() })
	if at < 0 {
		at, settings = len(settings), append(settings, setting{driver.MockConfig{Name: name}, map[string][]string{}, map[string]int{}})
	}
	for _, change := range mock.Changes {
		change(&settings[at].MockConfig)
	}
	switch words[0] {
	case "sidecar":
		settings[at].flags[path.Base(words[1])] = words[2:]
	case "replicas":
		count, err := strconv.Atoi(words[2])
		settings[at].replicas[path.Base(words[1])] = count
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

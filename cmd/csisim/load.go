package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/kustomize"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/text"
)

// Users of the command need no kubectl.
func init() { manifest.Kustomize = kustomize.Render }

// maxStdin is just beyond the size that a scenario may have, so that the reader refuses it.
const maxStdin = text.MaxSize + 1

// needScenario checks the arguments of a command that takes NAME|FILE...
func needScenario(command *cobra.Command, arguments []string) error {
	if len(arguments) == 0 {
		return fmt.Errorf("usage: %s\n\"csisim list\" names the bundled scenarios", command.UseLine())
	}
	return nil
}

// load gives nil if there are no names.
func load(command *cobra.Command, names []string, overrides script.FitFlags) (*script.Script, error) {
	if len(names) == 0 {
		return nil, overrides.Refuse()
	}
	loaded, err := read(command, names)
	if err != nil {
		return nil, err
	}
	return loaded, loaded.Override(overrides)
}

func read(command *cobra.Command, names []string) (*script.Script, error) {
	if err := refuseStdinAmong(names); err != nil {
		return nil, err
	}
	if names[0] != "-" {
		loaded, err := script.Load(names[0], names[1:]...)
		if err != nil {
			return nil, pointToWhyInFiles(err, names)
		}
		return loaded, nil
	}
	data, err := io.ReadAll(io.LimitReader(command.InOrStdin(), maxStdin))
	if err != nil {
		return nil, err
	}
	loaded, err := script.Parse("stdin", data)
	if err != nil {
		return nil, pointToWhy(err, "-", data)
	}
	return loaded, nil
}

// inputsOf lists the files that a command reads, which no output may replace. The script may be nil.
func inputsOf(loaded *script.Script, arguments []string, driver endpointFlags) (files []string) {
	if loaded != nil {
		files = loaded.Inputs()
	}
	for _, name := range driver.config.Manifests {
		// --class takes folders too. What cannot be read is refused later, before anything is written.
		if info, err := os.Stat(name); err != nil || !info.IsDir() {
			continue
		}
		if classes, err := script.Load(name); err == nil {
			files = append(files, classes.Inputs()...)
		}
	}
	for _, name := range slices.Concat(arguments, driver.config.Manifests) {
		if name == "-" {
			// The shell may have opened a file as standard input.
			name = "/dev/stdin"
		}
		files = append(files, name)
	}
	return files
}

func refuseStdinAmong(names []string) error {
	if len(names) > 1 && slices.Contains(names, "-") {
		return errors.New("standard input (-) cannot be given with other files")
	}
	return nil
}

package replay

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/script"
)

// Scripts compares bundled scenarios or script files, and with no names every bundled scenario.
// It says which of them a real cluster cannot follow, and why.
func Scripts(config Config, names []string) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Settled states in scenarios", Known: known}
	if len(names) == 0 {
		names = script.Bundled()
	}
	for _, name := range names {
		file := name
		if slices.Contains(script.Bundled(), name) {
			file = filepath.Join("scenarios", "bundled", name+".txtar")
		}
		course, settings, err := chartScript(file)
		if reason := leftOut(""); errors.As(err, &reason) {
			_, _ = fmt.Fprintf(config.Out, "%s is left out: %s\n", name, reason)
			continue
		} else if err != nil {
			return nil, err
		}
		if err := withCluster(config, course.name, course, settings, func(c *cluster) error {
			outcomes, err := c.follow(course, tally)
			_, _ = fmt.Fprintf(config.Out, "%s: compared at %d of %d points\n", name, len(outcomes), len(course.stages))
			config.count(tally, outcomes)
			return err
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return tally, nil
}

// leftOut says why a real cluster cannot follow a script.
type leftOut string

func (l leftOut) Error() string { return string(l) }

func cannotFollow(line int, words []string) leftOut {
	return leftOut(fmt.Sprintf("a real cluster cannot follow line %d, %q", line, strings.Join(words, " ")))
}

func chartScript(file string) (*course, []setting, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	if _, err := script.Parse(file, text); err != nil {
		return nil, nil, err
	}
	plain, settings, err := simplify(string(text))
	if err != nil {
		return nil, nil, err
	}
	loaded, err := script.Parse(file, []byte(plain))
	if err != nil {
		return nil, nil, err
	}
	course, err := chart(strings.TrimSuffix(filepath.Base(file), ".txtar"), "", loaded.Scenario)
	if err != nil {
		return nil, nil, err
	}
	for _, stage := range course.stages {
		if stage.took > time.Minute {
			return nil, nil, leftOut(fmt.Sprintf("it waits %v for a timer", stage.took.Round(time.Second)))
		}
	}
	return course, settings, nil
}

// simplify makes every wait in a script a settle and drops its expectations, since a real cluster
// cannot be stopped half-way. It also reads the drivers' settings.
func simplify(text string) (plain string, settings []setting, err error) {
	lines, started := strings.Split(text, "\n"), false
	for i, line := range lines {
		words := strings.Fields(line)
		if strings.HasPrefix(line, "-- ") {
			break
		} else if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		switch command := words[0]; command {
		case "nodes":
		case "driver", "sidecar", "replicas":
			if started {
				return "", nil, leftOut(fmt.Sprintf("line %d changes a running %s", i+1, command))
			}
			if settings, err = configure(settings, words); err != nil {
				return "", nil, leftOut(fmt.Sprintf("line %d: %v", i+1, err))
			}
		case "apply", "delete", "patch", "label", "annotate", "scale", "taint", "settle":
			started = true
		case "crash", "start":
			started = true
			if len(words) != 2 || !plane.IsSidecar(strings.TrimRight(path.Base(words[1]), "-23")) {
				return "", nil, cannotFollow(i+1, words)
			}
		case "wait", "advance":
			lines[i] = "settle"
		case "expect", "why", "get", "describe":
			lines[i] = ""
		default:
			return "", nil, cannotFollow(i+1, words)
		}
	}
	if len(settings) == 0 {
		settings = []setting{{}}
	}
	return strings.Join(lines, "\n"), settings, nil
}

package replay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/script"
)

// Scripts compares bundled scenarios or script files, and with no names every bundled scenario.
// It says which of them a real cluster cannot follow, and why.
func Scripts(config Config, scripts []string) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Settled states in scenarios", Known: known}
	if len(scripts) == 0 {
		scripts = script.Bundled()
	}
	for _, name := range scripts {
		file := name
		if slices.Contains(script.Bundled(), name) {
			file = filepath.Join("scenarios", "bundled", name+".txtar")
		}
		plan, settings, err := planScript(file)
		if reason := notReplayable(""); errors.As(err, &reason) {
			_, _ = fmt.Fprintf(config.Out, "%s is left out: %s\n", name, reason)
			continue
		} else if err != nil {
			return nil, err
		}
		if err := withCluster(config, plan.name, plan, settings, func(c *realCluster) error {
			outcomes, err := c.replay(plan, tally)
			_, _ = fmt.Fprintf(config.Out, "%s: compared at %d of %d points\n", name, len(outcomes), len(plan.rounds))
			config.count(tally, outcomes)
			return err
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return tally, nil
}

// notReplayable says why a real cluster cannot repeat a script.
type notReplayable string

func (l notReplayable) Error() string { return string(l) }

func cannotFollow(line int, words []string) notReplayable {
	return notReplayable(fmt.Sprintf("a real cluster cannot follow line %d, %q", line, strings.Join(words, " ")))
}

func planScript(file string) (*plan, []driverSetup, error) {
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
	plan, err := makePlan(strings.TrimSuffix(filepath.Base(file), ".txtar"), "", loaded.Scenario)
	if err != nil {
		return nil, nil, err
	}
	for _, round := range plan.rounds {
		if round.took > time.Minute {
			return nil, nil, notReplayable(fmt.Sprintf("it waits %v for a timer", round.took.Round(time.Second)))
		}
	}
	return plan, settings, nil
}

// simplify turns every wait in a script into a settle and drops its expectations, because a real cluster cannot be
// stopped between two steps. It also reads the drivers' settings.
func simplify(text string) (plain string, settings []driverSetup, err error) {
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
				return "", nil, notReplayable(fmt.Sprintf("line %d changes a running %s", i+1, command))
			}
			if settings, err = configure(settings, words); err != nil {
				return "", nil, notReplayable(fmt.Sprintf("line %d: %v", i+1, err))
			}
		case "apply", "delete", "patch", "label", "annotate", "scale", "taint", "settle":
			started = true
		case "crash", "start":
			started = true
			if len(words) != 2 || !names.RoleOf(words[1]).IsSidecar() {
				return "", nil, cannotFollow(i+1, words)
			}
		case "node":
			started = true
			if words[1] != "add" {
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
		settings = []driverSetup{{}}
	}
	return strings.Join(lines, "\n"), settings, nil
}

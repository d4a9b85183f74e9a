// Package findings stages known findings on a real control plane, with nothing but a user's
// actions, a driver that is slow or fails, and programs that stop.
package findings

import (
	"errors"
	"fmt"
	"io"

	"github.com/csisim/csisim/internal/fidelity/compare"
	"github.com/csisim/csisim/internal/fidelity/plane"
)

// finding is named as in docs/upstream-findings.md. Its play says what it saw, or leaves errAbsent
// on the stage if the cluster did better than the simulator.
type finding struct {
	name string
	play func(*stage) string
}

var all = []finding{
	{"leak-bound-elsewhere", leakBoundElsewhere},
	{"leak-class-deleted", leakClassDeleted},
	{"leak-timeout-restart", leakTimeoutRestart},
	{"leak-recreate-after-delete", leakRecreateAfterDelete},
	{"leak-delete-by-name", leakDeleteByName},
	{"double-create-volume", doubleCreateVolume},
	{"double-delete-volume", doubleDeleteVolume},
	{"double-publish", doublePublish},
	{"adc-restart-pv-gone", restartAfterVolumeIsGone},
	{"adc-uncertain-multi-attach", uncertainMultiAttach},
	{"leader-frozen", leaderFrozen},
}

var errAbsent = errors.New("it did not happen")

// Run stages each finding on a fresh cluster. One that does not show counts as a difference.
func Run(real *plane.Plane, sidecars plane.Sidecars, out io.Writer) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Known findings"}
	for _, f := range all {
		if err := real.Wipe(); err != nil {
			return nil, err
		}
		s := newStage(real, sidecars, f.name)
		seen := f.play(s)
		s.stop()
		report := fmt.Sprintf("%s: %s\n", f.name, seen)
		switch {
		case errors.Is(s.err, errAbsent):
			report = tally.Count(f.name, []compare.Difference{{Path: "finding", Real: s.err.Error(), Simulated: "it happens"}})
		case s.err != nil:
			return nil, fmt.Errorf("%s: %w", f.name, s.err)
		default:
			tally.Count(f.name, nil)
		}
		if _, err := io.WriteString(out, report); err != nil {
			return nil, err
		}
	}
	return tally, nil
}

// Package findings reproduces the known upstream findings on a real control plane. It uses only what can happen to a
// real cluster: a user's actions, a driver or a network that is slow or fails, and programs that stop.
package findings

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

// finding is named as in docs/upstream-findings.md. Its function returns a description of what it saw. If the real
// cluster did not show the flaw, it leaves errAbsent as the cluster's error.
type finding struct {
	name      string
	reproduce func(*testCluster) string
}

var plain = []finding{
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
	{"attacher-stale-finalizer-patch", staleFinalizerPatch},
}

// controlled findings are run a second time without their trigger, as a control that must end well.
var controlled = []finding{
	{"leak-clone-source-deleted", leakCloneSourceDeleted},
	{"leak-source-replaced", leakSourceReplaced},
	{"leak-restore-source-deleted", leakRestoreSourceDeleted},
	{"snapshot-unprotected-content", unprotectedContent},
	{"snapshot-creation-unmarked", creationUnmarked},
	{"snapshot-mark-overwritten", markOverwritten},
	{"snapshot-ghost-content", ghostContent},
	{"snapshot-unversioned-content", unversionedContent},
	{"snapshot-stale-source", staleSource},
	{"snapshot-siblings-deleted", siblingsDeleted},
	{"deposed-leader-snapshot", deposedLeaderSnapshot},
	{"resizer-stale-claim", resizerStaleClaim},
	{"resizer-expands-in-use", expandsInUse},
	{"double-modify", doubleModify},
	{"provisioner-clears-finalizers", clearsFinalizers},
	{"delete-before-detach", deleteBeforeDetach},
	{"snapshot-missed-content", missedContent},
	{"snapshot-annotates-cache", annotatesCache},
	{"deposed-leader-create", deposedLeaderCreate},
	{"deposed-leader-status", deposedLeaderStatus},
	{"adc-attach-for-gone-pod", attachForGonePod},
	{"pvc-protection-missed-pod", protectionMissedPod},
	{"adc-late-delete", lateDelete},
	{"adc-late-create", lateCreate},
	{"attacher-late-patch", latePatch},
	{"attacher-stale-list", attacherStaleList},
	{"adc-stale-list", controllerStaleList},
}

// withKubelet findings have a control too, and start their own node, with a real kubelet.
var withKubelet = []finding{
	{"delete-before-unstage", deleteBeforeUnstage},
	{"adc-force-detach-mounted", forceDetachMounted},
	{"stale-attachment", staleAttachment},
	{"sched-limit-before-csinode", limitBeforeCSINode},
}

var errAbsent = errors.New("it did not happen")

// Names lists the findings that Run can reproduce.
func Names() (all []string) {
	for _, f := range slices.Concat(plain, controlled, withKubelet) {
		all = append(all, f.name)
	}
	return all
}

// Run reproduces the named findings, or all if there are no names, each on a fresh cluster. A finding that does not
// show counts as a difference. One that cannot be staged is an error, but the others still run.
func Run(real *plane.Plane, sidecars plane.Sidecars, only []string, out io.Writer) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Known findings"}
	var failures []error
	for i, f := range slices.Concat(plain, controlled, withKubelet) {
		if len(only) > 0 && !slices.Contains(only, f.name) {
			continue
		}
		seen, err := f.run(real, sidecars, false)
		if err == nil && i >= len(plain) {
			if _, err := f.run(real, sidecars, true); err != nil {
				failures = append(failures, fmt.Errorf("the control of %s: %w", f.name, err))
				seen += "; the control failed"
			} else {
				seen += "; the control ends well"
			}
		}
		report := fmt.Sprintf("%s: %s\n", f.name, seen)
		switch {
		case errors.Is(err, errAbsent):
			report = tally.Count(f.name, []compare.Difference{{Path: "finding", Real: err.Error(), Simulated: "it happens"}})
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", f.name, err))
			report = fmt.Sprintf("%s: could not be staged: %v\n", f.name, err)
		default:
			tally.Count(f.name, nil)
		}
		if _, err := io.WriteString(out, report); err != nil {
			return nil, err
		}
		if real.Context().Err() != nil {
			break
		}
	}
	return tally, errors.Join(failures...)
}

func (f finding) run(real *plane.Plane, sidecars plane.Sidecars, control bool) (seen string, err error) {
	if err := real.Wipe(); err != nil {
		return "", err
	}
	logs := filepath.Join("findings", f.name)
	if control {
		logs = filepath.Join("controls", f.name)
	}
	tc := newTestCluster(real, sidecars, logs)
	defer tc.stop()
	tc.control = control
	if !slices.ContainsFunc(withKubelet, func(other finding) bool { return other.name == f.name }) {
		tc.startFakeNodes()
	}
	seen = f.reproduce(tc)
	return seen, tc.err
}

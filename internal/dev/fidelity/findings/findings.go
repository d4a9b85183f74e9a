// Package findings reproduces the known upstream findings on a real control plane. It uses only what can happen to a
// real cluster: a user's actions, a driver or a network that is slow or fails, and programs that stop.
package findings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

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
	{"adc-overdue-detach", overdueDetach}, // This takes longest, so it starts first.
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
	{"vac-protection-missed-deletion", protectionMissedDeletion},
	{"adc-late-delete", lateDelete},
	{"adc-late-create", lateCreate},
	{"attacher-late-patch", latePatch},
	{"attacher-stale-list", attacherStaleList},
	{"adc-stale-list", controllerStaleList},
	{"delete-before-unstage", deleteBeforeUnstage},
	{"adc-force-detach-mounted", forceDetachMounted},
	{"stale-attachment", staleAttachment},
	{"sched-limit-before-csinode", limitBeforeCSINode},
	{"kubelet-restart-leaks-mount", restartLeaksMount},
	{"kubelet-forgets-uncertain-mount", forgetsUncertainMount},
	{"kubelet-deletes-volume-data", deletesVolumeData},
	{"kubelet-volume-named-twice", volumeNamedTwice},
}

var errAbsent = errors.New("it did not happen")

// Names lists the findings that Run can reproduce.
func Names() (all []string) {
	for _, f := range slices.Concat(controlled, plain) {
		all = append(all, f.name)
	}
	return all
}

// Config says which findings to reproduce, and with what.
type Config struct {
	Sidecars plane.Sidecars
	Kubelet  plane.Kubelet
	// Only names the findings. If it is empty, all are reproduced.
	Only []string
	// Planes is how many control planes work side by side. A finding spends most of its time waiting.
	Planes int
	Out    io.Writer
}

// Run reproduces findings, each on a fresh cluster. A finding that does not show counts as a difference. One that cannot
// be staged is an error, but the others still run.
func Run(first *plane.Plane, config Config) (*compare.Tally, error) {
	all := slices.Concat(controlled, plain)
	queue := make(chan finding, len(all))
	for _, f := range all {
		if len(config.Only) == 0 || slices.Contains(config.Only, f.name) {
			queue <- f
		}
	}
	close(queue)
	r := &runner{config: config, queue: queue, tally: &compare.Tally{Subject: "Known findings"}}
	failures := make([]error, min(config.Planes, len(queue)))
	var working sync.WaitGroup
	for i := range failures {
		working.Go(func() {
			if i == 0 {
				failures[i] = r.work(first)
				return
			}
			real, err := first.StartAnother(fmt.Sprint("plane-", i+1))
			if err == nil {
				err = errors.Join(r.work(real), real.Stop())
			}
			failures[i] = err
		})
	}
	working.Wait()
	return r.tally, errors.Join(failures...)
}

// runner is what the planes share.
type runner struct {
	config Config
	queue  <-chan finding
	// mutex guards the tally and the output.
	mutex sync.Mutex
	tally *compare.Tally
}

// work reproduces findings until none is left or the plane has ended.
func (r *runner) work(real *plane.Plane) (failures error) {
	for f := range r.queue {
		failures = errors.Join(failures, r.judge(real, f))
		if real.Context().Err() != nil {
			break
		}
	}
	return failures
}

// judge runs a finding and its control, and reports the result.
func (r *runner) judge(real *plane.Plane, f finding) (failure error) {
	seen, err := f.run(real, r.config, false)
	if err == nil && slices.ContainsFunc(controlled, func(other finding) bool { return other.name == f.name }) {
		if _, err := f.run(real, r.config, true); err != nil {
			failure = fmt.Errorf("the control of %s: %w", f.name, err)
			seen += "; the control failed: " + err.Error()
		} else {
			seen += "; the control ends well"
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	report := fmt.Sprintf("%s: %s\n", f.name, seen)
	switch {
	case errors.Is(err, errAbsent):
		report = r.tally.Count(f.name, []compare.Difference{{Path: "finding", Real: err.Error(), Simulated: "it happens"}})
	case err != nil:
		failure = fmt.Errorf("%s: %w", f.name, err)
		report = fmt.Sprintf("%s: could not be staged: %v\n", f.name, err)
	default:
		r.tally.Count(f.name, nil)
	}
	_, err = io.WriteString(r.config.Out, report)
	return errors.Join(failure, err)
}

func (f finding) run(real *plane.Plane, config Config, control bool) (seen string, err error) {
	if err := real.Wipe(); err != nil {
		return "", err
	}
	logs := filepath.Join("findings", f.name)
	if control {
		logs = filepath.Join("controls", f.name)
	}
	tc := newTestCluster(real, config, logs)
	defer tc.stop()
	tc.control = control
	seen = f.reproduce(tc)
	// If a program died, that explains whatever else went wrong.
	return seen, cmp.Or(context.Cause(real.Context()), tc.err)
}

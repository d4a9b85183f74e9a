package audit

import (
	"cmp"
	"slices"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// violation is what a check reports. It becomes a trace.Finding, once it has been compared with the known bugs and
// with the driver's earlier mistakes.
type violation struct {
	blame names.Role
	// cause groups findings across runs, so it must not name an object. message is for the reader.
	cause, message string
	// steps are the evidence. They may be in any order, and zeros are dropped.
	steps   []int
	warning bool
	// object tells apart the findings that have one cause. Only the first for each object is kept.
	object string
	// ref is the API object that is concerned, if there is one.
	ref trace.Ref

	// corrupts is set if the violation is a driver's mistake that misleads Kubernetes about these operations on csiName.
	// For example, a CreateVolume that fails for good although it made the volume misleads Kubernetes about the creation.
	// The leak that follows is then the driver's fault, and not the provisioner's.
	corrupts state.Operation
	// resolved reports whether that mistake has stopped misleading Kubernetes. It is nil if that cannot happen.
	resolved func() bool
	// causedBy holds the operations on csiName in which an earlier mistake of the driver would explain this violation.
	causedBy state.Operation
	csiName  *state.CSIName

	// The remaining fields are optional, and are read only by the functions that match known bugs.

	disk     *state.Disk
	resource *state.Resource
	call     *state.Call
	pv       *state.PV
	// claim and attachment are the object that is stuck, if it is of one of those kinds.
	claim      *state.PVC
	attachment *state.Attachment
	// waitingPod is a pod that has not started although its volumes are ready.
	waitingPod *state.Pod
	// content is the VolumeSnapshotContent that is concerned, or that of the VolumeSnapshot that is.
	content *state.SnapshotContent
	// finalizers is the list that a write asked for.
	finalizers []string
	// registered is the step at which the driver was added to the CSINode of node.
	node         string
	registeredAt int
}

type findingKey struct{ group, object string }

// report records a violation as a finding of the running check.
func (au *auditor) report(found violation) {
	finding := trace.Finding{
		Check: au.running.Name, Blame: string(found.blame), Warning: found.warning,
		Cause: found.cause, Message: found.message, Steps: found.steps, Object: found.ref,
	}
	mistake := au.mistakeIn(found.csiName, found.causedBy)
	// That an earlier mistake made an object stuck is only a presumption, so there a known bug, whose cause the trace
	// shows, takes precedence.
	var bug *knownBug
	if mistake == nil || au.running.Name == Stuck {
		bug = au.matchKnownBug(&found)
	}
	switch {
	case bug != nil:
		if why := cmp.Or(bug.whyNotIn(version.All()), bug.whyNotInRelease(au.Release())); why != "" {
			finding.Message += " This looks like " + bug.name + ", but " + why + "."
		} else {
			finding.Bug = bug.name
		}
	case mistake == nil:
		au.excuseByOrder(&found, &finding)
	case mistake.injected:
		finding.Blame, finding.Warning = string(names.User), true
		finding.Cause += ", after an injected final error"
		finding.Message += " An injected error had told the caller that nothing was there."
		finding.Steps = append(finding.Steps, mistake.step)
	case found.blame != names.Driver:
		finding.Blame = string(names.Driver)
		finding.Cause += ", after " + mistake.check
		finding.Message += " This follows from the driver's mistake: " + mistake.cause + "."
		finding.Steps = append(finding.Steps, mistake.step)
	}
	if found.corrupts != 0 {
		au.mistakes[found.csiName] = append(au.mistakes[found.csiName], driverMistake{
			operations: found.corrupts, check: finding.Check, cause: found.cause,
			step: au.Current().N, resolved: found.resolved,
		})
	}
	key := findingKey{finding.Group(), found.object}
	if au.reported[key] {
		return
	}
	au.reported[key] = true
	finding.Steps = trimSteps(finding.Steps)
	au.findings = append(au.findings, finding)
}

// maxSteps keeps a finding's steps few enough to read.
const maxSteps = 8

// trimSteps sorts step numbers and drops zeros, which stand for steps that never happened.
func trimSteps(steps []int) []int {
	steps = slices.DeleteFunc(slices.Clone(steps), func(n int) bool { return n <= 0 })
	slices.Sort(steps)
	steps = slices.Compact(steps)
	if len(steps) > maxSteps {
		steps = slices.Delete(steps, maxSteps/2, len(steps)-maxSteps/2)
	}
	return steps
}

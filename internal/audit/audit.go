package audit

import (
	"slices"

	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// invariant is a Check with the moments at which it looks. Each hook sees the ledger as it
// was just before the thing that it is given, except for step and rest.
type invariant struct {
	Check
	request func(*ledger, *call)
	served  func(*ledger, *call)
	effect  func(*ledger, transition)
	resize  func(*ledger, *disk, trace.Effect)
	write   func(*ledger, *trace.Change)
	step    func(*ledger, *trace.Step)
	rest    func(*ledger)
	// undecided says why a driver's part of the trace cannot decide the check, if so.
	undecided func(*driverLedger) string

	// The hooks count their cases with ledger.judged, unless count is set. noCase is the reason if there are none.
	count  func(*ledger) int
	noCase string
	// incomplete says what the check has not seen, if its cases are not enough for a verdict.
	incomplete func(*ledger) string
}

// Unchecked gives, by name, the checks that this trace cannot decide, and why. Such a check
// still reports what the calls alone prove, but its silence means nothing. Judge also names the
// checks that had no case to judge.
func Unchecked(steps trace.Trace) map[string]string {
	reasons := map[string]string{}
	l := replay(steps, nil)
	for _, each := range invariants {
		if why := l.whyUndecided(each); why != "" {
			reasons[each.Name] = why
		}
	}
	return reasons
}

// Who can be blamed, besides a user's own process.
const (
	blameDriver             = "driver"
	blameProvisioner        = "provisioner"
	blameAttacher           = "attacher"
	blameResizer            = "resizer"
	blameSnapshotter        = "snapshotter"
	blameSnapshotController = "snapshot-controller"
	blameKubernetes         = "kubernetes"
	blameUser               = "user"
)

// incident is a finding in the making, with what the recognisers of known bugs look at.
type incident struct {
	blame, cause, message string
	steps                 []int
	warning               bool
	// object tells apart the findings of one group.
	object string
	// ref is the API object that is concerned, if there is one.
	ref trace.Ref

	family *family
	disk   *disk
	slot   *slot
	call   *call
	volume *volumeRecord
	// claim and attachment are the object that is stuck, if it is one of those.
	claim      *claimRecord
	attachment *attachmentRecord
	// content is the VolumeSnapshotContent that is concerned, or that of the VolumeSnapshot that is.
	content *contentRecord
	// finalizers is the list that a write asked for.
	finalizers []string
	// registered is when the driver came into the CSINode of node.
	node       string
	registered int

	// spoils are the layers of the family in which this mistake of a driver misleads Kubernetes.
	spoils layers
	// over reports whether it has stopped misleading.
	over func() bool
	// follows are the layers in which such a mistake would explain this incident.
	follows layers
}

type filedKey struct{ group, object string }

// maxSteps keeps a finding's steps few enough to read.
const maxSteps = 8

// file turns an incident into a finding of the check that is running.
func (l *ledger) file(i incident) {
	finding := trace.Finding{Check: l.running.Name, Blame: i.blame, Warning: i.warning, Cause: i.cause, Message: i.message, Steps: i.steps}
	finding.Object = i.ref
	mistake := i.family.mistakeIn(i.follows)
	// A wait follows from any mistake only by presumption, so a cause that the trace shows comes first.
	var bug *knownBug
	if mistake == nil || l.running.Name == "stuck" {
		bug = l.recognise(&i)
	}
	switch {
	case bug != nil:
		if why := bug.whyNotIn(version.All()); why != "" {
			finding.Message += " This looks like " + bug.name + ", but " + why + "."
		} else {
			finding.Bug = bug.name
		}
	case mistake == nil:
	case mistake.injected:
		finding.Blame, finding.Warning = blameUser, true
		finding.Cause += ", after an injected final error"
		finding.Message += " An injected error had told the caller that nothing was there."
		finding.Steps = append(finding.Steps, mistake.step)
	case i.blame != blameDriver:
		finding.Blame = blameDriver
		finding.Cause += ", after " + mistake.check
		finding.Message += " This follows from the driver's mistake: " + mistake.cause + "."
		finding.Steps = append(finding.Steps, mistake.step)
	}
	if i.spoils != 0 {
		i.family.mistakes = append(i.family.mistakes, driverMistake{layers: i.spoils, check: finding.Check, cause: i.cause, step: l.now.N, over: i.over})
	}
	key := filedKey{finding.Group(), i.object}
	if l.filed[key] {
		return
	}
	l.filed[key] = true
	finding.Steps = fewSteps(finding.Steps)
	l.findings = append(l.findings, finding)
}

// fewSteps sorts step numbers and drops zeros, which stand for steps that never happened.
func fewSteps(steps []int) []int {
	steps = slices.DeleteFunc(slices.Clone(steps), func(n int) bool { return n <= 0 })
	slices.Sort(steps)
	steps = slices.Compact(steps)
	if len(steps) > maxSteps {
		steps = slices.Delete(steps, maxSteps/2, len(steps)-maxSteps/2)
	}
	return steps
}

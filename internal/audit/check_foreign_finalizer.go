package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var foreignFinalizer = invariant{
	Check: Check{Name: "foreign-finalizer",
		Summary: "A controller's write, stored or refused, changes only its own finalizers."},
	step:   changesOwnFinalizers,
	noCase: "no controller changed a finalizer",
}

// contentFinalizer is added by the snapshot controller, and removed by the snapshotter.
const contentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"

// finalizerOwner returns the role of the standard process that a finalizer belongs to, or "".
func finalizerOwner(finalizer string) names.Role {
	switch {
	case finalizer == "kubernetes.io/pvc-protection":
		return names.PVCProtection
	case finalizer == "kubernetes.io/pv-protection":
		return names.PVProtection
	case finalizer == "kubernetes.io/vac-protection":
		return names.VACProtection
	case finalizer == metav1.FinalizerDeleteDependents, finalizer == metav1.FinalizerOrphanDependents, finalizer == batchv1.JobTrackingFinalizer:
		return names.Workloads
	case finalizer == contentFinalizer:
		return names.Snapshotter
	case strings.HasPrefix(finalizer, "snapshot.storage.kubernetes.io/"):
		return names.SnapshotController
	case strings.HasPrefix(finalizer, "external-attacher/"):
		return names.Attacher
	case strings.HasPrefix(finalizer, "external-provisioner."),
		strings.HasPrefix(finalizer, "provisioner.storage.kubernetes.io/"):
		return names.Provisioner
	}
	return ""
}

func changesOwnFinalizers(au *auditor, step *trace.Step) {
	if step.Kind != trace.APIRequest || state.IsByUser(step) || step.Verb != "update" && step.Verb != "patch" {
		return
	}
	for _, change := range step.Changes {
		if change.Before != nil && change.Object == step.Object {
			compareFinalizers(au, state.FinalizersOf(change.Before), state.FinalizersOf(change.After))
		}
	}
	// A write that failed with Conflict was safe, since its resourceVersion protected the object. So only Invalid
	// counts.
	if step.Attempted != nil && step.Failure != nil && step.Failure.Code == "Invalid" {
		if versions := au.finalizerHistory(step.Object); len(versions) > 0 {
			compareFinalizers(au, versions[len(versions)-1].finalizers, state.FinalizersOf(step.Attempted))
		}
	}
}

type finalizerVersion struct {
	step       int
	finalizers []string
}

// finalizerHistory returns each list of finalizers that a name has had before the present step.
func (au *auditor) finalizerHistory(object trace.Ref) (versions []finalizerVersion) {
	for _, n := range au.WritesAfter(0, object) {
		for _, change := range au.Step(n).Changes {
			if n == au.Current().N || change.Object != object || change.After == nil {
				continue
			}
			if list := state.FinalizersOf(change.After); len(versions) == 0 ||
				!slices.Equal(list, versions[len(versions)-1].finalizers) {
				versions = append(versions, finalizerVersion{n, list})
			}
		}
	}
	return versions
}

func compareFinalizers(au *auditor, before, after []string) {
	if slices.Equal(before, after) {
		return
	}
	au.countCase()
	step := au.Current()
	for _, finalizer := range slices.Concat(before, after) {
		added := slices.Contains(after, finalizer)
		if added == slices.Contains(before, finalizer) || !au.isForeign(finalizer) {
			continue
		}
		did := "removed"
		switch {
		case step.Failure != nil && added:
			did = "tried to put back"
		case step.Failure != nil:
			did = "tried to remove"
		case added:
			did = "put back"
		}
		found := violation{
			blame: blameOf(step.Process), cause: "a write to a " + step.Object.Kind + " changed another's finalizer",
			object: step.Object.String(), ref: step.Object,
			message: fmt.Sprintf("%s %s the finalizer %s on %s, which is not its own.",
				step.Process, did, finalizer, step.Object),
			steps:      []int{step.N},
			finalizers: after,
		}
		versions := au.finalizerHistory(step.Object)
		for _, version := range versions[max(0, len(versions)-2):] {
			found.steps = append(found.steps, version.step)
		}
		au.report(found)
		return
	}
}

// isForeign reports whether a finalizer belongs to another process than the one that writes now. Among users'
// controllers, a finalizer belongs to the first that wrote it, but only if the current writer has been seen to have one
// of its own.
func (au *auditor) isForeign(finalizer string) bool {
	process := au.Current().Process
	if owner := finalizerOwner(finalizer); owner != "" {
		return owner != names.RoleOf(process) &&
			(finalizer != contentFinalizer || names.RoleOf(process) != names.SnapshotController)
	}
	if role := names.RoleOf(process); role.IsKubernetes() || role.IsSidecar() {
		return true
	}
	writers := au.firstWriters()
	first := writers[finalizer]
	return first != "" && first != process && first != string(names.User) &&
		slices.Contains(slices.Collect(maps.Values(writers)), process)
}

// finalizerWriters records which process first wrote each finalizer that belongs to no standard process. It covers the
// steps up to read.
type finalizerWriters struct {
	first map[string]string
	read  int
}

func (au *auditor) firstWriters() map[string]string {
	w := memoryOf[finalizerWriters](au)
	if w.first == nil {
		w.first = map[string]string{}
	}
	for ; w.read < au.Current().N; w.read++ {
		step := au.Step(w.read + 1)
		for _, change := range step.Changes {
			for _, each := range state.FinalizersOf(change.After) {
				if w.first[each] == "" && finalizerOwner(each) == "" {
					w.first[each] = step.Process
				}
			}
		}
	}
	return w.first
}

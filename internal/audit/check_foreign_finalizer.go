package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

var foreignFinalizer = invariant{
	Check:  Check{Name: "foreign-finalizer", Summary: "A controller's write, stored or refused, changes only its own finalizers."},
	step:   changesOwnFinalizers,
	noCase: "no controller changed a finalizer",
}

// contentFinalizer is added by the snapshot controller, and removed by the snapshotter.
const contentFinalizer = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"

// finalizerOwner gives the role of the stock process that a finalizer belongs to, if any.
func finalizerOwner(finalizer string) string {
	switch {
	case finalizer == "kubernetes.io/pvc-protection", finalizer == "kubernetes.io/pv-protection", finalizer == "kubernetes.io/vac-protection":
		return strings.TrimPrefix(finalizer, "kubernetes.io/")
	case finalizer == metav1.FinalizerDeleteDependents, finalizer == metav1.FinalizerOrphanDependents:
		return "workloads"
	case finalizer == contentFinalizer:
		return blameSnapshotter
	case strings.HasPrefix(finalizer, "snapshot.storage.kubernetes.io/"):
		return blameSnapshotController
	case strings.HasPrefix(finalizer, "external-attacher/"):
		return blameAttacher
	case strings.HasPrefix(finalizer, "external-provisioner."), strings.HasPrefix(finalizer, "provisioner.storage.kubernetes.io/"):
		return blameProvisioner
	}
	return ""
}

func changesOwnFinalizers(l *ledger, step *trace.Step) {
	if step.Kind != trace.APIRequest || step.Process == blameUser || step.Verb != "update" && step.Verb != "patch" {
		return
	}
	for _, change := range step.Changes {
		if change.Before != nil && change.Object == step.Object {
			compareFinalizers(l, finalizersOf(change.Before), finalizersOf(change.After))
		}
	}
	// A write that a version check stopped was a safe one: that is what the check is for.
	if step.Attempted != nil && step.Failure != nil && step.Failure.Code == "Invalid" {
		if versions := l.finalizerHistory(step.Object); len(versions) > 0 {
			compareFinalizers(l, versions[len(versions)-1].finalizers, finalizersOf(step.Attempted))
		}
	}
}

type finalizerVersion struct {
	step       int
	finalizers []string
}

// finalizerHistory gives each list of finalizers that a name has had before the present step.
func (l *ledger) finalizerHistory(object trace.Ref) (versions []finalizerVersion) {
	for _, n := range l.writesAfter(0, object) {
		for _, change := range l.at(n).Changes {
			if n == l.now.N || change.Object != object || change.After == nil {
				continue
			}
			if list := finalizersOf(change.After); len(versions) == 0 || !slices.Equal(list, versions[len(versions)-1].finalizers) {
				versions = append(versions, finalizerVersion{n, list})
			}
		}
	}
	return versions
}

func compareFinalizers(l *ledger, before, after []string) {
	if slices.Equal(before, after) {
		return
	}
	l.judged()
	step := l.now
	for _, finalizer := range slices.Concat(before, after) {
		added := slices.Contains(after, finalizer)
		if added == slices.Contains(before, finalizer) || !l.isForeign(finalizer) {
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
		i := incident{
			blame: blameOf(step.Process), cause: "a write to a " + step.Object.Kind + " changed another's finalizer", object: step.Object.String(), ref: step.Object,
			message:    fmt.Sprintf("%s %s the finalizer %s on %s, which is not its own.", step.Process, did, finalizer, step.Object),
			steps:      []int{step.N},
			finalizers: after,
		}
		versions := l.finalizerHistory(step.Object)
		for _, version := range versions[max(0, len(versions)-2):] {
			i.steps = append(i.steps, version.step)
		}
		l.file(i)
		return
	}
}

// isForeign reports whether a finalizer is another's than the present writer's. Between users'
// controllers, it is its first writer's, if the present one has shown that it has its own.
func (l *ledger) isForeign(finalizer string) bool {
	process := l.now.Process
	if owner := finalizerOwner(finalizer); owner != "" {
		return owner != roleOf(process) && (finalizer != contentFinalizer || roleOf(process) != blameSnapshotController)
	}
	if blame := blameOf(process); blame == blameKubernetes || slices.Contains(sidecars, blame) {
		return true
	}
	writers := l.firstWriters()
	first := writers[finalizer]
	return first != "" && first != process && first != blameUser && slices.Contains(slices.Collect(maps.Values(writers)), process)
}

// finalizerWriters holds who first wrote each finalizer that is no stock process's, in the steps read so far.
type finalizerWriters struct {
	first map[string]string
	read  int
}

func (l *ledger) firstWriters() map[string]string {
	w := &l.finalizerWriters
	if w.first == nil {
		w.first = map[string]string{}
	}
	for ; w.read < l.now.N; w.read++ {
		step := l.at(w.read + 1)
		for _, change := range step.Changes {
			for _, each := range finalizersOf(change.After) {
				if w.first[each] == "" && finalizerOwner(each) == "" {
					w.first[each] = step.Process
				}
			}
		}
	}
	return w.first
}

package campaign

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// states lists the abstract states of a run. One is taken whenever a process writes, calls a
// driver or crashes: the outline of every object and volume, who acted, and which of its caches
// were stale. Outlines hold no names and are summed, so it does not matter which claim is which.
func states(t trace.Trace) []uint64 {
	var (
		found            []uint64
		seen             = map[uint64]bool{}
		lag              = newLag(t)
		objects, storage uint64
		volumes          = map[string]volume{}
	)
	for i := range t {
		step := &t[i]
		for _, change := range step.Changes {
			objects += outline(change.Object.Kind, change.After) - outline(change.Object.Kind, change.Before)
		}
		for _, effect := range step.Effects {
			before := volumes[effect.Volume]
			volumes[effect.Volume] = before.after(effect.Op)
			storage += volumes[effect.Volume].outline() - before.outline()
		}
		if !step.Setup && (len(step.Changes)+len(step.Effects) > 0 || step.Kind == trace.CSIRequest || step.Kind == trace.Crash) {
			sum := mix(mix(mix(objects)+storage)+lag.stale[step.Process]) + hash(string(step.Kind), step.Process, step.Verb)
			if !seen[sum] {
				seen[sum] = true
				found = append(found, sum)
			}
		}
		lag.pass(step)
	}
	return found
}

func outline(kind string, object runtime.Object) uint64 {
	if object == nil {
		return 0
	}
	sum := hash(kind)
	if meta, ok := object.(metav1.Object); ok {
		sum += hash(meta.GetFinalizers()...) + hash("terminating", strconv.FormatBool(meta.GetDeletionTimestamp() != nil))
	}
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		sum += hash(string(o.Status.Phase), strconv.FormatBool(o.Spec.VolumeName != ""))
	case *corev1.PersistentVolume:
		sum += hash(string(o.Status.Phase), strconv.FormatBool(o.Spec.ClaimRef != nil))
	case *corev1.Pod:
		sum += hash(string(o.Status.Phase), strconv.FormatBool(o.Spec.NodeName != ""))
	case *corev1.Node:
		sum += hash(strconv.Itoa(len(o.Status.VolumesAttached)), strconv.Itoa(len(o.Status.VolumesInUse)))
	case *storagev1.VolumeAttachment:
		sum += hash(strconv.FormatBool(o.Status.Attached), strconv.FormatBool(o.Status.AttachError != nil), strconv.FormatBool(o.Status.DetachError != nil))
	}
	return mix(sum)
}

// volume is what a backend has done to one volume.
type volume struct {
	phase                       trace.Op
	attached, staged, published int
}

func (v volume) after(op trace.Op) volume {
	switch op {
	case trace.Creating, trace.Created:
		v.phase = op
	case trace.Deleted:
		return volume{}
	case trace.Attached:
		v.attached++
	case trace.Detached:
		v.attached--
	case trace.Staged:
		v.staged++
	case trace.Unstaged:
		v.staged--
	case trace.Published:
		v.published++
	case trace.Unpublished:
		v.published--
	}
	return v
}

func (v volume) outline() uint64 {
	if v == (volume{}) {
		return 0
	}
	return hash(string(v.phase), strconv.Itoa(v.attached), strconv.Itoa(v.staged), strconv.Itoa(v.published))
}

// lag follows which caches are stale: each is, from a write until its watch event arrives.
type lag struct {
	// hearers are the caches that will hear of the write at a step.
	hearers map[int][]cache
	owed    map[cache]int
	// stale sums up the stale caches of each process.
	stale map[string]uint64
}

type cache struct{ process, kind string }

func newLag(t trace.Trace) *lag {
	l := &lag{map[int][]cache{}, map[cache]int{}, map[string]uint64{}}
	for i := range t {
		if step := &t[i]; step.Kind == trace.Watch && step.Cause > 0 {
			l.hearers[step.Cause] = append(l.hearers[step.Cause], cache{step.Process, step.Object.Kind})
		}
	}
	return l
}

func (l *lag) pass(step *trace.Step) {
	for _, c := range l.hearers[step.N] {
		l.owed[c]++
		if l.owed[c] == 1 {
			l.stale[c.process] += hash(c.kind)
		}
	}
	if c := (cache{step.Process, step.Object.Kind}); step.Kind == trace.Watch && step.Cause > 0 {
		l.owed[c]--
		if l.owed[c] == 0 {
			l.stale[c.process] -= hash(c.kind)
		}
	}
}

// hash is the same in every process, which hash/maphash is not.
func hash(words ...string) uint64 {
	var sum uint64
	for _, word := range words {
		for i := range len(word) {
			sum = sum*131 + uint64(word[i])
		}
		sum = mix(sum)
	}
	return sum
}

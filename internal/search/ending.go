package search

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/sim/trace"
)

// ending lets a script fail by itself where only the scenario under it could tell: the faults
// end, and then comes what should have held.
func (run searchedRun) ending(commands []record.Command) (more []record.Command) {
	say := func(words ...string) { more = append(more, record.Command{Words: words}) }
	if slices.ContainsFunc(commands, func(c record.Command) bool { return c.Words[0] == "hold" }) {
		say("release")
	}
	outages := script.Outages{}
	for _, command := range commands {
		byUser := func(d record.Action) bool { return d.ByUser && slices.Equal(d.Words, command.Words) }
		if !slices.ContainsFunc(run.Record.Actions, byUser) {
			outages.Note(command.Words)
		}
	}
	more = append(more, outages.Recovery()...)
	say("settle")
	if run.FirstFailure.Words != nil {
		say(run.FirstFailure.Words...)
		return more
	}
	got, want := phasesAtEnd(run.Result.Trace), phasesAtEnd(run.reference)
	for _, kind := range []string{names.PVC, names.Pod, names.PV} {
		if len(got[kind]) != len(want[kind]) {
			say("expect", "count", kind, strconv.Itoa(len(want[kind])))
		}
		for _, name := range slices.Sorted(maps.Keys(want[kind])) {
			if phase, there := got[kind][name]; there && phase != want[kind][name] {
				say("expect", "phase", name, want[kind][name])
			}
		}
	}
	return more
}

// phasesAtEnd gives the phases of the claims, pods and volumes that a run left, by kind and reference.
func phasesAtEnd(steps trace.Trace) map[string]map[string]string {
	phases := map[string]map[string]string{names.PVC: {}, names.Pod: {}, names.PV: {}}
	for i := range steps {
		for _, change := range steps[i].Changes {
			if kind := phases[change.Object.Kind]; change.After == nil {
				delete(kind, change.Object.String())
			} else if kind != nil {
				kind[change.Object.String()] = phaseOf(change.After)
			}
		}
	}
	return phases
}

func phaseOf(object runtime.Object) string {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		return string(object.Status.Phase)
	case *corev1.PersistentVolume:
		return string(object.Status.Phase)
	default:
		return string(object.(*corev1.Pod).Status.Phase)
	}
}

package audit

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

var endState = invariant{
	Check:  Check{Name: EndState, Summary: "When the user did the same things, a run ends with the claims, volumes, snapshots and pods of the fault-free run."},
	noCase: "there is no fault-free run to compare with",
}

// JudgeEnd compares the end of a run with that of the reference, the fault-free run of the same scenario. Both must
// have come to rest. The check is "not checked" wherever the two may rightly differ: if the user did other things or
// did them in another state, or if objects compete.
func JudgeEnd(steps, reference trace.Trace) Judgement {
	got, want := retrace(steps), retrace(reference)
	var why string
	switch {
	case len(got.claims.all)+len(got.volumes.all)+len(got.pods.all)+len(want.end) == 0:
		why = stuck.noCase
	case !want.end.quiet():
		why = "something still waits at the end of the fault-free run"
	case got.racy || want.racy:
		why = "the end may rightly depend on timing"
	case !slices.EqualFunc(got.actions, want.actions, sameAction):
		why = "the user did other things than in the fault-free run"
	default:
		return Judgement{Findings: compareEnds(got, want), Judged: map[string]int{endState.Name: 1}}
	}
	return Judgement{NotChecked: map[string]string{endState.Name: why}}
}

func compareEnds(got, want course) []trace.Finding {
	if maps.Equal(got.end, want.end) {
		return nil
	}
	finding := trace.Finding{Check: endState.Name}
	var kinds, differences []string
	all := maps.Clone(want.end)
	maps.Copy(all, got.end)
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b censusKey) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.state, b.state)) }) {
		if got.end[key] != want.end[key] {
			kinds = append(kinds, key.kind)
			differences = append(differences, fmt.Sprintf("%s %s: %d, not %d", key.kind, key.state, got.end[key], want.end[key]))
		}
	}
	if got.end.quiet() {
		last := got.lastTurnover(kinds[0])
		finding.Blame, finding.Steps = blameKubernetes, fewSteps([]int{last})
		if last > 0 {
			finding.Blame = blameOf(got.at(last).Process)
		}
	} else {
		// What waits may have lost a fair race, unless another check finds it held up.
		findings := Judge(got.steps, true).Findings
		at := slices.IndexFunc(findings, func(f trace.Finding) bool {
			return !f.Warning && (f.Check == stuck.Name || f.Check == volumeLoss.Name || f.Check == snapshotLoss.Name)
		})
		if at < 0 {
			return nil
		}
		finding.Object = findings[at].Object
		finding.Blame, finding.Bug, finding.Steps = findings[at].Blame, findings[at].Bug, findings[at].Steps
	}
	finding.Cause = "the end differs in " + strings.Join(slices.Compact(kinds), ", ")
	finding.Message = "The user did the same as in the fault-free run, but the run ended otherwise (" + strings.Join(differences, "; ") + ")."
	return []trace.Finding{finding}
}

// census counts objects by kind and state, leaving out names and nodes.
type census map[censusKey]int

type censusKey struct{ kind, state string }

func (c census) quiet() bool {
	for key := range c {
		if key.state != "Bound" && key.state != "Running" && key.state != "Available" && key.state != "Ready" {
			return false
		}
	}
	return true
}

// userAction is one thing that the scenario did, with the state in which it did it.
type userAction struct {
	step *trace.Step
	// before is nil for a creation, which means the same in any state.
	before census
}

// course is a run as the comparison sees it.
type course struct {
	*ledger
	actions []userAction
	end     census
	// racy says that the end may rightly depend on timing.
	racy bool
}

func retrace(steps trace.Trace) course {
	c := course{ledger: replay(nil, nil)}
	c.steps = steps
	c.surveyDrivers()
	rolling := map[trace.Ref]bool{}
	for i := range steps {
		step := &steps[i]
		_, _, onNode := nodeAction(step)
		if !step.Setup && (onNode || step.Kind == trace.APIRequest && step.Process == blameUser) {
			action := userAction{step: step}
			if step.Verb != "create" {
				action.before = c.census()
				// Deleting a pod or a claim ends the same however far it had got. Any other change races with the work in hand.
				harmless := step.Verb == "delete" && (step.Object.Kind == "pod" || step.Object.Kind == "pvc") && !c.copies()
				c.racy = c.racy || len(rolling) > 0 || !harmless && !action.before.quiet()
			}
			c.actions = append(c.actions, action)
		}
		for _, change := range step.Changes {
			if isRolling(change.After) {
				rolling[change.Object] = true
			} else {
				delete(rolling, change.Object)
			}
			// Static volumes compete with each other and with provisioning, and evictions go by the clock.
			_, volume := change.After.(*corev1.PersistentVolume)
			evicts := change.Object.Kind == "pod" && step.Process == "node-controller"
			c.racy = c.racy || volume && step.Process == blameUser || evicts
		}
		c.take(step)
	}
	c.end = c.census()
	return c
}

// isRolling reports whether a workload has pods still to make or remove.
func isRolling(object runtime.Object) bool {
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		return o.Status.ObservedGeneration != o.Generation || o.Spec.Replicas != nil && o.Status.ReadyReplicas != *o.Spec.Replicas
	case *appsv1.Deployment:
		return o.Status.ObservedGeneration != o.Generation || o.Spec.Replicas != nil && o.Status.ReadyReplicas != *o.Spec.Replicas
	}
	return false
}

func (l *ledger) census() census {
	counts := census{}
	count := func(f *life, state string) {
		if f.deleted > 0 {
			state = terminating
		}
		if f.removed == 0 {
			counts[censusKey{f.ref.Kind, state}]++
		}
	}
	for _, c := range l.claims.all {
		if c.growing() || c.modifying() {
			count(&c.life, "changing")
		} else {
			count(&c.life, string(c.Status.Phase))
		}
	}
	readiness := map[bool]string{true: "Ready", false: "unready"}
	for _, s := range l.snapshots.all {
		count(&s.life, readiness[s.ready()])
	}
	for _, c := range l.contents.all {
		if !c.everRetain {
			count(&c.life, readiness[c.ready()])
		}
	}
	for _, p := range l.pods.all {
		count(&p.life, string(p.Status.Phase))
	}
	for _, v := range l.volumes.all {
		// Whether a deleted claim leaves a retained volume depends on how far it had got.
		if !v.everRetain || v.Status.Phase != corev1.VolumeReleased {
			count(&v.life, string(v.Status.Phase))
		}
	}
	return counts
}

// copies reports whether the run has had a snapshot or a clone, whose fate depends on when its source goes.
func (l *ledger) copies() bool {
	return len(l.snapshots.all) > 0 || slices.ContainsFunc(l.claims.all, func(c *claimRecord) bool { return c.Spec.DataSource != nil })
}

func sameAction(a, b userAction) bool {
	x, y := a.step, b.step
	if x.Verb != y.Verb || x.Object != y.Object || x.Detail != y.Detail || (x.Failure == nil) != (y.Failure == nil) || !maps.Equal(a.before, b.before) {
		return false
	}
	return slices.EqualFunc(x.Changes, y.Changes, func(p, q trace.Change) bool {
		return (p.After == nil) == (q.After == nil) && (p.After == nil || x.Verb == "delete" || sameContent(p.After, q.After))
	})
}

// sameContent compares what a user writes of two objects: all but metadata and status.
func sameContent(a, b runtime.Object) bool {
	x, y := reflect.Indirect(reflect.ValueOf(a)), reflect.Indirect(reflect.ValueOf(b))
	if x.Type() != y.Type() || x.Kind() != reflect.Struct || !slices.Equal(finalizersOf(a), finalizersOf(b)) {
		return false
	}
	for i := range x.NumField() {
		field := x.Type().Field(i)
		if field.IsExported() && field.Name != "ObjectMeta" && field.Name != "Status" && !equality.Semantic.DeepEqual(x.Field(i).Interface(), y.Field(i).Interface()) {
			return false
		}
	}
	return true
}

// lastTurnover gives the latest step at which a controller made or removed an object of a kind.
func (l *ledger) lastTurnover(kind string) int {
	for n := l.now.N; n > 0; n-- {
		if !l.byUser(n) && slices.ContainsFunc(l.at(n).Changes, func(c trace.Change) bool {
			return c.Object.Kind == kind && (c.Before == nil || c.After == nil)
		}) {
			return n
		}
	}
	return 0
}

package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// Nothing defines when a custom resource is as it should be, so its phase and its conditions are judged by the words
// that operators commonly use.
var (
	unfinishedPhase = regexp.MustCompile(`(?i)fail|error|degraded|lost|unknown|invalid|stuck|stalled|offline|^new$|` +
		`(not|un)[ _-]?(ready|healthy|available|bound)|in[ _-]?progress|pending|waiting|starting|creating|initiali[sz]ing|` +
		`provisioning|reconciling|updating|upgrading|resizing|expanding|scaling|restoring|recovering|deleting|terminating`)
	// A faultCondition is bad if it is True, unless it is a denial such as NoErrors.
	faultCondition = regexp.MustCompile(`Error|Fail|Degraded|Stalled|Invalid|Pressure|Missing|Lost|Blocked|Not[A-Z]|Un(available|healthy|ready|reachable|schedulable)`)
	denial         = regexp.MustCompile(`^No(t)?(Error|Fail|Degraded|Warning)`)
	// A modeCondition, such as Upgrading or Paused, is worth a mention if it is True, and no fault either way.
	modeCondition = regexp.MustCompile(`(ing|Paused|Suspended|InProgress|Required|Needed|Disabled|Warnings)$`)
	// An optionalCondition is worth a mention if it is not True, and no fault either.
	optionalCondition = regexp.MustCompile(`Warning|Enabled$`)
	runningCondition  = regexp.MustCompile(`(Running|Serving|Working)$`)
)

const definitionKind = "CustomResourceDefinition"

// asCustom returns nil unless the object is a custom resource.
func asCustom(object metav1.Object) *unstructured.Unstructured {
	if custom, is := object.(*unstructured.Unstructured); is && custom.GetKind() != definitionKind {
		return custom
	}
	return nil
}

// judge reports whether a condition is worth a line, and whether it means that its object is not as it should be.
func judge(condition tracedata.Condition) (notable, bad bool) {
	isTrue, denies := condition.Status == string(metav1.ConditionTrue), denial.MatchString(condition.Type)
	switch {
	case faultCondition.MatchString(condition.Type) && !denies:
		return isTrue, isTrue
	case modeCondition.MatchString(condition.Type) && !denies && !runningCondition.MatchString(condition.Type):
		return isTrue, false
	}
	return !isTrue, !isTrue && !optionalCondition.MatchString(condition.Type)
}

func readiness(object *unstructured.Unstructured) (status string) {
	for _, condition := range tracedata.ConditionsOf(object) {
		if condition.Type == "Ready" {
			status = condition.Status
		}
	}
	return status
}

// observedGeneration returns the newest generation that the status or one of its conditions has seen, or 0.
func observedGeneration(object *unstructured.Unstructured) int64 {
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	if observed > 0 {
		return observed
	}
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := found.([]any)
	for _, condition := range conditions {
		fields, _ := condition.(map[string]any)
		generation, _, _ := unstructured.NestedInt64(fields, "observedGeneration")
		observed = max(observed, generation)
	}
	return observed
}

func isBehind(object *unstructured.Unstructured) bool {
	observed := observedGeneration(object)
	return observed > 0 && observed < object.GetGeneration()
}

func hasStatus(object *unstructured.Unstructured) bool {
	status, _ := object.Object["status"].(map[string]any)
	return len(status) > 0
}

// errorOf gives the error of an object that keeps it as the snapshot kinds do, such as a VolumeGroupSnapshot.
func errorOf(object *unstructured.Unstructured) string {
	message, _, _ := unstructured.NestedString(object.Object, "status", "error", "message")
	return message
}

// awaitsFirstStatus reports whether an object lacks a status that some controller could be expected to write. Many
// kinds are only configuration, and manifests often have custom resources whose operator is not simulated.
func (e *Explainer) awaitsFirstStatus(object *unstructured.Unstructured) bool {
	if hasStatus(object) || e.state.Dump == nil && len(e.usersControllers()) == 0 {
		return false
	}
	return len(all(e, func(definition *unstructured.Unstructured) bool {
		group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
		if asCustom(definition) != nil || kind != object.GetKind() || group != object.GroupVersionKind().Group {
			return false
		}
		found, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
		versions, _ := found.([]any)
		return slices.ContainsFunc(versions, func(version any) bool {
			fields, _ := version.(map[string]any)
			_, has, _ := unstructured.NestedFieldNoCopy(fields, "subresources", "status")
			return has
		})
	})) > 0
}

func (e *Explainer) customStatus(object *unstructured.Unstructured) (text string, settled bool) {
	phase, _ := tracedata.PhaseOf(object)
	ready := readiness(object)
	// A Ready condition sums up the others.
	unwell := ready != string(metav1.ConditionTrue) && (unfinishedPhase.MatchString(phase) || errorOf(object) != "" ||
		slices.ContainsFunc(tracedata.ConditionsOf(object), func(condition tracedata.Condition) bool {
			_, bad := judge(condition)
			return bad
		}))
	waitsForDependent := len(e.unsettledDependents(object)) > 0
	switch {
	case strings.Contains(phase, " "):
		text = fmt.Sprintf("is in the state %q", phase)
	case phase != "":
		text = "is " + phase
	case unwell:
		text = "is not ready"
	case ready != "":
		text = "is Ready"
	case !hasStatus(object):
		text = "has no status"
	default:
		text = "reports no fault"
	}
	if hasStatus(object) && !unwell && isBehind(object) {
		text += ", but that is out of date"
	} else if hasStatus(object) && !unwell && waitsForDependent {
		text += ", but not all that it owns is ready"
	}
	return text, !unwell && !waitsForDependent && !isBehind(object) && !e.awaitsFirstStatus(object)
}

// explainCustom gives what a custom resource says of itself, what it waits for, and what its controller is doing.
func (e *Explainer) explainCustom(object *unstructured.Unstructured, settled bool) []fact {
	facts := selfReport(object)
	if !settled {
		for _, name := range object.GetFinalizers() {
			facts = append(facts, e.customFinalizer(object, name))
		}
		facts = append(facts, e.latestEvents(object)...)
	}
	return slices.Concat(facts, e.explainDependents(object), e.controllersOf(object, settled))
}

func selfReport(object *unstructured.Unstructured) (facts []fact) {
	for _, condition := range tracedata.ConditionsOf(object) {
		if notable, _ := judge(condition); notable {
			text := fmt.Sprintf("its condition %s is %s: %s", condition.Type, condition.Status, condition.Explanation())
			facts = append(facts, factf("%s", strings.TrimSuffix(text, ": ")))
		}
	}
	facts = truncate(facts)
	if message := errorOf(object); message != "" {
		facts = append(facts, factf("its status has the error: %s", message))
	}
	for _, field := range []string{"reason", "message", "error"} {
		if text, _, _ := unstructured.NestedString(object.Object, "status", field); text != "" {
			facts = append(facts, factf("its status.%s is: %s", field, text))
		}
	}
	if isBehind(object) {
		facts = append(facts, factf("its spec is at generation %d, and its status is about generation %d",
			object.GetGeneration(), observedGeneration(object)))
	}
	return facts
}

func (e *Explainer) customFinalizer(object metav1.Object, name string) fact {
	terminating := object.GetDeletionTimestamp() != nil
	if terminating && (name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents) {
		return e.finalizer(object, name)
	}
	origin := ""
	// The objects of a dump are loaded by a step, which says nothing of their history.
	if adder := e.finalizerAdder(object, name); adder != nil && adder.Verb != "create" {
		origin = fmt.Sprintf(", which %s added at %s", adder.Process, formatTime(adder.Time))
	} else if manager := finalizerManager(object, name); manager != "" && e.state.Dump != nil {
		origin = ", which " + manager + " added"
	} else if adder != nil && e.state.Dump == nil {
		origin = ", with which " + adder.Process + " created it"
	}
	if terminating {
		return factf("it waits for the removal of finalizer %s%s", name, origin)
	}
	return factf("it has finalizer %s%s", name, origin)
}

// finalizerManager returns the field manager of a finalizer, if the object has its managedFields.
func finalizerManager(object metav1.Object, name string) string {
	for _, entry := range object.GetManagedFields() {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"v:\"`+name+`\""`) {
			return entry.Manager
		}
	}
	return ""
}

// latestEvents gives an object's latest Event, after its latest Warning if that is another.
func (e *Explainer) latestEvents(object metav1.Object) (facts []fact) {
	events := e.eventsOn(object)
	for i, event := range slices.Backward(events) {
		if event.Type == corev1.EventTypeWarning {
			return append([]fact{factf("its last warning was %s: %s", event.Reason, event.Message)}, facts...)
		} else if i == len(events)-1 {
			facts = []fact{factf("its last Event was %s: %s", event.Reason, event.Message)}
		}
	}
	return facts
}

// eventsOn returns an object's Events, oldest first. They come from the trace, or else from the stored Events.
func (e *Explainer) eventsOn(object metav1.Object) (events []trace.Event) {
	for i := e.createdAt(object); i < len(e.state.Trace); i++ {
		for _, event := range e.state.Trace[i].Events {
			if event.Object == e.refs[object] {
				events = append(events, event)
			}
		}
	}
	if len(events) > 0 {
		return events
	}
	stored := all(e, func(event *corev1.Event) bool {
		about := event.InvolvedObject
		return about.Kind == kindOf(object) && about.Namespace == object.GetNamespace() && about.Name == object.GetName() &&
			cmp.Or(about.UID, object.GetUID()) == object.GetUID()
	})
	slices.SortStableFunc(stored, func(a, b *corev1.Event) int { return apiobject.LastSeen(a).Compare(apiobject.LastSeen(b)) })
	for _, event := range stored {
		events = append(events, trace.Event{Type: event.Type, Reason: event.Reason, Message: event.Message})
	}
	return events
}

// createdAt returns the number of the step that created an object, or 0. Earlier steps are about another of that name.
func (e *Explainer) createdAt(object metav1.Object) int {
	if step := e.lastChange(e.refs[object], func(before, _ metav1.Object) bool { return before == nil }); step != nil {
		return step.N
	}
	return 0
}

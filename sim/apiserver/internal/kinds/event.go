package kinds

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/event/strategy.go,
// k8s.io/kubernetes/pkg/apis/core/validation/events.go and k8s.io/kubernetes/pkg/apis/events/v1/conversion.go.

// eventRules are for Events of the core group. That is how Events are stored, and it has little validation.
var eventRules = rules[*corev1.Event]{
	Traits:   Traits{CreateOnUpdate: true, name: pathSegmentName, anyFinalizer: true, recheck: []check{wholeObject}},
	validate: validateEvent,
	fields: func(event *corev1.Event) fields.Set {
		set := referenceFields("involvedObject", event.InvolvedObject)
		set["reason"], set["type"], set["reportingComponent"] = event.Reason, event.Type, event.ReportingController
		set["source"] = cmp.Or(event.Source.Component, event.ReportingController)
		return set
	},
}

// newEventRules are for events.k8s.io, which serves the same objects with stricter validation.
var newEventRules = rules[*eventsv1.Event]{
	Traits:         Traits{CreateOnUpdate: true, StoredAs: Events, anyFinalizer: true, recheck: []check{wholeObject, metadataChange}},
	validate:       func(event *eventsv1.Event) field.ErrorList { return validateEvent(toCoreEvent(event)) },
	validateCreate: validateNewEvent,
	validateUpdate: validateNewEventUpdate,
	fields: func(event *eventsv1.Event) fields.Set {
		set := referenceFields("regarding", event.Regarding)
		set["reason"], set["type"], set["reportingController"] = event.Reason, event.Type, event.ReportingController
		return set
	},
	toStored:   func(event *eventsv1.Event) Object { return toCoreEvent(event) },
	fromStored: func(stored Object) *eventsv1.Event { return fromCoreEvent(stored.(*corev1.Event)) },
}

func referenceFields(prefix string, to corev1.ObjectReference) fields.Set {
	return fields.Set{
		prefix + ".kind": to.Kind, prefix + ".namespace": to.Namespace, prefix + ".name": to.Name, prefix + ".uid": string(to.UID),
		prefix + ".apiVersion": to.APIVersion, prefix + ".resourceVersion": to.ResourceVersion, prefix + ".fieldPath": to.FieldPath,
	}
}

func validateEvent(event *corev1.Event) field.ErrorList {
	var p problems
	about := event.InvolvedObject.Namespace
	misplaced := about == "" && event.Namespace != metav1.NamespaceDefault
	if event.EventTime.IsZero() {
		misplaced = misplaced || about != "" && about != event.Namespace
	} else {
		misplaced = misplaced && event.Namespace != metav1.NamespaceSystem
	}
	if misplaced {
		p.invalid(field.NewPath("involvedObject", "namespace"), about, "does not match event.namespace")
	}
	if event.EventTime.IsZero() {
		return p.list
	}
	p.present(field.NewPath("reportingComponent"), event.ReportingController)
	p.qualifiedName(field.NewPath("reportingComponent"), event.ReportingController)
	limit := func(name, value string, longest int) {
		if len(value) > longest {
			p.invalid(field.NewPath(name), "", fmt.Sprintf("can have at most %d characters", longest))
		}
	}
	for _, text := range [][2]string{{"reportingInstance", event.ReportingInstance}, {"action", event.Action},
		{"reason", event.Reason}} {
		p.present(field.NewPath(text[0]), text[1])
		limit(text[0], text[1], 128)
	}
	limit("message", event.Message, 1024)
	return p.list
}

func validateNewEvent(event *eventsv1.Event) field.ErrorList {
	var p problems
	p.series(event.Series)
	if event.EventTime.IsZero() {
		p.required(field.NewPath("eventTime"), "")
	}
	if event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning {
		p.invalid(field.NewPath("type"), "", "has invalid value: "+event.Type)
	}
	unset := func(name string, empty bool) {
		if !empty {
			p.invalid(field.NewPath(name), "", "needs to be unset")
		}
	}
	unset("firstTimestamp", event.DeprecatedFirstTimestamp.IsZero())
	unset("lastTimestamp", event.DeprecatedLastTimestamp.IsZero())
	unset("count", event.DeprecatedCount == 0)
	unset("source", event.DeprecatedSource == corev1.EventSource{})
	return p.list
}

func (p *problems) series(series *eventsv1.EventSeries) {
	if series == nil {
		return
	}
	if series.Count < 2 {
		p.invalid(field.NewPath("series.count"), "", "should be at least 2")
	}
	if series.LastObservedTime.IsZero() {
		p.required(field.NewPath("series.lastObservedTime"), "")
	}
}

// validateNewEventUpdate lets only the series change.
func validateNewEventUpdate(_ Cluster, event, old *eventsv1.Event) field.ErrorList {
	var p problems
	if !same(event.Series, old.Series) {
		p.series(event.Series)
	}
	p.immutable(field.NewPath("involvedObject"), event.Regarding, old.Regarding)
	p.immutable(field.NewPath("reason"), event.Reason, old.Reason)
	p.immutable(field.NewPath("message"), event.Note, old.Note)
	p.immutable(field.NewPath("source"), event.DeprecatedSource, old.DeprecatedSource)
	p.immutable(field.NewPath("firstTimestamp"), event.DeprecatedFirstTimestamp, old.DeprecatedFirstTimestamp)
	p.immutable(field.NewPath("lastTimestamp"), event.DeprecatedLastTimestamp, old.DeprecatedLastTimestamp)
	p.immutable(field.NewPath("count"), event.DeprecatedCount, old.DeprecatedCount)
	p.immutable(field.NewPath("type"), event.Type, old.Type)
	if event.EventTime.UnixMicro() != old.EventTime.UnixMicro() {
		p.immutable(field.NewPath("eventTime"), event.EventTime, old.EventTime)
	}
	p.immutable(field.NewPath("action"), event.Action, old.Action)
	p.immutable(field.NewPath("related"), event.Related, old.Related)
	p.immutable(field.NewPath("reportingController"), event.ReportingController, old.ReportingController)
	p.immutable(field.NewPath("reportingInstance"), event.ReportingInstance, old.ReportingInstance)
	return p.list
}

func toCoreEvent(event *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: event.ObjectMeta, InvolvedObject: event.Regarding, Related: event.Related,
		Type: event.Type, Reason: event.Reason, Action: event.Action, Message: event.Note,
		EventTime: event.EventTime, Series: (*corev1.EventSeries)(event.Series),
		ReportingController: event.ReportingController, ReportingInstance: event.ReportingInstance,
		Source: event.DeprecatedSource, Count: event.DeprecatedCount,
		FirstTimestamp: event.DeprecatedFirstTimestamp, LastTimestamp: event.DeprecatedLastTimestamp,
	}
}

func fromCoreEvent(event *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: event.ObjectMeta, Regarding: event.InvolvedObject, Related: event.Related,
		Type: event.Type, Reason: event.Reason, Action: event.Action, Note: event.Message,
		EventTime: event.EventTime, Series: (*eventsv1.EventSeries)(event.Series),
		ReportingController: event.ReportingController, ReportingInstance: event.ReportingInstance,
		DeprecatedSource: event.Source, DeprecatedCount: event.Count,
		DeprecatedFirstTimestamp: event.FirstTimestamp, DeprecatedLastTimestamp: event.LastTimestamp,
	}
}

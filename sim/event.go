package sim

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

const combinedPrefix = "(combined from similar events): "

func isEventWrite(request apiserver.Request) bool {
	return request.Resource.Resource == "events" &&
		(request.Verb == apiserver.Create || request.Verb == apiserver.Update || request.Verb == apiserver.Patch)
}

// writeEvent stores an Event at once, without a step, so it cannot be delayed or failed. Nothing acts on Events, and
// the goroutines that send them race with those that do the work.
func (p *Process) writeEvent(request apiserver.Request) apiserver.Response {
	w := p.world
	response := w.server.Do(request)
	// An Event's name comes from the time in nanoseconds. The virtual clock stands still between steps, so names can
	// collide here as they would not in a real cluster.
	for request.Verb == apiserver.Create && apierrors.IsAlreadyExists(response.Err) {
		request.Object = request.Object.DeepCopyObject()
		object := request.Object.(metav1.Object)
		object.SetName(object.GetName() + "0")
		response = w.server.Do(request)
	}
	var event trace.Event
	var about corev1.ObjectReference
	switch stored := response.Object.(type) {
	case *corev1.Event:
		event, about = trace.Event{Type: stored.Type, Reason: stored.Reason, Message: stored.Message}, stored.InvolvedObject
	case *eventsv1.Event:
		event, about = trace.Event{Type: stored.Type, Reason: stored.Reason, Message: stored.Note}, stored.Regarding
	default:
		return response
	}
	// When client-go starts to combine similar Events, it evicts a random message from its cache. Which Events get the
	// prefix is therefore random.
	event.Message = strings.TrimPrefix(event.Message, combinedPrefix)
	event.Process, event.Object = p.Name(), trace.Ref{Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}
	if resource, ok := w.server.Lookup(about.Kind); ok {
		event.Object.Kind = resource.Short
	}
	if p.userController.Load() != nil {
		w.redactor.recipients.LoadOrStore(p.Name(), true)
	}
	w.post(func(m *inboxItems) { m.events = append(m.events, event) })
	return response
}

// recorder counts, combines and throttles Events as client-go's broadcaster does, without
// its goroutines.
type recorder struct {
	process    *Process
	source     corev1.EventSource
	correlator *record.EventCorrelator
}

// Recorder records Events in the name of a component.
func (p *Process) Recorder(component string) record.EventRecorder {
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{})
	return &recorder{p, corev1.EventSource{Component: component}, correlator}
}

func (r *recorder) Event(object runtime.Object, eventType, reason, message string) {
	r.AnnotatedEventf(object, nil, eventType, reason, "%s", message)
}

func (r *recorder) Eventf(object runtime.Object, eventType, reason, format string, args ...any) {
	r.AnnotatedEventf(object, nil, eventType, reason, format, args...)
}

func (r *recorder) AnnotatedEventf(
	object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any,
) {
	about, err := reference.GetReference(scheme.Scheme, object)
	if err == nil {
		stamp := metav1.Now()
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{
				Name: util.GenerateEventName(about.Name, stamp.UnixNano()), Namespace: about.Namespace,
				Annotations: annotations,
			},
			InvolvedObject: *about, Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...),
			FirstTimestamp: stamp, LastTimestamp: stamp, Count: 1, Source: r.source, ReportingController: r.source.Component,
		}
		if event.Namespace == "" {
			event.Namespace = metav1.NamespaceDefault
		}
		err = r.send(event)
	}
	if err != nil {
		klog.FromContext(r.process.ctx).Error(err, "Could not record event", "reason", reason)
	}
}

func (r *recorder) send(event *corev1.Event) error {
	result, err := r.correlator.EventCorrelate(event)
	if err != nil || result.Skip || r.process.dead.Load() {
		return err
	}
	request := apiserver.Request{Resource: corev1.SchemeGroupVersion.WithResource("events"), Namespace: event.Namespace}
	var response apiserver.Response
	if result.Event.Count > 1 {
		patch := request
		patch.Verb, patch.Name = apiserver.Patch, result.Event.Name
		patch.PatchType, patch.Patch = types.StrategicMergePatchType, result.Patch
		response = r.process.writeEvent(patch)
	}
	if result.Event.Count <= 1 || apierrors.IsNotFound(response.Err) {
		result.Event.ResourceVersion = ""
		request.Verb, request.Object = apiserver.Create, result.Event
		response = r.process.writeEvent(request)
	}
	if stored, ok := response.Object.(*corev1.Event); ok {
		r.correlator.UpdateState(stored)
	}
	return response.Err
}

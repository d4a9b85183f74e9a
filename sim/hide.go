package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/sim/trace"
)

// hidden is what must not reach the trace, even if a driver repeats it: credentials, and the texts of Hide.
type hidden struct {
	credentials credential.Set
	// recipients has the names of the processes that get credentials to use: drivers, and the user's controllers.
	recipients sync.Map
	texts      map[string]string
	replacer   atomic.Pointer[strings.Replacer]
}

// Credentials holds those that the world has met, for keeping them out of what is written about it.
func (w *World) Credentials() *credential.Set { return &w.hidden.credentials }

// Credentials is that of the process's world.
func (p *Process) Credentials() *credential.Set { return p.world.Credentials() }

// Hide puts a substitute in place of a text, in logs, errors, Events and CSI contexts.
func (w *World) Hide(text, substitute string) {
	h := &w.hidden
	if h.texts == nil {
		h.texts = map[string]string{}
	}
	h.texts[text] = substitute
	var pairs []string
	// The longest goes first, in case one text starts with another.
	for _, each := range slices.SortedFunc(maps.Keys(h.texts), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		pairs = append(pairs, each, h.texts[each])
	}
	h.replacer.Store(strings.NewReplacer(pairs...))
}

// hideSecret notes the values of a Secret, which the step that writes it no longer has.
func (w *World) hideSecret(object runtime.Object) {
	if secret, ok := object.(*corev1.Secret); ok {
		w.Credentials().Object(secret)
	}
}

// scrubError cleans a driver's error before its caller can write it into an object.
func (h *hidden) scrubError(err error) error {
	if err == nil {
		return nil
	}
	answer, ok := status.FromError(err)
	if !ok {
		answer = status.FromContextError(err)
	}
	cleaned := answer.Proto()
	if replacer := h.replacer.Load(); replacer != nil {
		cleaned.Message = replacer.Replace(cleaned.Message)
	}
	cleaned.Message = h.credentials.Answer(cleaned.Message)
	if cleaned.Message == answer.Message() {
		return err
	}
	return status.ErrorProto(cleaned)
}

func (h *hidden) scrub(step *trace.Step) {
	if r := h.replacer.Load(); r != nil {
		replaceInStep(r, step)
	}
	h.credentials.Step(step, func(process string) bool {
		_, isRecipient := h.recipients.Load(process)
		return isRecipient
	})
}

func replaceInStep(r *strings.Replacer, step *trace.Step) {
	step.Detail = r.Replace(step.Detail)
	if step.Failure != nil {
		failure := *step.Failure
		failure.Message = r.Replace(failure.Message)
		step.Failure = &failure
	}
	for i := range step.Logs {
		step.Logs[i].Text = r.Replace(step.Logs[i].Text)
	}
	for i := range step.Events {
		step.Events[i].Message = r.Replace(step.Events[i].Message)
	}
	for i := range step.Effects {
		step.Effects[i].Path = r.Replace(step.Effects[i].Path)
	}
	for _, served := range step.Served {
		replaceInMessage(r, served.Response)
	}
	replaceInMessage(r, step.Request)
	replaceInMessage(r, step.Response)
	step.Attempted = replaceInObject(r, step.Attempted)
	for i, change := range step.Changes {
		step.Changes[i].Before, step.Changes[i].After = replaceInObject(r, change.Before), replaceInObject(r, change.After)
	}
}

// replaceInMessage changes the maps of a message that is the trace's own copy.
func replaceInMessage(r *strings.Replacer, message proto.Message) {
	if message == nil {
		return
	}
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind:
			value.Map().Range(func(key protoreflect.MapKey, entry protoreflect.Value) bool {
				value.Map().Set(key, protoreflect.ValueOfString(r.Replace(entry.String())))
				return true
			})
		case field.Message() != nil && field.Cardinality() != protoreflect.Repeated:
			replaceInMessage(r, value.Message().Interface())
		}
		return true
	})
}

// replaceInObject changes the two places in which Kubernetes stores what a driver said.
func replaceInObject(r *strings.Replacer, object runtime.Object) runtime.Object {
	var context map[string]string
	switch stored := object.(type) {
	case *corev1.PersistentVolume:
		if stored.Spec.CSI != nil {
			stored = stored.DeepCopy()
			object, context = stored, stored.Spec.CSI.VolumeAttributes
		}
	case *storagev1.VolumeAttachment:
		stored = stored.DeepCopy()
		object, context = stored, stored.Status.AttachmentMetadata
	}
	for key, value := range context {
		context[key] = r.Replace(value)
	}
	return object
}

package sim

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// shortestSecret keeps values such as "true" or "admin" from being cut out of every line.
const shortestSecret = 6

// hidden is text that must not reach the trace, even if a driver repeats it.
type hidden struct {
	texts    map[string]string
	replacer atomic.Pointer[strings.Replacer]
}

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

func (w *World) hideSecret(object runtime.Object) {
	secret, ok := object.(*corev1.Secret)
	if !ok {
		return
	}
	for _, value := range secret.Data {
		text := strings.TrimSpace(string(value))
		if len(text) < shortestSecret {
			continue
		}
		w.Hide(base64.StdEncoding.EncodeToString(value), stripped)
		// Logs quote what they print, which may be JSON already.
		encoded, _ := json.Marshal(text) // A string always encodes.
		for _, form := range []string{text, string(encoded[1 : len(encoded)-1]), quote(text)} {
			w.Hide(form, stripped)
			w.Hide(quote(form), stripped)
		}
	}
}

func quote(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// scrubError cleans a driver's error before its caller can write it into an object.
func (h *hidden) scrubError(err error) error {
	replacer := h.replacer.Load()
	if err == nil || replacer == nil || replacer.Replace(err.Error()) == err.Error() {
		return err
	}
	answer, ok := status.FromError(err)
	if !ok {
		answer = status.FromContextError(err)
	}
	return status.Error(answer.Code(), replacer.Replace(answer.Message()))
}

func (h *hidden) scrub(step *trace.Step) {
	r := h.replacer.Load()
	if r == nil {
		return
	}
	step.Detail = r.Replace(step.Detail)
	if step.Failure != nil {
		step.Failure = &trace.Failure{Code: step.Failure.Code, Message: r.Replace(step.Failure.Message)}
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
		scrubMessage(r, served.Response)
	}
	scrubMessage(r, step.Request)
	scrubMessage(r, step.Response)
	step.Attempted = scrubObject(r, step.Attempted)
	for i, change := range step.Changes {
		step.Changes[i].Before, step.Changes[i].After = scrubObject(r, change.Before), scrubObject(r, change.After)
	}
}

// scrubMessage cleans the maps of a message that is the trace's own copy.
func scrubMessage(r *strings.Replacer, message proto.Message) {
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
			scrubMessage(r, value.Message().Interface())
		}
		return true
	})
}

// scrubObject cleans the two places in which Kubernetes stores what a driver said, and the one
// in which tools keep a copy of a Secret.
func scrubObject(r *strings.Replacer, object runtime.Object) runtime.Object {
	var context map[string]string
	switch stored := object.(type) {
	case *corev1.PersistentVolume:
		if stored.Spec.CSI != nil {
			stored = stored.DeepCopy()
			object, context = stored, stored.Spec.CSI.VolumeAttributes
		}
	case *corev1.Secret:
		stored = stored.DeepCopy()
		object, context = stored, stored.Annotations
	case *storagev1.VolumeAttachment:
		stored = stored.DeepCopy()
		object, context = stored, stored.Status.AttachmentMetadata
	}
	for key, value := range context {
		context[key] = r.Replace(value)
	}
	return object
}

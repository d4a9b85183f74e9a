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
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/sim/trace"
)

// redactor keeps credentials, and the texts given to Hide, out of the trace, even if a driver repeats them.
type redactor struct {
	credentials credential.Set
	// recipients has the names of the processes that get credentials to use: drivers, and the user's controllers.
	recipients sync.Map
	texts      map[string]string
	replacer   atomic.Pointer[strings.Replacer]
}

// Credentials holds the credentials that the run has seen, so that they can be removed from anything that is written
// about it.
func (w *World) Credentials() *credential.Set { return &w.redactor.credentials }

// Credentials is the Credentials of the process's world.
func (p *Process) Credentials() *credential.Set { return p.world.Credentials() }

// Hide replaces a text with a substitute in logs, errors, Events and CSI contexts.
func (w *World) Hide(text, substitute string) {
	d := &w.redactor
	if d.texts == nil {
		d.texts = map[string]string{}
	}
	d.texts[text] = substitute
	var pairs []string
	// The longest goes first, in case one text starts with another.
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }
	for _, each := range slices.SortedFunc(maps.Keys(d.texts), longestFirst) {
		pairs = append(pairs, each, d.texts[each])
	}
	d.replacer.Store(strings.NewReplacer(pairs...))
}

// noteSecret remembers the values of a Secret. It must be given the stored object, because the step's copy has them
// stripped.
func (w *World) noteSecret(object runtime.Object) {
	if secret, ok := object.(*corev1.Secret); ok {
		w.Credentials().Object(secret)
	}
}

// redactError cleans a driver's error before its caller can write it into an object.
func (d *redactor) redactError(err error) error {
	if err == nil {
		return nil
	}
	answer, ok := status.FromError(err)
	if !ok {
		answer = status.FromContextError(err)
	}
	cleaned := answer.Proto()
	if replacer := d.replacer.Load(); replacer != nil {
		cleaned.Message = replacer.Replace(cleaned.Message)
	}
	cleaned.Message = d.credentials.Answer(cleaned.Message)
	if cleaned.Message == answer.Message() {
		return err
	}
	return status.ErrorProto(cleaned)
}

func (d *redactor) redact(step *trace.Step) {
	if r := d.replacer.Load(); r != nil {
		replaceInStep(r, step)
	}
	d.credentials.Step(step, func(process string) bool {
		_, isRecipient := d.recipients.Load(process)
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

// replaceInMessage changes the string maps of a message in place, so the message must be the trace's own copy.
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

const stripped = "***stripped***"

func withoutSecrets(object runtime.Object) runtime.Object {
	secret, ok := object.(*corev1.Secret)
	if !ok {
		return object
	}
	secret = secret.DeepCopy()
	for key := range secret.Data {
		secret.Data[key] = []byte(stripped)
	}
	secret.StringData = nil
	// kubectl apply keeps a copy of the whole manifest here.
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	return secret
}

package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/text"
)

// ReadJSON reads what WriteJSON wrote, and restores the Before of every change. The objects have their apiVersion
// and kind set. Objects of a kind that is not built in are unstructured.
func ReadJSON(r io.Reader) (Trace, error) {
	var t Trace
	lines := bufio.NewReader(text.NewReader(r))
	d := decoder{latest: map[Ref]runtime.Object{}}
	for number := 1; ; number++ {
		line, readErr := lines.ReadBytes('\n')
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return nil, fmt.Errorf("line %d: %w", number, readErr)
		}
		if len(bytes.TrimSpace(line)) > 0 {
			step, err := d.line(line)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			t = append(t, step)
		}
		if readErr != nil {
			return t, nil
		}
	}
}

type decoder struct {
	// latest holds the last version of each object, and previous is the number of the last step.
	latest   map[Ref]runtime.Object
	previous int
	err      error
}

func (d *decoder) line(text []byte) (Step, error) {
	var wire wireStep
	// Unmarshal continues after a field of the wrong type, so the version of a newer format can still be read.
	err := json.Unmarshal(text, &wire)
	switch {
	case wire.Format > formatVersion:
		return Step{}, fmt.Errorf("the trace has format %d, and this csisim reads up to format %d: use a newer csisim",
			wire.Format, formatVersion)
	case err != nil:
		return Step{}, fmt.Errorf("not a step in JSON: %w", err)
	case d.previous == 0 && wire.Format < 1:
		return Step{}, errors.New(`not the start of a csisim trace: it has no "format"`)
	case wire.N <= d.previous:
		return Step{}, fmt.Errorf("step number %d is out of order: want more than %d", wire.N, d.previous)
	case wire.Kind == "":
		return Step{}, fmt.Errorf(`step %d has no "kind"`, wire.N)
	}
	d.previous = wire.N
	step := d.step(&wire)
	return step, d.err
}

func (d *decoder) step(wire *wireStep) Step {
	s := Step{
		N: wire.N, Time: time.Duration(wire.TimeNanos), Setup: wire.Setup, Kind: Kind(wire.Kind),
		Process: wire.Process, Verb: wire.Verb, Object: Ref(wire.Object), Peer: wire.Peer,
		Cause: wire.Cause, Detail: wire.Detail, Failure: (*Failure)(wire.Failure), Fault: wire.Fault,
		Attempted: d.object(wire.Attempted), Version: wire.Version, Reconcile: wire.Reconcile, Sent: wire.Sent,
		Request: d.message(wire.Request), Response: d.message(wire.Response),
	}
	for _, change := range wire.Changes {
		s.Changes = append(s.Changes, d.change(change))
	}
	for _, call := range wire.Webhooks {
		s.Webhooks = append(s.Webhooks, WebhookCall(call))
	}
	for _, served := range wire.Served {
		s.Served = append(s.Served, Served{
			Call: served.Call, Response: d.message(served.Response), Failure: (*Failure)(served.Failure),
		})
	}
	for _, effect := range wire.Effects {
		s.Effects = append(s.Effects, Effect(effect))
	}
	for _, event := range wire.Events {
		s.Events = append(s.Events, Event{
			Process: event.Process, Object: Ref(event.Object), Type: event.Type, Reason: event.Reason, Message: event.Message,
		})
	}
	for _, mutation := range wire.Mutations {
		s.Mutations = append(s.Mutations, Mutation{Process: mutation.Process, Object: Ref(mutation.Object)})
	}
	for _, log := range wire.Logs {
		s.Logs = append(s.Logs, LogLine{
			Time: time.Duration(log.TimeNanos), Process: log.Process, Error: log.Error, Source: log.Source, Text: log.Text, Reconcile: log.Reconcile,
		})
	}
	return s
}

func (d *decoder) change(wire wireChange) Change {
	c := Change{Object: Ref(wire.Object), Before: d.object(wire.Before), After: d.object(wire.After)}
	if c.Before == nil && wire.Type != added {
		c.Before = d.latest[c.Object]
	}
	switch {
	case wire.Type != added && wire.Type != modified && wire.Type != deleted:
		d.fail(fmt.Errorf("the change of %s has the unknown type %q", c.Object, wire.Type))
	case c.Before == nil && wire.Type != added:
		d.fail(fmt.Errorf(`the change of %s has no "before", and no earlier line holds the object`, c.Object))
	case c.After == nil && wire.Type != deleted:
		d.fail(fmt.Errorf(`the change of %s has no "after"`, c.Object))
	}
	d.latest[c.Object] = c.After
	return c
}

func (d *decoder) object(data json.RawMessage) runtime.Object {
	if len(data) == 0 {
		return nil
	}
	generic := &unstructured.Unstructured{}
	if err := generic.UnmarshalJSON(data); err != nil {
		d.fail(fmt.Errorf("bad object: %w", err))
		return nil
	}
	typed, err := builtin.Scheme.New(generic.GroupVersionKind())
	if err != nil {
		return generic
	}
	if err := json.Unmarshal(data, typed); err != nil {
		d.fail(fmt.Errorf("bad %s: %w", generic.GetKind(), err))
	}
	return typed
}

func (d *decoder) message(wire *wireMessage) proto.Message {
	if wire == nil {
		return nil
	}
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(wire.Type))
	if err != nil {
		d.fail(fmt.Errorf("unknown message type %q", wire.Type))
		return nil
	}
	message := messageType.New().Interface()
	// A trace may come from a build with a newer CSI specification.
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire.Body, message); err != nil {
		d.fail(fmt.Errorf("bad %s: %w", wire.Type, err))
	}
	return message
}

// fail keeps the first error, since later ones tend to follow from it.
func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

package sidecar

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// Upstream: none. The sidecars' constructors make work queues, timers and event broadcasters that no option replaces,
// and their code is to stay unchanged. So csisim reaches their private fields by reflection, in this file only.

// Field gives a pointer to a private field, following the pointers and interfaces on its path. If the field is missing
// or has another type, the run ends as bad input, so that a sidecar never runs with only a part of its wiring.
func Field[T any](p *sim.Process, owner any, path ...string) *T {
	value := reflect.ValueOf(owner)
	for _, name := range path {
		value = fieldOf(value, name)
	}
	if !value.CanAddr() || value.Type() != reflect.TypeFor[T]() {
		RefuseVersion(p, fmt.Sprintf("%T has no field %v of type %v", owner, path, reflect.TypeFor[T]()))
	}
	return (*T)(unsafe.Pointer(value.UnsafeAddr()))
}

// fieldOf gives the zero Value if there is no such field.
func fieldOf(owner reflect.Value, name string) reflect.Value {
	for owner.Kind() == reflect.Pointer || owner.Kind() == reflect.Interface {
		owner = owner.Elem()
	}
	if owner.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return owner.FieldByName(name)
}

// RefuseVersion ends the run as bad input, because upstream's code is not what the wiring was written for. It does not return.
func RefuseVersion(p *sim.Process, difference string) {
	p.Refuse(fmt.Errorf("csisim does not support this version of the sidecar: %s. "+
		"In your go.mod, require the version that csisim's go.mod has", difference))
}

// Queue is the type of the sidecars' work queues.
type Queue = workqueue.TypedRateLimitingInterface[string]

// ReplaceQueue replaces a new controller's work queue with one of the simulator's, whose workers run in a repeatable order.
func ReplaceQueue(p *sim.Process, limiter workqueue.TypedRateLimiter[string], owner any, path ...string) Queue {
	queue := Field[Queue](p, owner, path...)
	(*queue).ShutDown()
	*queue = p.NewQueue(limiter)
	return *queue
}

// StopEventsAtExit shuts down a controller's event broadcaster when the process ends. Upstream mostly leaves that to the
// end of the program, so its goroutines would outlive the run.
func StopEventsAtExit(p *sim.Process, controller any) {
	broadcaster := *Field[*watch.Broadcaster](p, controller, "eventRecorder", "recorderImpl", "Broadcaster")
	context.AfterFunc(p.Context(), broadcaster.Shutdown)
}

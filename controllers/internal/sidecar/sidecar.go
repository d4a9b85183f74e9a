// Package sidecar holds what the wiring of every upstream CSI sidecar needs.
package sidecar

import (
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/kubernetes-csi/csi-lib-utils/connection"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Connect does what connection.Connect and rpc.ProbeForever do for a sidecar's main: it
// waits for the driver, logs every call, and exits when the connection is lost.
func Connect(p *sim.Process, driver string, timeout time.Duration) *grpc.ClientConn {
	logger := klog.FromContext(p.Context())
	logger.V(5).Info("Connecting", "address", "unix:///csi/csi.sock")
	for !p.Listening(driver) {
		if !p.Sleep("connect", time.Second) {
			p.Exit("stopped")
		}
	}
	conn := p.Dial(driver, sim.DialOptions{Interceptor: connection.LogGRPC, OnLoss: func() {
		logger.Error(nil, "Lost connection to CSI driver, exiting")
		p.Exit("lost connection to CSI driver")
	}})
	Must(p, rpc.ProbeForever(p.Context(), conn, timeout), "Failed to probe the CSI driver")
	return conn
}

// Must exits the sidecar on an error, as its main does.
func Must(p *sim.Process, err error, message string) {
	if err != nil {
		klog.FromContext(p.Context()).WithCallDepth(1).Error(err, message)
		p.Exit(message + ": " + err.Error())
	}
}

// Field reaches an unexported field, through the pointers and interfaces on its path.
// Upstream's constructors make queues and broadcasters that no option replaces, and the
// code is to stay unchanged.
func Field[T any](p *sim.Process, owner any, path ...string) *T {
	value := reflect.ValueOf(owner)
	for _, name := range path {
		for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		if value.Kind() == reflect.Struct {
			value = value.FieldByName(name)
		}
	}
	if !value.IsValid() || !value.CanAddr() || value.Type() != reflect.TypeFor[T]() {
		p.Refuse(fmt.Errorf("csisim does not support this version of the sidecar: %T has no field %v of type %v. "+
			"In your go.mod, require the version that csisim's go.mod has", owner, path, reflect.TypeFor[T]()))
	}
	return (*T)(unsafe.Pointer(value.UnsafeAddr()))
}

// Queue is the type of the sidecars' work queues.
type Queue = workqueue.TypedRateLimitingInterface[string]

// GateQueue swaps a new controller's work queue for one whose workers the world wakes in
// a fixed order.
func GateQueue(p *sim.Process, limiter workqueue.TypedRateLimiter[string], owner any, path ...string) Queue {
	queue := Field[Queue](p, owner, path...)
	(*queue).ShutDown()
	*queue = p.NewQueue(limiter)
	return *queue
}

package sim

import (
	"context"
	"fmt"
	"hash/fnv"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"
	_ "unsafe" // For go:linkname.

	"github.com/go-logr/logr"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
)

// controller-runtime expects a program to itself. The variables below are its own, reached without
// importing it. In a program that does not link it they are ours, and setting them does nothing.

//go:linkname controllerNames sigs.k8s.io/controller-runtime/pkg/controller.usedNames
var controllerNames sets.Set[string]

//go:linkname controllerNamesLock sigs.k8s.io/controller-runtime/pkg/controller.nameLock
var controllerNamesLock sync.Mutex

//go:linkname metricsAddress sigs.k8s.io/controller-runtime/pkg/metrics/server.DefaultBindAddress
var metricsAddress string

//go:linkname managerLogger sigs.k8s.io/controller-runtime/pkg/log.Log
var managerLogger logr.Logger

// foreignOwner is the process of the calling goroutine, if that is a foreign one.
func foreignOwner() *Process {
	if p := owner(); p != nil && p.foreign.Load() != nil {
		return p
	}
	return nil
}

// lifeName tells the lives of a process apart, in the same way in every run.
func (p *Process) lifeName() string { return fmt.Sprint(p.Name(), " ", p.started) }

// restoreProgram undoes freshProgram. It is nil unless the current world has had a foreign process.
var restoreProgram func()

// freshProgram gives a foreign process what it would find in a program of its own: no controller
// names taken, and no other manager on its metrics port. Its logs go to the trace.
func freshProgram(p *Process) {
	replaceUUIDsOnce.Do(replaceUUIDs)
	controllerNamesLock.Lock()
	defer controllerNamesLock.Unlock()
	clear(controllerNames)
	seed := fnv.New64()
	_, _ = seed.Write([]byte(p.lifeName())) // A hash takes every write.
	utilrand.Seed(int64(seed.Sum64()))
	if restoreProgram != nil {
		return
	}
	address, outer := metricsAddress, managerLogger
	restoreProgram = func() {
		metricsAddress, managerLogger, restoreProgram = address, outer, nil
		utilrand.Seed(time.Now().UnixNano())
	}
	metricsAddress, managerLogger = "0", logger
	// Loggers that packages made from the root follow it, unless the program has called SetLogger.
	if root, ok := outer.GetSink().(interface{ Fulfill(logr.LogSink) }); ok {
		root.Fulfill(logger.GetSink())
	}
}

// steer acts on the values that controller-runtime adds to its logger, which mark the only two
// places where it can be reached from outside. It gives those values that are the same in every run.
func (p *Process) steer(values []any) []any {
	if len(values) != 2 {
		return values
	}
	switch text, _ := values[1].(string); {
	case values[0] == "reconcileID":
		// A worker that has died must not begin another reconcile, which could reach more than the API.
		if p.dead.Load() {
			runtime.Goexit()
		}
		return nil
	case values[0] == "source" && strings.HasPrefix(text, "kind source: "):
		// A controller's sources poll for their caches. At the same instant, they would race to fill its queue.
		time.Sleep(time.Microsecond)
	}
	return values
}

// mainContext is a foreign process's context.
//
// A manager whose context ends while it waits for its caches spins until they fill, which would
// stop the virtual clock for ever. All that the loop does is to ask what its context's error is.
type mainContext struct {
	context.Context
	process *Process
}

func (c mainContext) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return death{c.process}
}

// Value keeps the context package from taking the error of the context within.
func (c mainContext) Value(key any) any {
	value := c.Context.Value(key)
	if _, inner := value.(context.Context); inner {
		return nil
	}
	return value
}

type death struct{ process *Process }

func (death) Error() string { return context.Canceled.Error() }

func (d death) Is(target error) bool {
	if target == context.Canceled && strings.Contains(string(debug.Stack()), "manager.(*runnableGroup).Start.func") { //nolint:errorlint // This is the comparison.
		d.process.foreign.Load().stuck.Store(true)
		time.Sleep(100 * time.Millisecond)
	}
	return target == context.Canceled //nolint:errorlint // So is this.
}

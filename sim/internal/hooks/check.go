package hooks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/wait"
)

// dependencies is the behaviour that the self-check looks at. It is a struct so that tests can stand in for a
// dependency that has changed.
type dependencies struct {
	labelsID    func() uintptr
	goroutineID func() int64
	traceback   func(allGoroutines bool) string
	jitter      func(time.Duration, float64) time.Duration
	protoText   func(*durationpb.Duration) string
	// longestWait bounds the wait for a goroutine to block. Only a failing check waits that long.
	longestWait time.Duration
}

func linkedDependencies() dependencies {
	return dependencies{
		labelsID: LabelsID, goroutineID: GoroutineID, traceback: traceback, jitter: wait.Jitter,
		protoText: (*durationpb.Duration).String, longestWait: 4 * time.Second,
	}
}

func unsupported(dependency, reason string) error {
	return fmt.Errorf("csisim does not support this version of %s: %s", dependency, reason)
}

func unsupportedGo(reason string) error { return unsupported("Go ("+runtime.Version()+")", reason) }

func (d dependencies) check() error {
	return errors.Join(d.checkLabels(), d.checkGoroutineID(), d.checkBubbleTraceback(), d.checkPanicTraceback(),
		d.checkJitter(), d.checkProtoText())
}

// onNewGoroutine returns the result of calling f on a goroutine that the caller starts.
func onNewGoroutine[Result any](f func() Result) Result {
	result := make(chan Result)
	go func() { result <- f() }()
	return <-result
}

func (d dependencies) checkLabels() error {
	first := pprof.WithLabels(context.Background(), pprof.Labels("process", "a"))
	second := pprof.WithLabels(context.Background(), pprof.Labels("process", "a"))
	// The labels are set on another goroutine, so that the caller keeps its own.
	return onNewGoroutine(func() error {
		pprof.SetGoroutineLabels(first)
		own, inherited := d.labelsID(), onNewGoroutine(d.labelsID)
		pprof.SetGoroutineLabels(second)
		other := d.labelsID()
		pprof.SetGoroutineLabels(first)
		if own == 0 || inherited != own || other == own || d.labelsID() != own {
			return unsupportedGo("the address of a goroutine's profile labels does not identify them")
		}
		return nil
	})
}

func (d dependencies) checkGoroutineID() error {
	agrees := func() bool {
		return strings.HasPrefix(d.traceback(false), fmt.Sprintf("goroutine %d ", d.goroutineID()))
	}
	// A wrong field might hold the right number by chance for one goroutine, such as the first.
	if !agrees() || !onNewGoroutine(agrees) {
		return unsupported("github.com/petermattis/goid", "its goroutine IDs are not those of "+runtime.Version())
	}
	return nil
}

// checkBubbleTraceback starts a bubble in which one goroutine waits for a mutex and the others are durably blocked,
// and looks for just that in the traceback.
func (d dependencies) checkBubbleTraceback() error {
	var held sync.Mutex
	held.Lock()
	started := make(chan string, 1)
	ended := StartBubble(func() {
		acquired := make(chan struct{})
		go func() {
			held.Lock()
			defer held.Unlock()
			close(acquired)
		}()
		started <- bubbleOf(d.traceback(false))
		<-acquired
	})
	var bubble string
	select {
	case bubble = <-started:
	case err := <-ended:
		return unsupportedGo(fmt.Sprint("a synctest bubble cannot be started: ", err))
	}
	defer func() {
		held.Unlock()
		<-ended
	}()
	if bubble == "" {
		return unsupportedGo("its tracebacks do not name a goroutine's synctest bubble")
	}
	for delay := 50 * time.Microsecond; delay <= d.longestWait; delay *= 2 {
		time.Sleep(delay)
		notDurable := slices.DeleteFunc(parseGoroutines(d.traceback(true), bubble), func(g Goroutine) bool {
			return g.State == DurablyBlocked
		})
		if len(notDurable) == 1 && notDurable[0].State == WaitingForMutex &&
			strings.Contains(notDurable[0].CreatedBy, "checkBubbleTraceback") {
			return nil
		}
	}
	return unsupportedGo("its tracebacks do not say, in the known format, what a goroutine waits for and what started it")
}

func (d dependencies) checkPanicTraceback() (err error) {
	var line int
	defer func() {
		frames := parsePanicFrames(d.traceback(false))
		_ = recover() // It is the panic below.
		if len(frames) == 0 || !strings.HasSuffix(frames[0].Function, ".checkPanicTraceback") ||
			!strings.HasSuffix(frames[0].Location, fmt.Sprintf("check.go:%d", line+1)) {
			err = unsupportedGo("its tracebacks do not show the frames of a panic in the known format")
		}
	}()
	_, _, line, _ = runtime.Caller(0)
	panic("a test of the traceback's format")
}

// jitterDrawn is global, and not captured by a closure, because a parallel test may call drawJitter too.
var jitterDrawn atomic.Bool

func drawJitter() float64 {
	jitterDrawn.Store(true)
	return rand.Float64()
}

func (d dependencies) checkJitter() error {
	jitterDrawn.Store(false)
	defer swapJitter(swapJitter(drawJitter))
	d.jitter(time.Second, 1)
	if !jitterDrawn.Load() {
		return unsupported("k8s.io/apimachinery", "wait.Jitter does not draw from the variable jitterRand")
	}
	return nil
}

func (d dependencies) checkProtoText() error {
	if text := d.protoText(&durationpb.Duration{Seconds: 1, Nanos: 2}); text != "seconds:1 nanos:2" {
		return unsupported("google.golang.org/protobuf", fmt.Sprintf("its text format is not the known one: %q", text))
	}
	return nil
}

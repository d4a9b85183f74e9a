package sim

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The watchdog counts ticks, not wall time, so a stop in a debugger is no stall.
const (
	watchdogTick = 250 * time.Millisecond
	// blockedTicks without a pulse, with no goroutine running, is a deadlock.
	blockedTicks = 4
	// busyTicks without a pulse is an endless loop, or I/O that will not finish.
	busyTicks = 40
)

var bubbleInHeader = regexp.MustCompile(`synctest bubble \d+\b`)

// errands are done by the watchdog, which cannot take them for a stall while it does. Their channels
// are made outside the bubble, so that a goroutine that waits for one keeps the clock from moving.
type errands struct {
	asked chan func()
	done  chan struct{}
}

func newErrands() errands { return errands{make(chan func()), make(chan struct{})} }

// RunOutsideBubble calls a function on the real clock, where it may do I/O. No step is taken and no virtual
// time passes until it returns, however long that is. It must not touch the world's channels or timers.
// Any goroutine of the world may call it.
func (w *World) RunOutsideBubble(errand func()) {
	w.errands.asked <- errand
	<-w.errands.done
}

// currentBubble names the synctest bubble of the calling goroutine, and is empty outside one.
func currentBubble() string {
	var header [128]byte
	return string(bubbleInHeader.Find(header[:runtime.Stack(header[:], false)]))
}

// inBubble runs body on a virtual clock, while a watchdog on the real one checks that pulse
// keeps moving. A stalled bubble cannot be ended, so it is left behind.
func inBubble(pulse *atomic.Int64, outside errands, body func()) (leaked string, stall error) {
	var bubble atomic.Pointer[string]
	var bodyEnded atomic.Bool
	// done carries the panic of synctest.Test, or nil.
	done := make(chan any, 1)
	go func() {
		defer func() { done <- recover() }()
		// A fresh T, because the bubble must also work outside go test.
		synctest.Test(&testing.T{}, func(*testing.T) {
			bubble.Store(new(currentBubble()))
			// body may leave by Goexit, which the T's own goroutine must not.
			finished := make(chan struct{})
			go func() {
				defer close(finished)
				body()
			}()
			<-finished
			bodyEnded.Store(true)
		})
	}()

	ticker := time.NewTicker(watchdogTick)
	defer ticker.Stop()
	for last, quiet := int64(-1), 0; ; {
		select {
		case value := <-done:
			if value == nil {
				return "", nil
			}
			// synctest panics with a deadlock when only blocked goroutines are left.
			if !strings.HasPrefix(fmt.Sprint(value), "deadlock") {
				panic(value)
			}
			stacks := stacksOf(*bubble.Load())
			if !bodyEnded.Load() {
				return "", fmt.Errorf("the world stalled: the scenario waits for something that nothing will do.\n\n%s",
					strings.Join(stacks, "\n\n"))
			}
			return describeLeaks(stacks), nil
		case errand := <-outside.asked:
			errand()
			outside.done <- struct{}{}
			quiet = 0
			continue
		case <-ticker.C:
		}
		quiet++
		if now := pulse.Load(); now != last || bubble.Load() == nil {
			last, quiet = now, 0
		}
		if quiet > 0 && quiet%blockedTicks == 0 {
			if err := diagnose(stacksOf(*bubble.Load()), quiet >= busyTicks); err != nil {
				return "", err
			}
		}
	}
}

// stacksOf gives the stack of each goroutine in a bubble.
func stacksOf(bubble string) []string {
	buffer := make([]byte, 1<<20)
	for {
		if n := runtime.Stack(buffer, true); n < len(buffer) {
			buffer = buffer[:n]
			break
		}
		buffer = make([]byte, 4*len(buffer))
	}
	var stacks []string
	for stack := range strings.SplitSeq(string(buffer), "\n\n") {
		header, _, _ := strings.Cut(stack, "\n")
		if bubbleInHeader.FindString(header) == bubble {
			stacks = append(stacks, strings.TrimSpace(stack))
		}
	}
	return stacks
}

// diagnose names the goroutines that keep the world from being still. It gives nil while
// they may yet finish.
func diagnose(stacks []string, outOfPatience bool) error {
	var locked, busy []string
	for _, stack := range stacks {
		header, _, _ := strings.Cut(stack, "\n")
		switch {
		case strings.Contains(header, "(durable)"):
		case strings.Contains(header, "Mutex"):
			locked = append(locked, stack)
		default:
			busy = append(busy, stack)
		}
	}
	switch {
	case len(locked) > 0 && len(busy) == 0:
		return fmt.Errorf("the world stalled: a goroutine waits for a mutex whose holder waits for a step or for the clock. "+
			"Release the lock before sleeping or making a call.\n\n%s", strings.Join(locked, "\n\n"))
	case outOfPatience:
		return fmt.Errorf("the world stalled: no step for %v, because a goroutine loops or waits for something outside the simulation.\n\n%s",
			busyTicks*watchdogTick, strings.Join(append(busy, locked...), "\n\n"))
	}
	return nil
}

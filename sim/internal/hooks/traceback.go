package hooks

import (
	"regexp"
	"runtime"
	"strings"
)

// Goroutine is one entry of the runtime's traceback.
type Goroutine struct {
	State GoroutineState
	// CreatedBy is the function with the go statement that started the goroutine.
	CreatedBy string
	// Stack is the entry's whole text, for showing to a user.
	Stack string
}

// GoroutineState says what a goroutine in a synctest bubble is doing.
type GoroutineState int

const (
	// Busy is running, or waiting for something outside the bubble, such as I/O.
	Busy GoroutineState = iota
	// DurablyBlocked is synctest's term for waiting on the bubble's clock or on another of its goroutines.
	DurablyBlocked
	// WaitingForMutex is not durable to synctest, so it keeps the bubble's clock from moving.
	WaitingForMutex
)

// Frame is one call on a stack, without the addresses and arguments that differ from run to run.
type Frame struct {
	Function string
	// Location is "FILE:LINE".
	Location string
}

// CurrentBubble names the synctest bubble of the calling goroutine, and is empty outside one.
func CurrentBubble() string {
	var header [128]byte
	return bubbleOf(string(header[:runtime.Stack(header[:], false)]))
}

// GoroutinesIn lists the goroutines of a bubble. It stops the whole program to do so.
func GoroutinesIn(bubble string) []Goroutine { return parseGoroutines(traceback(true), bubble) }

// PanicFrames gives the frames that led to the current panic, innermost first. It must be called while a deferred
// function is handling that panic.
func PanicFrames() []Frame { return parsePanicFrames(traceback(false)) }

func traceback(allGoroutines bool) string {
	size := 8 << 10
	if allGoroutines {
		size = 1 << 20
	}
	for ; ; size *= 4 {
		buffer := make([]byte, size)
		if n := runtime.Stack(buffer, allGoroutines); n < size {
			return string(buffer[:n])
		}
	}
}

var bubbleInHeader = regexp.MustCompile(`synctest bubble \d+\b`)

func headerOf(stack string) string {
	header, _, _ := strings.Cut(stack, "\n")
	return header
}

func bubbleOf(stack string) string { return bubbleInHeader.FindString(headerOf(stack)) }

func parseGoroutines(text, bubble string) []Goroutine {
	var goroutines []Goroutine
	for stack := range strings.SplitSeq(text, "\n\n") {
		if bubbleOf(stack) != bubble {
			continue
		}
		g := Goroutine{Stack: strings.TrimSpace(stack)}
		switch header := headerOf(stack); {
		case strings.Contains(header, "(durable)"):
			g.State = DurablyBlocked
		case strings.Contains(header, "Mutex"):
			g.State = WaitingForMutex
		}
		_, creator, _ := strings.Cut(stack, "\ncreated by ")
		g.CreatedBy, _, _ = strings.Cut(headerOf(creator), " ")
		goroutines = append(goroutines, g)
	}
	return goroutines
}

// parsePanicFrames reads a stack in which each frame is a line with the call, and an indented line with its location.
func parsePanicFrames(stack string) []Frame {
	stack, _, _ = strings.Cut(stack, "\ncreated by ")
	var frames []Frame
	var call string
	for line := range strings.SplitSeq(stack, "\n") {
		location, indented := strings.CutPrefix(line, "\t")
		if !indented {
			call = line
			continue
		}
		frame := Frame{Function: call[:max(strings.LastIndexByte(call, '('), 0)]}
		frame.Location, _, _ = strings.Cut(location, " +0x")
		frames = append(frames, frame)
		// The frames so far are those of the code that handles the panic.
		if frame.Function == "panic" {
			frames = nil
		}
	}
	return frames
}

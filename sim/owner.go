package sim

import (
	"context"
	"runtime/pprof"
	"strings"
	"sync"
	"unsafe"
)

// Upstream code logs, panics and exits through globals that take no context. A goroutine's
// profile labels say which process it belongs to: they are the one thing that a goroutine
// inherits from its parent. They also split a CPU profile by process.

// owners maps a set of labels, by its address, to its *Process.
var owners sync.Map

// The runtime keeps this symbol linkable on purpose; see go.dev/issue/67401.
//
//go:linkname currentLabels runtime/pprof.runtime_getProfLabel
func currentLabels() unsafe.Pointer

func labelsFor(process string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels("process", process))
}

// adopt makes the calling goroutine, and all that it starts, part of the process.
func (p *Process) adopt() {
	pprof.SetGoroutineLabels(p.labels)
	if address := uintptr(currentLabels()); p.label.Swap(address) == 0 {
		owners.Store(address, p)
	}
}

// owner is the process of the calling goroutine, or nil outside a world.
func owner() *Process {
	found, _ := owners.Load(uintptr(currentLabels()))
	p, _ := found.(*Process)
	return p
}

// CurrentProcess is the process of the calling goroutine, or nil outside a world. It is for a global
// of upstream's that must have a value of its own in each process.
func CurrentProcess() *Process { return owner() }

// panicFrames cuts a stack down to the frames below the panic, without the addresses and
// goroutine numbers that differ from run to run.
func panicFrames(stack []byte) string {
	lines := strings.Split(string(stack), "\n")
	var frames []string
	for i := 1; i+1 < len(lines) && !strings.HasPrefix(lines[i], "created by"); i += 2 {
		function := lines[i][:max(strings.LastIndex(lines[i], "("), 0)]
		place, _, _ := strings.Cut(lines[i+1], " +0x")
		frames = append(frames, function+"\n"+place)
		if function == "panic" {
			frames = nil
		}
	}
	return strings.Join(frames, "\n")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

package hooks

import (
	"unsafe"

	"github.com/petermattis/goid"
)

// The runtime keeps this symbol linkable on purpose; see go.dev/issue/67401.
//
//go:linkname profileLabels runtime/pprof.runtime_getProfLabel
func profileLabels() unsafe.Pointer

// LabelsID identifies the calling goroutine's set of profile labels, and is zero if it has none. Labels are the only
// thing that a goroutine inherits from the one that starts it, so the ID marks a whole tree of goroutines. A goroutine
// that sets labels of its own, as pprof.Do does, gets another ID.
func LabelsID() uintptr { return uintptr(profileLabels()) }

// GoroutineID is the calling goroutine's number. It is read from the runtime's own struct, since it is needed for
// every log line and a traceback would be too slow.
func GoroutineID() int64 { return goid.Get() }

// Package onecore tunes Go's runtime for a program that runs one world at a time. A world's goroutines run one after
// another, so more cores only add the cost of waking threads, and its garbage is short-lived, so collecting less often
// is cheap.
package onecore

import (
	"runtime"
	"runtime/debug"
)

// Tune changes settings of the whole program, until restore is called.
func Tune() (restore func()) {
	processors, percent := runtime.GOMAXPROCS(1), debug.SetGCPercent(250)
	return func() {
		runtime.GOMAXPROCS(processors)
		debug.SetGCPercent(percent)
	}
}

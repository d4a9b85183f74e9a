// Package onecore suits Go's runtime to one world at a time, whose goroutines take turns and whose garbage dies young.
package onecore

import (
	"runtime"
	"runtime/debug"
)

// Tune holds for the whole program until restore is called.
func Tune() (restore func()) {
	processors, percent := runtime.GOMAXPROCS(1), debug.SetGCPercent(400)
	return func() {
		runtime.GOMAXPROCS(processors)
		debug.SetGCPercent(percent)
	}
}

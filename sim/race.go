//go:build race

package sim

import "runtime"

// spareRaceDetector keeps a world on one core. All timers of a synctest bubble share one context of the
// race detector, which crashes if two threads fire timers at once. It still sees
// races, since it goes by what is synchronised and not by what overlapped.
func spareRaceDetector() (restore func()) {
	cores := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(cores) }
}

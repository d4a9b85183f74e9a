//go:build race

package hooks

import "runtime"

// useOneCoreUnderRace keeps a run on one core. All timers of a synctest bubble share one context of the race detector,
// which crashes if two threads fire timers at once. The detector still finds races, since it goes by what is
// synchronised and not by what overlapped.
func useOneCoreUnderRace() (restore func()) {
	cores := runtime.GOMAXPROCS(1)
	return func() { runtime.GOMAXPROCS(cores) }
}

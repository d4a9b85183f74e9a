package audit

import (
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// lookups numbers the steps that checks search for, so that a check which asks about each of
// thousands of objects need not read the whole trace each time.
type lookups struct {
	writes, creations, warnings map[trace.Ref][]int
	crashes                     map[string][]int
}

// lookUp reads the trace at the first question, which a healthy run never asks.
func (l *ledger) lookUp() *lookups {
	if l.lookups != nil {
		return l.lookups
	}
	found := &lookups{
		writes: map[trace.Ref][]int{}, creations: map[trace.Ref][]int{}, warnings: map[trace.Ref][]int{}, crashes: map[string][]int{},
	}
	for i := range l.steps {
		step, n := &l.steps[i], i+1
		if step.Kind == trace.Crash {
			found.crashes[step.Process] = append(found.crashes[step.Process], n)
		} else if step.Kind == trace.APIRequest && step.Verb == "create" {
			found.creations[step.Object] = append(found.creations[step.Object], n)
		}
		for _, change := range step.Changes {
			if writes := found.writes[change.Object]; lastOf(writes) != n {
				found.writes[change.Object] = append(writes, n)
			}
		}
		for _, event := range step.Events {
			if event.Type == "Warning" {
				found.warnings[event.Object] = append(found.warnings[event.Object], n)
			}
		}
	}
	l.lookups = found
	return found
}

// since gives those of some sorted steps that come after n and up to the present.
func (l *ledger) since(n int, steps []int) []int {
	from, _ := slices.BinarySearch(steps, n+1)
	to, _ := slices.BinarySearch(steps, l.now.N+1)
	return steps[from:max(from, to)]
}

// crashAfter gives the first death of a process after step n.
func (l *ledger) crashAfter(n int, process string) int {
	if crashes := l.since(n, l.lookUp().crashes[process]); len(crashes) > 0 {
		return crashes[0]
	}
	return 0
}

// lastCrash gives the latest death of a process.
func (l *ledger) lastCrash(process string) int {
	return lastOf(l.since(0, l.lookUp().crashes[process]))
}

// lastWarning gives the step of the latest Warning Event about an object after step n.
func (l *ledger) lastWarning(object trace.Ref, n int) int {
	return lastOf(l.since(n, l.lookUp().warnings[object]))
}

// writesAfter gives the steps after n that changed an object.
func (l *ledger) writesAfter(n int, object trace.Ref) []int {
	return l.since(n, l.lookUp().writes[object])
}

// creationsAfter gives the attempts to create an object after step n.
func (l *ledger) creationsAfter(n int, object trace.Ref) []int {
	return l.since(n, l.lookUp().creations[object])
}

func lastOf(steps []int) int {
	if len(steps) == 0 {
		return 0
	}
	return steps[len(steps)-1]
}

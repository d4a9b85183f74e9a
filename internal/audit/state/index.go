package state

import (
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// stepIndex lists the steps that checks search for, so that a check that asks about each of thousands of objects need
// not read the whole trace each time.
type stepIndex struct {
	writes, creations, warnings map[trace.Ref][]int
	crashes                     map[string][]int
}

// ensureIndex builds the index when it is first needed, which in a healthy run is never.
func (st *State) ensureIndex() *stepIndex {
	if st.index != nil {
		return st.index
	}
	found := &stepIndex{
		writes: map[trace.Ref][]int{}, creations: map[trace.Ref][]int{},
		warnings: map[trace.Ref][]int{}, crashes: map[string][]int{},
	}
	for i := range st.steps {
		step, n := &st.steps[i], i+1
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
	st.index = found
	return found
}

// since returns those of the sorted steps that come after step n and not after the current step.
func (st *State) since(n int, steps []int) []int {
	from, _ := slices.BinarySearch(steps, n+1)
	to, _ := slices.BinarySearch(steps, st.current.N+1)
	return steps[from:max(from, to)]
}

// CrashAfter returns the step of a process's first crash after step n.
func (st *State) CrashAfter(n int, process string) int {
	if crashes := st.since(n, st.ensureIndex().crashes[process]); len(crashes) > 0 {
		return crashes[0]
	}
	return 0
}

// LastCrash returns the step of a process's latest crash.
func (st *State) LastCrash(process string) int {
	return lastOf(st.since(0, st.ensureIndex().crashes[process]))
}

// LastWarning returns the step of the latest Warning Event about an object after step n.
func (st *State) LastWarning(object trace.Ref, n int) int {
	return lastOf(st.since(n, st.ensureIndex().warnings[object]))
}

// WritesAfter returns the steps after n that changed an object.
func (st *State) WritesAfter(n int, object trace.Ref) []int {
	return slices.Clone(st.since(n, st.ensureIndex().writes[object]))
}

// CreationsAfter returns the attempts to create an object after step n.
func (st *State) CreationsAfter(n int, object trace.Ref) []int {
	return slices.Clone(st.since(n, st.ensureIndex().creations[object]))
}

func lastOf(steps []int) int {
	if len(steps) == 0 {
		return 0
	}
	return steps[len(steps)-1]
}

// LastCreation returns the step of the latest attempt to create an object.
func (st *State) LastCreation(object trace.Ref) int {
	return lastOf(st.since(0, st.ensureIndex().creations[object]))
}

// Package audit finds what is wrong in a trace: a driver's mistakes, lost or leaked data, and objects that are stuck.
// It says who is to blame, and recognises the known bugs of upstream Kubernetes.
//
// Package state replays the trace, and each check reads that state at the moments for which it has a hook. To add a
// check, declare an invariant in a new file (check_cache_mutated.go is a short example), list it in checks.go, and
// add its row to docs/checks.md.
package audit

import (
	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/sim/trace"
)

// invariant is a Check with the hooks that judge it. Every hook is optional. The first six are called during the
// replay, at the moments that state.Hooks describes. A hook calls auditor.countCase for each case that it judges, and
// auditor.report for each violation.
type invariant struct {
	Check
	request    func(*auditor, *state.Call)
	served     func(*auditor, *state.Call)
	transition func(*auditor, state.Transition)
	resize     func(*auditor, *state.Disk, trace.Effect)
	write      func(*auditor, *trace.Change)
	step       func(*auditor, *trace.Step)
	// rest judges the final state of a run that has come to rest.
	rest func(*auditor)

	// undecided returns why the trace cannot decide the check for a driver, or "" if it can.
	undecided func(*state.Driver) string
	// unreached is undecided for a reason that lies in this run and not in the driver, so that another run may decide.
	unreached func(*state.Driver) string
	// count returns the number of cases, for a check whose hooks do not count them.
	count func(*auditor) int
	// noCase is the reason why the check is "not checked" if it had no case.
	noCase string
	// incomplete returns what the check has not seen, if its cases are not enough for a verdict.
	incomplete func(*auditor) string
}

// auditor runs the checks over one trace, and collects their results.
type auditor struct {
	*state.State
	// running is the check whose hook is being called.
	running  *invariant
	findings []trace.Finding
	reported map[findingKey]bool
	cases    map[*invariant]int
	mistakes map[*state.CSIName][]driverMistake
	// memory holds the value that memoryOf keeps for each check.
	memory map[*invariant]any
}

func runChecksOn(steps trace.Trace, atRest bool) *auditor {
	au := &auditor{
		reported: map[findingKey]bool{}, cases: map[*invariant]int{},
		mistakes: map[*state.CSIName][]driverMistake{}, memory: map[*invariant]any{},
	}
	state.Replay(steps, state.Hooks{
		Start: func(replayed *state.State) { au.State = replayed },
		Request: func(c *state.Call) {
			dispatch(au, c, func(check *invariant) hook[*state.Call] { return check.request })
		},
		Served: func(c *state.Call) {
			// The answers of csisim's own node plugin say nothing about the user's driver.
			if !au.IsFakeNodePlugin(c.Request().Peer) {
				dispatch(au, c, func(check *invariant) hook[*state.Call] { return check.served })
			}
		},
		Replied: au.recordInjectedError,
		Transition: func(t state.Transition) {
			dispatch(au, t, func(check *invariant) hook[state.Transition] { return check.transition })
		},
		Resize: func(disk *state.Disk, effect trace.Effect) {
			for _, au.running = range invariants {
				if au.running.resize != nil {
					au.running.resize(au, disk, effect)
				}
			}
		},
		Write: func(change *trace.Change) {
			dispatch(au, change, func(check *invariant) hook[*trace.Change] { return check.write })
		},
		AfterStep: func(step *trace.Step) {
			dispatch(au, step, func(check *invariant) hook[*trace.Step] { return check.step })
		},
	})
	for _, au.running = range invariants {
		if atRest && au.running.rest != nil {
			au.running.rest(au)
		}
	}
	return au
}

type hook[T any] = func(*auditor, T)

// dispatch calls one hook of every check that has it.
func dispatch[T any](au *auditor, value T, hookOf func(*invariant) hook[T]) {
	for _, au.running = range invariants {
		if run := hookOf(au.running); run != nil {
			run(au, value)
		}
	}
}

// countCase counts one case of the running check. A check that has judged no case cannot pass.
func (au *auditor) countCase() { au.countCases(1) }

func (au *auditor) countCases(n int) { au.cases[au.running] += n }

// memoryOf returns a value that the running check can keep from one hook to the next, for the length of one trace.
// It starts as the zero value. Each check has one, so it must always ask for the same type.
func memoryOf[T any](au *auditor) *T {
	if au.memory[au.running] == nil {
		au.memory[au.running] = new(T)
	}
	return au.memory[au.running].(*T)
}

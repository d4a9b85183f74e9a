package audit

import (
	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

// blameOf returns who answers for what a process does. A user's controller answers for itself, by its whole name.
func blameOf(process string) names.Role {
	if role := names.RoleOf(process); role.IsReserved() {
		return names.Role(role.Blame())
	}
	return names.Role(process)
}

// driverMistake is an answer that left Kubernetes with a wrong idea of the backend. What goes wrong with the same
// volume afterwards is blamed on the driver, and not on the controller that believed it.
type driverMistake struct {
	operations   state.Operation
	check, cause string
	step         int
	// injected marks an answer that came from an injected fault, and so is nobody's mistake.
	injected bool
	// resolved reports whether Kubernetes has the right idea again. It is nil if that cannot happen.
	resolved func() bool
}

// mistakeIn returns a mistake in one of the operations that still misleads Kubernetes, or nil. It prefers the
// driver's own mistakes to injected errors.
func (au *auditor) mistakeIn(name *state.CSIName, in state.Operation) (found *driverMistake) {
	mistakes := au.mistakes[name]
	for i := range mistakes {
		m := &mistakes[i]
		if m.operations&in == 0 || m.resolved != nil && m.resolved() {
			continue
		}
		if found == nil || found.injected && !m.injected {
			found = m
		}
	}
	return found
}

// recordInjectedError remembers an injected final error, which the caller takes to mean that nothing was created.
func (au *auditor) recordInjectedError(c *state.Call) {
	reply := c.Reply()
	if injected := reply.Fault || c.Request().Fault; injected && reply.Failure != nil && c.CallerForgetsOn(reply.Failure.Code) {
		au.mistakes[c.CSIName()] = append(au.mistakes[c.CSIName()], driverMistake{
			operations: c.Operation(), step: reply.N, injected: true, resolved: func() bool { return callerStillTracks(c) },
		})
	}
}

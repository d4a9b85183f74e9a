package audit

import (
	"slices"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/internal/version"
	"github.com/csisim/csisim/sim/trace"
)

// Kubernetes and the sidecars often write by name, with no precondition, and trust their first list. A late write or a
// stale list can therefore make them break almost any rule. That is worth a warning, but no user can mend it.

// isUpstream reports whether a role is one of Kubernetes or its sidecars. A sidecar that the build replaces is the user's.
func isUpstream(role names.Role, build []version.Part) bool {
	others := []names.Role{names.Driver, names.User, names.BlameBackend, names.BlameScenario}
	return role.IsReserved() && !slices.Contains(others, role) && knownBug{blame: role}.whyNotIn(build) == ""
}

// controllerInterfered reports whether a step is a write by a user's controller to a kind that upstream manages. Upstream
// may then only have done what that controller asked for.
func (au *auditor) controllerInterfered(n int) bool {
	s := au.Step(n)
	return len(s.Changes) > 0 && !blameOf(s.Process).IsReserved() &&
		slices.Contains([]string{names.VA, names.PV, names.VSC}, s.Object.Kind)
}

// excuseByOrder makes a warning of a finding against upstream, if upstream had a late write or a stale list that
// concerned one of the finding's objects.
func (au *auditor) excuseByOrder(found *violation, finding *trace.Finding) {
	build := version.All()
	if finding.Warning || !isUpstream(found.blame, build) || slices.ContainsFunc(found.steps, au.controllerInterfered) {
		return
	}
	concerned := au.objectsOf(found)
	changesOne := func(s *trace.Step, kind string) bool {
		return slices.ContainsFunc(s.Changes, func(c trace.Change) bool { return c.Object.Kind == kind && concerned[c.Object] })
	}
	for n := au.Current().N; n > 0; n-- {
		switch s := au.Step(n); {
		case s.Kind != trace.APIRequest || s.Detail == "" || s.Failure != nil || !isUpstream(blameOf(s.Process), build):
			continue
		case tracedata.IsLateWrite(s) && changesOne(s, s.Object.Kind):
			finding.Cause += ", after a late write"
			finding.Message += " A write of " + s.Object.String() + " by " + s.Process + " had landed late."
		case tracedata.IsStaleList(s) &&
			au.FirstAfter(s.Cause, func(missed *trace.Step) bool { return missed.N < n && changesOne(missed, s.Object.Kind) }) > 0:
			finding.Cause += ", after a stale list"
			finding.Message += " Before that, " + s.Process + " had started on a stale list."
		default:
			continue
		}
		finding.Warning, finding.Steps = true, append(finding.Steps, n)
		return
	}
}

// objectsOf returns the API objects of a violation: those that its steps changed, and those that stand for its volume.
func (au *auditor) objectsOf(found *violation) map[trace.Ref]bool {
	objects := map[trace.Ref]bool{found.ref: true}
	for _, n := range found.steps {
		for _, change := range au.Step(n).Changes {
			objects[change.Object] = true
		}
	}
	if found.csiName == nil {
		return objects
	}
	for disk := range found.csiName.Disks().All() {
		if v := disk.PV(); v != nil {
			objects[v.Ref()] = true
		}
		for res := range disk.Resources().All() {
			if res.Operation() == state.Attach && res.Attachment() != nil {
				objects[res.Attachment().Ref()] = true
			}
		}
	}
	return objects
}

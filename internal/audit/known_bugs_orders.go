package audit

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// These bugs need a late write or a stale list.

// The VolumeAttachment of the mounted volume was deleted by a late request of the attach-detach controller.
func matchesLateDelete(au *auditor, found *violation) bool {
	a := found.call.Resource().Attachment()
	return found.call.Undoes(state.Attach) && a != nil && au.isLateWriteBy(names.AttachDetach, a.DeletedAt())
}

// The VolumeAttachment that nothing deletes was created by a late request of the attach-detach controller.
func matchesLateCreate(au *auditor, found *violation) bool {
	a := found.attachment
	return a != nil && a.DeletedAt() == 0 && au.isLateWriteBy(names.AttachDetach, a.CreatedAt())
}

// The VolumeAttachment that went too early had lost the attacher's finalizer to a late patch.
func matchesLatePatch(au *auditor, found *violation) bool {
	a := found.resource.Attachment()
	if a == nil {
		return false
	}
	// A check sees a write before the state has it.
	removing := slices.ContainsFunc(au.Current().Changes, func(c trace.Change) bool { return c.Object == a.Ref() && c.After == nil })
	if removing && hasFinalizerOf(a.Finalizers, names.Attacher) {
		return au.isLateWriteBy(names.Attacher, au.Current().N)
	}
	lost := au.lastWrite(a.Lifetime(), func(before, _ runtime.Object) bool {
		return hasFinalizerOf(state.FinalizersOf(before), names.Attacher)
	})
	return (removing || a.RemovedAt() > 0) && au.isLateWriteBy(names.Attacher, lost)
}

// The attacher detached for an earlier VolumeAttachment of the same name, which it had from a stale list.
func matchesDetachOnStaleList(au *auditor, found *violation) bool {
	c, a := found.call, found.call.Resource().Attachment()
	return c.Undoes(state.Attach) && a != nil && a.DeletedAt() == 0 && au.startedWithout(c.Request().Process, a.CreatedAt())
}

// The attach-detach controller looked for attachments to adopt in a stale list, which lacked this one.
func matchesAdoptionOnStaleList(au *auditor, found *violation) bool {
	a := found.attachment
	return a != nil && a.DeletedAt() == 0 && au.startedWithout(string(names.AttachDetach), a.CreatedAt())
}

func (au *auditor) isLateWriteBy(role names.Role, n int) bool {
	return tracedata.IsLateWrite(au.Step(n)) && names.RoleOf(au.Step(n).Process) == role
}

// startedWithout reports whether a process, since its last crash, got a stale list that lacked an earlier write.
func (au *auditor) startedWithout(process string, write int) bool {
	return au.FirstAfter(max(write, au.LastCrash(process)), func(s *trace.Step) bool {
		return tracedata.IsStaleList(s) && s.Process == process && s.Failure == nil &&
			s.Object.Kind == au.Step(write).Object.Kind && s.Cause < write
	}) > 0
}

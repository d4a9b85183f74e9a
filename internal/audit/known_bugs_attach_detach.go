package audit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

// The attach-detach controller deleted the VolumeAttachment although the Node listed the volume as in use, after it had
// waited so long for an earlier pod's unmount that it no longer read the Node.
func matchesOverdueDetach(au *auditor, found *violation) bool {
	res := found.call.Resource()
	a := res.Attachment()
	if !found.call.Undoes(state.Attach) || a == nil || au.Step(a.DeletedAt()).Process != string(names.AttachDetach) {
		return false
	}
	latest := au.Step(a.DeletedAt()).Time - forceDetachAfter
	overdue := au.Node(res.Node()).Pods().Any(func(p *state.Pod) bool {
		return p.EndedAt() > 0 && au.Step(p.EndedAt()).Time <= latest && au.MayUse(p, res.Disk())
	})
	return overdue && slices.ContainsFunc(au.volumesInUseAt(a.DeletedAt(), res.Node()), func(name corev1.UniqueVolumeName) bool {
		return strings.HasSuffix(string(name), "^"+res.Disk().ID())
	})
}

// volumesInUseAt returns what a Node listed at step n.
func (au *auditor) volumesInUseAt(n int, name string) []corev1.UniqueVolumeName {
	for ; n > 0; n-- {
		for _, change := range au.Step(n).Changes {
			if node, ok := change.After.(*corev1.Node); ok && node.Name == name {
				return node.Status.VolumesInUse
			}
		}
	}
	return nil
}

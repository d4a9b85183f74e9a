package audit

import (
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// The attacher patched a PersistentVolume with the list of an older version, give or take its own entry.
func showsStalePatch(l *ledger, i *incident) bool {
	others := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(f string) bool { return finalizerOwner(f) == blameAttacher })
	}
	return l.now.Verb == "patch" && l.now.Object.Kind == "pv" && slices.ContainsFunc(l.finalizerHistory(l.now.Object), func(v finalizerVersion) bool {
		return slices.Equal(others(v.finalizers), others(i.finalizers))
	})
}

// The attacher took up the VolumeAttachment again before its cache had the status that it had written.
func showsDoublePublish(l *ledger, i *incident) bool {
	c := i.call
	if c.direction != (direction{attachLayer, false}) || c.slot.attachment == nil {
		return false
	}
	return l.lagsOwnWrite(l.firstAfter(c.slot.lastOK.heard, func(s *trace.Step) bool {
		return s.Kind == trace.APIRequest && s.Process == c.request.Process && s.Verb == "patch-status" && s.Object == c.slot.attachment.ref
	}))
}

package audit

import (
	"slices"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// The attacher patched a PersistentVolume with the finalizers of an older version, apart from its own.
func matchesStalePatch(au *auditor, found *violation) bool {
	others := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(f string) bool { return finalizerOwner(f) == names.Attacher })
	}
	return au.Current().Verb == "patch" && au.Current().Object.Kind == names.PV &&
		slices.ContainsFunc(au.finalizerHistory(au.Current().Object), func(v finalizerVersion) bool {
			return slices.Equal(others(v.finalizers), others(found.finalizers))
		})
}

// The attacher synced the VolumeAttachment again before its cache had the status that it had written.
func matchesDoublePublish(au *auditor, found *violation) bool {
	c := found.call
	if !c.Performs(state.Attach) || c.Resource().Attachment() == nil {
		return false
	}
	return au.cacheLagsOwnWrite(au.FirstAfter(c.Resource().LastSuccess().RepliedAt(), func(s *trace.Step) bool {
		return s.Kind == trace.APIRequest && s.Process == c.Request().Process &&
			s.Verb == "patch-status" && s.Object == c.Resource().Attachment().Ref()
	}))
}

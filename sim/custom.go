package sim

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/csisim/csisim/sim/apiserver"
)

// CustomKinds lists what CustomResourceDefinitions have added to discovery, each kind in its best version.
func (p *Process) CustomKinds() (kinds []schema.GroupVersionKind) {
	for _, resource := range p.world.server.Resources() {
		kind := resource.GroupVersion().WithKind(resource.Kind)
		if resource.Custom && !slices.ContainsFunc(kinds, func(other schema.GroupVersionKind) bool { return other.GroupKind() == kind.GroupKind() }) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// OnDiscoveryChange calls notice, which must not block, whenever a CustomResourceDefinition is
// written. It stands in for polling discovery.
func (p *Process) OnDiscoveryChange(notice func()) { p.onDiscoveryChange.Store(&notice) }

func (w *World) announceDefinitions(changes []apiserver.Change) {
	if !slices.ContainsFunc(changes, func(change apiserver.Change) bool { return change.Resource.Short == "crd" }) {
		return
	}
	for _, p := range w.lives {
		if notice := p.onDiscoveryChange.Load(); notice != nil && !p.dead.Load() {
			(*notice)()
		}
	}
}

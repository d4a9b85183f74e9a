package reconstruct

import (
	"strings"

	"github.com/csisim/csisim/internal/names"
)

// volumeAliases is a union-find structure over the identifiers of volumes: PV names, PVC names, VolumeAttachment
// names and volume ids. Identifiers that appear in one message belong to one volume.
type volumeAliases struct {
	parent map[string]string
	// detached is the VolumeAttachment that the attacher last detached, if its volume is not known.
	detached string
	// linkedVAs holds the VolumeAttachments whose PV is known, and linkedPVs the PVs for which a VolumeAttachment is.
	linkedVAs, linkedPVs map[string]bool
}

func newVolumeAliases() *volumeAliases {
	return &volumeAliases{parent: map[string]string{}, linkedVAs: map[string]bool{}, linkedPVs: map[string]bool{}}
}

// aliasesOf returns a message's identifiers, each after its kind. One PVC name may have had several volumes over
// time, so without withClaim it is used only if there is no other identifier.
func aliasesOf(m *message, withClaim bool) (all []string) {
	for _, alias := range [][2]string{{"pv ", m.Volume}, {"va ", m.Attachment}, {"id ", m.Handle}, {"pvc ", m.Claim}} {
		if alias[1] != "" && (withClaim || alias[0] != "pvc " || len(all) == 0) {
			all = append(all, alias[0]+alias[1])
		}
	}
	return all
}

func (v *volumeAliases) root(alias string) string {
	if _, known := v.parent[alias]; !known {
		alias = strings.Clone(alias)
		v.parent[alias] = alias
	}
	for v.parent[alias] != alias {
		v.parent[alias] = v.parent[v.parent[alias]]
		alias = v.parent[alias]
	}
	return alias
}

func (v *volumeAliases) join(a, b string) { v.parent[v.root(b)] = v.root(a) }

// add joins the identifiers of a message.
func (v *volumeAliases) add(m *message, withClaim bool) {
	all := aliasesOf(m, withClaim)
	for _, alias := range all {
		v.join(all[0], alias)
	}
	switch {
	case m.Attachment != "" && m.Volume != "":
		v.linkedVAs["va "+m.Attachment], v.linkedPVs["pv "+m.Volume] = true, true
	case m.is(detaching) && !v.linkedVAs["va "+m.Attachment]:
		v.detached = "va " + m.Attachment
	// When a VolumeAttachment is deleted the attacher syncs its PV, so the next PV that it mentions is probably that
	// one.
	case m.Sidecar == attacher && m.Kind == names.PV && v.detached != "" && !v.linkedPVs["pv "+m.Volume]:
		v.join("pv "+m.Volume, v.detached)
		v.linkedVAs[v.detached], v.linkedPVs["pv "+m.Volume], v.detached = true, true, ""
	}
}

func (v *volumeAliases) rootOf(m *message, withClaim bool) string {
	return v.root(aliasesOf(m, withClaim)[0])
}

// rootsNamed returns the volumes that a name from the user can mean. The name may have a kind or a namespace before
// it.
func (v *volumeAliases) rootsNamed(object string) map[string]bool {
	for _, kind := range []string{"pvc/", "pv/", "va/", "volume/"} {
		object = strings.TrimPrefix(object, kind)
	}
	roots := map[string]bool{}
	for alias := range v.parent {
		_, name, _ := strings.Cut(alias, " ")
		if name == volumeKey(object) || name == object ||
			strings.HasPrefix(alias, "pvc ") && strings.HasSuffix(name, "/"+object) {
			roots[v.root(alias)] = true
		}
	}
	return roots
}

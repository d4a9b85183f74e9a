package reconstruct

import "strings"

// kinship joins the names that belong to one volume.
type kinship struct {
	parent map[string]string
	// detached is the attachment that the attacher last let go, if its volume is not known.
	detached string
	// homed holds the attachments, and served the volumes, that a line has tied to one of the other kind.
	homed, served map[string]bool
}

func newKinship() *kinship {
	return &kinship{parent: map[string]string{}, homed: map[string]bool{}, served: map[string]bool{}}
}

// tokens gives a message's names. A claim's name may have had several volumes.
func tokens(m *message, withClaim bool) (all []string) {
	for _, token := range [][2]string{{"pv ", m.Volume}, {"va ", m.Attachment}, {"id ", m.Handle}, {"pvc ", m.Claim}} {
		if token[1] != "" && (withClaim || token[0] != "pvc " || len(all) == 0) {
			all = append(all, token[0]+token[1])
		}
	}
	return all
}

func (k *kinship) root(token string) string {
	if _, known := k.parent[token]; !known {
		token = strings.Clone(token)
		k.parent[token] = token
	}
	for k.parent[token] != token {
		k.parent[token] = k.parent[k.parent[token]]
		token = k.parent[token]
	}
	return token
}

func (k *kinship) join(a, b string) { k.parent[k.root(b)] = k.root(a) }

func (k *kinship) note(m *message, withClaim bool) {
	all := tokens(m, withClaim)
	for _, token := range all {
		k.join(all[0], token)
	}
	switch {
	case m.Attachment != "" && m.Volume != "":
		k.homed["va "+m.Attachment], k.served["pv "+m.Volume] = true, true
	case m.is(detaching) && !k.homed["va "+m.Attachment]:
		k.detached = "va " + m.Attachment
	// The end of a VolumeAttachment makes the attacher look at its volume.
	case m.Sidecar == attacher && m.Kind == "pv" && k.detached != "" && !k.served["pv "+m.Volume]:
		k.join("pv "+m.Volume, k.detached)
		k.homed[k.detached], k.served["pv "+m.Volume], k.detached = true, true, ""
	}
}

func (k *kinship) of(m *message, withClaim bool) string { return k.root(tokens(m, withClaim)[0]) }

// named gives the roots that a user's word can mean, with or without a kind or a namespace before it.
func (k *kinship) named(object string) map[string]bool {
	for _, kind := range []string{"pvc/", "pv/", "va/", "volume/"} {
		object = strings.TrimPrefix(object, kind)
	}
	roots := map[string]bool{}
	for token := range k.parent {
		_, name, _ := strings.Cut(token, " ")
		if name == volumeKey(object) || name == object || strings.HasPrefix(token, "pvc ") && strings.HasSuffix(name, "/"+object) {
			roots[k.root(token)] = true
		}
	}
	return roots
}

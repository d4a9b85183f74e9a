package kinds

import "strings"

// PatchParts is an optimisation that the real server does not have. Most of a patch's cost is converting the object to
// JSON and back. So if a merge patch does not mention the spec or the status, apply is called without that part, and
// the part is put back afterwards.
func (k *Kind) PatchParts(old Object, patch map[string]any, apply func(Object) (Object, error)) (Object, error) {
	untouched := map[string][]int{"spec": k.spec, "status": k.status}
	for name := range patch {
		delete(untouched, name)
		// A directive such as $patch can affect every part.
		if strings.HasPrefix(name, "$") {
			return apply(old)
		}
	}
	if k.Untyped != nil {
		return apply(old)
	}
	rest := k.WithTypeMeta(old)
	for _, index := range untouched {
		if index != nil {
			part(rest, index).SetZero()
		}
	}
	patched, err := apply(rest)
	if err != nil {
		// The error may quote the whole object, so it must come from a patch of the whole object.
		return apply(old)
	}
	own := Copy(old)
	for _, index := range untouched {
		keep(index, patched, own)
	}
	return patched, nil
}

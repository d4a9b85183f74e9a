package kinds

import "strings"

// PatchParts calls apply without the spec or the status that a merge patch leaves alone, and puts
// them back. Most of a patch's cost is taking the object to JSON and back.
func (k *Kind) PatchParts(old Object, patch map[string]any, apply func(Object) (Object, error)) (Object, error) {
	untouched := map[string][]int{"spec": k.spec, "status": k.status}
	for name := range patch {
		// A directive bears on every part.
		delete(untouched, name)
		if strings.HasPrefix(name, "$") {
			return apply(old)
		}
	}
	if k.Untyped != nil || k.Extension {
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
		// The message may quote the whole object.
		return apply(old)
	}
	own := Copy(old)
	for _, index := range untouched {
		keep(index, patched, own)
	}
	return patched, nil
}

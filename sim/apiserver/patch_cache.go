package apiserver

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/memo"
	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// patched is shared by all servers, because the runs of a search apply mostly the same patches to the same objects. It
// holds an object as a patch leaves it, before defaults, admission and validation. It holds nil if the patch has an
// error or a warning.
var patched = memo.New[kinds.Object](2 << 20)

// anyVersion stands for the stored object's resourceVersion, which differs from run to run.
const anyVersion = "\x00stored"

type patchFunc func(old kinds.Object) (kinds.Object, error)

// applyPatch returns a patched copy of a stored object.
func (c *call) applyPatch(apply patchFunc, before *entry) (kinds.Object, error) {
	// A JSON patch can read the resourceVersion, and an untyped object depends on a schema too.
	if c.PatchType != types.JSONPatchType && c.kind.Untyped == nil {
		if object := c.recallPatch(apply, before); object != nil {
			return object, nil
		}
	}
	return recoverPatch(apply, c.kind.WithTypeMeta(c.current(before)))
}

func (c *call) recallPatch(apply patchFunc, before *entry) kinds.Object {
	options := c.kind.GroupVersion().String() + "/" + c.kind.Resource + " " + string(c.PatchType) + " " + c.FieldValidation
	known := patched.Get(func() kinds.Object {
		old, warnings := c.kind.WithTypeMeta(c.current(before)), len(c.response.Warnings)
		old.SetResourceVersion(anyVersion)
		object, err := recoverPatch(apply, old)
		if err != nil || len(c.response.Warnings) > warnings {
			return nil
		}
		return object
	}, []byte(options), c.Patch, before.encoded)
	if known == nil {
		return nil
	}
	object := kinds.Copy(known)
	if object.GetResourceVersion() == anyVersion {
		object.SetResourceVersion(before.object.GetResourceVersion())
	}
	return object
}

package kubelet

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/csisim/csisim/internal/memo"
)

// Upstream:
//   - pkg/util/pod/pod.go: preparePatchBytesForPodStatus
//
// Differs on purpose: objects are compared by their encodings, and patches are remembered from run to run.

// message is an API type.
type message[T any] interface {
	*T
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

type patchResult struct {
	patch []byte
	err   error
}

var patches = memo.New[patchResult](1 << 20)

// twoWayPatch gives the strategic merge patch from one object to another. The caller must not change it.
func twoWayPatch[T any, P message[T]](old, changed P) ([]byte, error) {
	before, beforeErr := old.Marshal()
	after, afterErr := changed.Marshal()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	result := patches.Get(func() patchResult {
		beforeJSON, beforeErr := toJSON[T, P](before)
		afterJSON, afterErr := toJSON[T, P](after)
		patch, err := strategicpatch.CreateTwoWayMergePatch(beforeJSON, afterJSON, old)
		return patchResult{patch, errors.Join(beforeErr, afterErr, err)}
	}, []byte(reflect.TypeFor[T]().Name()), before, after)
	return result.patch, result.err
}

// toJSON starts from the encoding, so that a patch depends on nothing else.
func toJSON[T any, P message[T]](encoded []byte) ([]byte, error) {
	object := P(new(T))
	if err := object.Unmarshal(encoded); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}

// sameEncoding compares encodings, which is many times faster than comparing by reflection.
func sameEncoding[T any, P message[T]](a, b P) bool {
	first, firstErr := a.Marshal()
	second, secondErr := b.Marshal()
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

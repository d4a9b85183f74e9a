package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// Patching follows k8s.io/apiserver/pkg/endpoints/handlers/patch.go.

const maxPatchOperations = 10000

// limitPatchCopies keeps a few copy operations from doubling an object until memory runs out. The library has only a
// global setting, so it is set when the first server is made, and not when this package is imported.
var limitPatchCopies = sync.OnceFunc(func() { jsonpatch.AccumulatedCopySizeLimit = maxBodyBytes })

func (c *call) patch() (kinds.Object, error) {
	if err := c.checkPatchOptions(); err != nil {
		return nil, err
	}
	apply := map[types.PatchType]patchFunc{
		types.JSONPatchType: c.jsonPatch, types.MergePatchType: c.mergePatch, types.StrategicMergePatchType: c.strategicPatch,
	}[c.PatchType]
	before := c.table.find(key(c.Namespace, c.Name))
	if apply == nil {
		return c.apply(before)
	}
	if before == nil {
		return nil, apierrors.NewNotFound(c.kind.GroupResource(), c.Name)
	}
	object, err := c.applyPatch(apply, before)
	if err != nil {
		return nil, err
	}
	if err := c.accept(object); err != nil {
		return nil, err
	}
	if object, err = c.trackUpdate(before, object); err != nil {
		return nil, err
	}
	return c.overwrite(before, object)
}

func (c *call) checkPatchOptions() error {
	common := slices.Contains([]types.PatchType{types.JSONPatchType, types.MergePatchType, types.ApplyYAMLPatchType}, c.PatchType)
	switch {
	case !common && c.kind.CustomResource():
		return failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
			"the body of the request was in an unknown format - "+
				"accepted media types include: application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml")
	case !common && c.PatchType != types.StrategicMergePatchType:
		return genericFailure(http.StatusUnsupportedMediaType, "415: Unsupported Media Type")
	}
	options := metav1.PatchOptions{FieldManager: c.FieldManager, FieldValidation: c.FieldValidation}
	if c.Force {
		options.Force = &c.Force
	}
	return invalidOptions("PatchOptions", metavalidation.ValidatePatchOptions(&options, c.PatchType))
}

// recoverPatch turns a panic of the patch library into status 500, as the real server does. Some malformed patches
// cause one.
func recoverPatch(apply patchFunc, old kinds.Object) (patched kinds.Object, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = apierrors.NewInternalError(fmt.Errorf("the patch is malformed: %v", value))
		}
	}()
	return apply(old)
}

func (c *call) jsonPatch(old kinds.Object) (kinds.Object, error) {
	type operation struct {
		Op    string          `json:"op"`
		Path  string          `json:"path"`
		From  string          `json:"from"`
		Value json.RawMessage `json:"value"`
	}
	var operations []operation
	unknown, err := strictjson.UnmarshalStrict(c.Patch, &operations)
	if err != nil {
		// The message names a Go type, which must be the real server's.
		return nil, badRequest("error decoding patch: %s",
			strings.ReplaceAll(err.Error(), "apiserver.operation", "handlers.jsonPatchOp"))
	}
	for i, problem := range unknown {
		unknown[i] = fmt.Errorf("json patch %w", problem)
	}
	if len(operations) > maxPatchOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("The allowed maximum operations in a JSON patch is %d, got %d", maxPatchOperations, len(operations)))
	}
	patch, err := jsonpatch.DecodePatch(c.Patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	document, err := marshal(old)
	if err != nil {
		return nil, err
	}
	if document, err = patch.Apply(document); err != nil {
		return nil, genericFailure(http.StatusUnprocessableEntity, err.Error())
	}
	return c.decodePatched(document, unknown)
}

func (c *call) mergePatch(old kinds.Object) (kinds.Object, error) {
	patch := map[string]any{}
	repeated, err := strictjson.UnmarshalStrict(c.Patch, &patch)
	if err != nil {
		return nil, badRequest("error decoding patch: %v", err)
	}
	return c.kind.PatchParts(old, patch, func(old kinds.Object) (kinds.Object, error) { return c.merge(old, repeated) })
}

func (c *call) merge(old kinds.Object, repeated []error) (kinds.Object, error) {
	document, err := marshal(old)
	if err != nil {
		return nil, err
	}
	if document, err = jsonpatch.MergePatch(document, c.Patch); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return c.decodePatched(document, repeated)
}

func (c *call) decodePatched(document []byte, strict []error) (kinds.Object, error) {
	if err := c.checkQuantities(document); err != nil {
		return nil, err
	}
	if c.kind.Untyped != nil {
		object, err := c.kind.Unmarshal(document)
		if err == nil {
			err = c.prune(object, strict)
		}
		if err != nil {
			return nil, invalidPatch(string(document), err)
		}
		return object, nil
	}
	object := c.kind.New()
	unknown, err := strictjson.UnmarshalStrict(document, object)
	if err == nil {
		err = c.checkKind(object.GetObjectKind().GroupVersionKind())
	}
	if err == nil {
		err = c.checkFields(append(strict, unknown...))
	}
	if err != nil {
		return nil, invalidPatch(string(document), err)
	}
	return object, nil
}

func (c *call) checkKind(found schema.GroupVersionKind) error {
	switch wanted := c.kind.GroupVersionKind(); {
	case found == wanted || found.Kind == "" || found.Version == "":
		return nil
	case builtin.Scheme.Recognizes(found):
		return errUnknownConversion(found, wanted)
	default:
		return runtime.NewNotRegisteredErrForKind("pkg/api/legacyscheme/scheme.go:30", found)
	}
}

func (c *call) strategicPatch(old kinds.Object) (kinds.Object, error) {
	patch := map[string]any{}
	strict, err := strictjson.UnmarshalStrict(c.Patch, &patch)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return c.kind.PatchParts(old, patch, func(old kinds.Object) (kinds.Object, error) {
		// Merging modifies the patch, and this function may be called twice.
		return c.mergeStrategically(old, runtime.DeepCopyJSON(patch), strict)
	})
}

func (c *call) mergeStrategically(old kinds.Object, patch map[string]any, strict []error) (kinds.Object, error) {
	document, err := runtime.DefaultUnstructuredConverter.ToUnstructured(old)
	if err != nil {
		return nil, err
	}
	shape := old
	if c.kind.GroupVersionResource == kinds.Definitions {
		shape = &kinds.Definition{}
	}
	document, err = strategicpatch.StrategicMergeMapPatch(document, patch, shape)
	switch {
	case errors.Is(err, mergepatch.ErrNoListOfLists), errors.Is(err, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return nil, genericFailure(http.StatusUnprocessableEntity, err.Error())
	case isAny(err, mergepatch.ErrBadJSONDoc, mergepatch.ErrBadPatchFormatForPrimitiveList, mergepatch.ErrBadPatchFormatForRetainKeys,
		mergepatch.ErrBadPatchFormatForSetElementOrderList, mergepatch.ErrUnsupportedStrategicMergePatchFormat):
		return nil, apierrors.NewBadRequest(err.Error())
	case err != nil:
		return nil, err
	}
	if c.kind.Untyped != nil {
		patched, err := json.Marshal(document)
		if err != nil {
			return nil, err
		}
		return c.decodePatched(patched, strict)
	}
	if err := c.checkQuantitiesOf(document); err != nil {
		return nil, err
	}
	object := c.kind.New()
	err = runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(document, object, true)
	if unknown, ok := runtime.AsStrictDecodingError(err); ok {
		strict, err = append(strict, unknown.Errors()...), nil
	}
	if err == nil {
		err = c.checkFields(strict)
	}
	if err != nil {
		return nil, invalidPatch(fmt.Sprintf("%+v", patch), err)
	}
	return object, nil
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func (c *call) checkFields(problems []error) error {
	warnings, err := applyFieldValidation(c.FieldValidation, problems)
	c.warn(warnings...)
	return err
}

// applyFieldValidation reports unknown and repeated fields as fieldValidation asks: as an error, as warnings, or not at
// all.
func applyFieldValidation(validation string, problems []error) (warnings []string, err error) {
	if len(problems) == 0 || validation == metav1.FieldValidationIgnore {
		return nil, nil
	}
	if validation == metav1.FieldValidationStrict {
		return nil, runtime.NewStrictDecodingError(problems)
	}
	for _, problem := range problems {
		warnings = append(warnings, problem.Error())
	}
	return warnings, nil
}

func invalidPatch(shown string, err error) error {
	return apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), shown, err.Error())})
}

package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// asStatusError gives any other error the real server's treatment: a 500 without a reason.
func asStatusError(err error) *apierrors.StatusError {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status
	}
	return failure(http.StatusInternalServerError, metav1.StatusReasonUnknown, err.Error())
}

func failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// genericFailure has only the stock text for its code, whatever the cause was.
func genericFailure(code int, message string) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", message, 0, false)
}

func errNoSuchPath() error { return genericFailure(http.StatusNotFound, "") }

func errMethodNotAllowed() error { return genericFailure(http.StatusMethodNotAllowed, "") }

func badRequest(format string, arguments ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, arguments...))
}

// errUnknownConversion names the Go types that the real server has for two kinds.
func errUnknownConversion(found, wanted schema.GroupVersionKind) error {
	goPackage, _, _ := strings.Cut(cmp.Or(wanted.Group, "core"), ".")
	return fmt.Errorf("converting (%s.%s) to (%s.%s): unknown conversion", found.Version, found.Kind, goPackage, wanted.Kind)
}

// invalidOptions is nil when there is no problem.
func invalidOptions(kind string, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", problems)
}

func (c *call) conflict(format string, arguments ...any) error {
	return apierrors.NewConflict(c.kind.GroupResource(), c.Name, fmt.Errorf(format, arguments...))
}

// preconditionFailed is the storage layer's refusal, which reaches clients with its etcd key.
func (c *call) preconditionFailed(what, wanted, found string) error {
	root := "/registry"
	if c.DryRun {
		root = "" // A dry run is refused before the layer that adds it.
	}
	return c.conflict("StorageError: invalid object, Code: 4, Key: %s/%s/%s, ResourceVersion: 0, "+
		"AdditionalErrorMsg: Precondition failed: %s in precondition: %s, %s in object meta: %s",
		root, c.kind.EtcdPrefix(), key(c.Namespace, c.Name), what, wanted, what, found)
}

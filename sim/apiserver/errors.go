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

// The errors follow k8s.io/apiserver/pkg/endpoints/handlers/responsewriters/status.go and
// k8s.io/apiserver/pkg/storage/errors.go.

// asStatusError turns an error that is no API status into a 500 without a reason, as the real server does.
func asStatusError(err error) *apierrors.StatusError {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status
	}
	return failure(http.StatusInternalServerError, metav1.StatusReasonUnknown, err.Error())
}

func failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// genericFailure is an error with the standard text for its HTTP code. As on the real server, that hides the cause.
func genericFailure(code int, message string) error {
	return apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", message, 0, false)
}

func errNoSuchPath() error { return genericFailure(http.StatusNotFound, "") }

func errMethodNotAllowed() error { return genericFailure(http.StatusMethodNotAllowed, "") }

func badRequest(format string, arguments ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, arguments...))
}

// errUnknownConversion is the real server's error for a body of the wrong kind. It names that server's Go types.
func errUnknownConversion(found, wanted schema.GroupVersionKind) error {
	goPackage, _, _ := strings.Cut(cmp.Or(wanted.Group, "core"), ".")
	return fmt.Errorf("converting (%s.%s) to (%s.%s): unknown conversion", found.Version, found.Kind, goPackage, wanted.Kind)
}

// invalidOptions returns nil if there are no problems.
func invalidOptions(kind string, problems field.ErrorList) error {
	if len(problems) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", problems)
}

func (c *call) conflict(format string, arguments ...any) error {
	return apierrors.NewConflict(c.kind.GroupResource(), c.Name, fmt.Errorf(format, arguments...))
}

// preconditionFailed is the error of the real server's storage layer, which shows the object's etcd key.
func (c *call) preconditionFailed(what, wanted, found string) error {
	root := "/registry"
	if c.DryRun {
		root = "" // A dry run fails above the layer that adds this prefix.
	}
	return c.conflict("StorageError: invalid object, Code: 4, Key: %s/%s/%s, ResourceVersion: 0, "+
		"AdditionalErrorMsg: Precondition failed: %s in precondition: %s, %s in object meta: %s",
		root, c.kind.EtcdPrefix(), key(c.Namespace, c.Name), what, wanted, what, found)
}

package sim

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

// The ways in which a watch can break.
const (
	watchClosed  = "Closed"
	watchExpired = "Expired"
)

// apiFaults are errors that a real API server can give to any request.
var apiFaults = map[string]metav1.Status{
	"InternalError": {
		Code: http.StatusInternalServerError, Message: "Internal error occurred: etcdserver: request timed out",
	},
	"Timeout": {
		Code: http.StatusGatewayTimeout, Message: "Timeout: request did not complete within the allotted timeout",
	},
	"ServiceUnavailable": {
		Code: http.StatusServiceUnavailable, Message: "the server is currently unable to handle the request",
	},
	"TooManyRequests": {
		Code:    http.StatusTooManyRequests,
		Message: "the server has received too many requests and has asked us to try again later",
	},
	"Forbidden": {Code: http.StatusForbidden, Message: "forbidden: the request was denied"},
	"Conflict": {
		Code:    http.StatusConflict,
		Message: "the object has been modified; please apply your changes to the latest version and try again",
	},
}

var grpcCodes = func() map[string]codes.Code {
	byName := map[string]codes.Code{}
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		byName[code.String()] = code
	}
	return byName
}()

// FaultCodes lists the codes that a fault on a kind of step can have. The first is the usual one.
func FaultCodes(kind trace.Kind) []string {
	var usual string
	var all []string
	switch kind {
	case trace.APIRequest, trace.APIReply:
		usual, all = "InternalError", slices.Sorted(maps.Keys(apiFaults))
	case trace.CSIRequest, trace.CSIReply, trace.Pause:
		usual, all = codes.Unavailable.String(), slices.Sorted(maps.Keys(grpcCodes))
	case trace.Watch:
		usual, all = watchExpired, []string{watchClosed}
	default:
		return nil
	}
	return append([]string{usual}, slices.DeleteFunc(all, func(code string) bool { return code == usual })...)
}

// canFail reports whether a code means anything for a step. A wildcard selector can match both API and CSI steps, which
// have different codes.
func canFail(step *trace.Step, code string) bool {
	valid := FaultCodes(step.Kind)
	return len(valid) > 0 && (code == "" || slices.Contains(valid, code))
}

func apiFault(fault *trace.Failure) error {
	code := cmp.Or(fault.Code, "InternalError")
	answer := apiFaults[code]
	answer.Status, answer.Reason = metav1.StatusFailure, metav1.StatusReason(code)
	answer.Message = cmp.Or(fault.Message, answer.Message)
	return &apierrors.StatusError{ErrStatus: answer}
}

func grpcFault(fault *trace.Failure) error {
	return status.Error(cmp.Or(grpcCodes[fault.Code], codes.Unavailable), cmp.Or(fault.Message, "injected fault"))
}

func apiFailure(err error) *trace.Failure {
	if err == nil {
		return nil
	}
	return &trace.Failure{Code: cmp.Or(string(apierrors.ReasonForError(err)), "Unknown"), Message: err.Error()}
}

func grpcFailure(err error) *trace.Failure {
	if err == nil {
		return nil
	}
	answer, ok := status.FromError(err)
	if !ok && !errors.Is(err, errDead) {
		// This is what a gRPC server makes of a handler's plain error.
		answer = status.FromContextError(err)
	}
	hasDetails := len(answer.Proto().GetDetails()) > 0
	return &trace.Failure{Code: answer.Code().String(), Message: answer.Message(), HasDetails: hasDetails}
}

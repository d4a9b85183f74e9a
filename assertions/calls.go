package assertions

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/sim/trace"
)

// Called asserts how often a CSI method was called, by any process and with any outcome.
func Called(c Cluster, method string, want int) bool {
	c.Helper()
	if !reject(c, checkMethod(method)) {
		return false
	}
	steps := c.Trace()
	isCall := func(step *trace.Step) bool { return step.Kind == trace.CSIRequest && step.Verb == method }
	switch got := len(pick(steps, isCall)); got {
	case want:
		return true
	case 0:
		return report(c, failure(fmt.Sprintf("%s was never called, want %s", method, times(want)), lastSteps(steps)))
	default:
		return report(c, failure(fmt.Sprintf("%s was called %s, want %s", method, times(got), times(want)),
			requestSection("the calls", steps, isCall)))
	}
}

// NotCalled asserts that a CSI method was never called.
func NotCalled(c Cluster, method string) bool {
	c.Helper()
	return Called(c, method, 0)
}

// Requests returns copies of the CSI requests of one type, in order, without their secrets.
//
//	requests := assertions.Requests[*csi.CreateVolumeRequest](c)
func Requests[T proto.Message](c Cluster) []T {
	var requests []T
	for _, step := range c.Trace() {
		if request, ok := step.Request.(T); ok && step.Kind == trace.CSIRequest {
			requests = append(requests, proto.CloneOf(request))
		}
	}
	return requests
}

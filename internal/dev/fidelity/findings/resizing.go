package findings

import (
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/internal/names"
)

func resizerStaleClaim(tc *testCluster) string {
	resizer, refuse := tc.link(names.Resizer), make(chan struct{})
	tc.faults.set("ControllerExpandVolume", func(ctx context.Context, _ int, _ func()) error {
		_ = serveAfter(ctx, refuse, func() {}) // If the caller has given up, the answer does not matter.
		return status.Error(codes.OutOfRange, "too large")
	})
	tc.startAll(longTimeout, names.Resizer)
	tc.addClaim()
	tc.awaitBound()
	tc.askFor("9Gi")
	tc.await("the driver is asked", func() bool { return tc.faults.count("ControllerExpandVolume") > 0 })
	refusal := resizer.HoldAnswer(http.MethodPatch, "persistentvolumeclaims")
	close(refuse)
	tc.await("the resizer has recorded the refusal", refusal.Reached)
	if tc.control {
		refusal.Release()
		tc.awaitCaches()
	}
	tc.askFor("2Gi")
	tc.awaitCaches()
	tc.faults.set("ControllerExpandVolume", nil)
	refusal.Release()
	has := func(size string) func() bool {
		return func() bool {
			volumes := tc.volumes()
			return len(volumes) == 1 && volumes[0].Spec.Capacity.Storage().String() == size
		}
	}
	tc.expectOutcome("the volume does not grow", has("1Gi"), has("2Gi"))
	patch(tc, tc.claimClient().Patch, claimName, `{"metadata":{"annotations":{"touched":"yes"}}}`)
	tc.expect("a change of the claim ends it", tc.within(longTimeout, has("2Gi")))
	return "an expansion hangs until the claim changes again"
}

func (tc *testCluster) askFor(size string) {
	patch(tc, tc.claimClient().Patch, claimName, fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, size))
}

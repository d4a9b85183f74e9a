package findings

import (
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func resizerStaleClaim(s *stage) string {
	resizer, refuse := s.link("resizer"), make(chan struct{})
	s.gate.set("ControllerExpandVolume", func(ctx context.Context, _ int, _ func()) error {
		_ = serveAfter(ctx, refuse, func() {}) // A caller that has gone hears nothing.
		return status.Error(codes.OutOfRange, "too large")
	})
	s.startAll(patience, "resizer")
	s.addClaim()
	s.awaitBound()
	s.askFor("9Gi")
	s.await("the driver is asked", func() bool { return s.gate.count("ControllerExpandVolume") > 0 })
	refusal := resizer.HoldAnswer(http.MethodPatch, "persistentvolumeclaims")
	close(refuse)
	s.await("the resizer has recorded the refusal", refusal.Reached)
	if s.control {
		refusal.Release()
		s.awaitCaches()
	}
	s.askFor("2Gi")
	s.awaitCaches()
	s.gate.set("ControllerExpandVolume", nil)
	refusal.Release()
	has := func(size string) func() bool {
		return func() bool {
			volumes := s.volumes()
			return len(volumes) == 1 && volumes[0].Spec.Capacity.Storage().String() == size
		}
	}
	s.ends("the volume does not grow", has("1Gi"), has("2Gi"))
	patch(s, s.claimClient().Patch, claimName, `{"metadata":{"annotations":{"touched":"yes"}}}`)
	s.expect("a change of the claim ends it", s.within(patience, has("2Gi")))
	return "an expansion hangs until the claim changes again"
}

func (s *stage) askFor(size string) {
	patch(s, s.claimClient().Patch, claimName, fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, size))
}

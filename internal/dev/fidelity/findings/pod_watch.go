package findings

import (
	"net/http"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

// breakWatch drops the events that a hold has kept back, and waits until the informer lists again. In a control, the
// events are delivered instead.
func (tc *testCluster) breakWatch(link *plane.Link, watch *plane.Hold, resource string) {
	if tc.control {
		watch.Release()
		return
	}
	relist := link.HoldRequest(http.MethodGet, resource)
	relist.Release()
	watch.Lose()
	tc.await("the informer lists again", relist.Reached)
}

func protectionMissedPod(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	tc.addBoundClaim()
	tc.awaitCaches()
	watch, liveList := manager.HoldWatch("pods"), manager.HoldAnswer(http.MethodGet, "pods")
	liveList.Release()
	tc.placePod()
	tc.delete(tc.claimClient().Delete, claimName)
	tc.await("the controller has listed the pods", liveList.Reached)
	tc.awaitCaches()
	tc.deletePod()
	tc.breakWatch(manager, watch, "pods")
	gone := func() bool { return len(tc.claims()) == 0 }
	tc.expectOutcome("the claim stays", func() bool { return !gone() }, gone)
	if !tc.control {
		patch(tc, tc.claimClient().Patch, claimName, `{"metadata":{"annotations":{"touched":"yes"}}}`)
		tc.expect("a change of the claim ends it", tc.within(longTimeout, gone))
	}
	return "a claim with no pod stays Terminating until it changes"
}

// attachForGonePod replaces the claim before the cache has the pod. All controllers share that cache, so a claim cannot
// go while the cache has its pod. The control tries that order, and checks that the claim stays.
func attachForGonePod(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	tc.addBoundClaim()
	if tc.control {
		tc.runPod()
		tc.awaitCaches()
		watch := manager.HoldWatch("pods")
		tc.deletePod()
		tc.delete(tc.claimClient().Delete, claimName)
		tc.expectEvent("the claim of a cached pod is removed", func() bool { return len(tc.claims()) == 0 })
		watch.Release()
		tc.await("all is well", func() bool { return len(tc.claims()) == 0 && tc.nothingIsAttached() })
		return ""
	}
	tc.awaitCaches()
	creation := manager.HoldWatch("pods")
	tc.placePod()
	tc.await("the pod's creation is on its way", creation.Reached)
	rest := manager.HoldWatch("pods")
	tc.deletePod()
	tc.deleteClaim()
	tc.awaitNoVolume()
	creation.Release()
	tc.awaitCaches()
	tc.await("nothing is attached", tc.nothingIsAttached)
	tc.addBoundClaim()
	tc.expectLasting("the new claim's volume is attached", func() bool { return tc.diskIsAttached() && len(tc.pods()) == 0 })
	rest.Release()
	tc.expect("it is detached when the watch catches up", tc.within(longTimeout, tc.nothingIsAttached))
	return "a new claim's volume is attached for a pod that had gone before the claim was created"
}

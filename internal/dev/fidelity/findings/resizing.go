package findings

import (
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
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

func expandsInUse(tc *testCluster) string {
	tc.mock.Configure(func(c *driver.MockConfig) { c.OfflineExpansion = true })
	forbidden := tc.faults.calledWhile("ControllerExpandVolume", tc.diskIsAttached)
	tc.startAll(longTimeout, names.Resizer)
	tc.addBoundClaim()
	tc.runPod()
	if tc.control {
		tc.deletePodAndDetach()
	}
	tc.awaitCaches()
	tc.askFor("2Gi")
	tc.expectEvent("an attached volume is expanded", forbidden)
	return "a driver that expands only offline gets ControllerExpandVolume for the volume of a running pod"
}

func doubleModify(tc *testCluster) string {
	const method = "ControllerModifyVolume"
	resizer, answer := tc.link(names.Resizer), make(chan struct{})
	tc.faults.set(method, func(ctx context.Context, nth int, serve func()) error {
		if nth == 1 {
			return status.Error(codes.Unavailable, "the backend does not answer")
		}
		return serveAfter(ctx, answer, serve)
	})
	create(tc, tc.Client.StorageV1().VolumeAttributesClasses().Create, &storagev1.VolumeAttributesClass{
		ObjectMeta: metav1.ObjectMeta{Name: "gold"}, DriverName: tc.mock.Name(), Parameters: map[string]string{"tier": "gold"},
	})
	choose := func(class string) {
		patch(tc, tc.claimClient().Patch, claimName, fmt.Sprintf(`{"spec":{"volumeAttributesClassName":%q}}`, class))
	}
	tc.startAll(longTimeout, names.Resizer)
	tc.addBoundClaim()
	tc.awaitCaches()
	choose("gold")
	tc.await("the call is retried", func() bool { return tc.faults.count(method) == 2 })
	if !tc.control {
		choose("silver")
		choose("gold")
		tc.awaitCaches()
		resizer.HoldWatch("persistentvolumeclaims")
	}
	close(answer)
	tc.await("the claim has its class", func() bool {
		claims := tc.claims()
		return len(claims) == 1 && claims[0].Status.CurrentVolumeAttributesClassName != nil
	})
	tc.expectEvent("the call is repeated", func() bool { return tc.faults.count(method) > 2 })
	return method + " is repeated after a success"
}

// protectionMissedDeletion removes the claim's finalizer by hand, because PVC protection shares the watch that is held.
func protectionMissedDeletion(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	classes := tc.Client.StorageV1().VolumeAttributesClasses()
	create(tc, classes.Create, &storagev1.VolumeAttributesClass{
		ObjectMeta: metav1.ObjectMeta{Name: "gold"}, DriverName: tc.mock.Name(), Parameters: map[string]string{"tier": "gold"},
	})
	tc.addBoundClaim()
	patch(tc, tc.claimClient().Patch, claimName, `{"spec":{"volumeAttributesClassName":"gold"}}`)
	tc.awaitCaches()
	tc.delete(classes.Delete, "gold")
	tc.awaitCaches()
	watch := manager.HoldWatch("persistentvolumeclaims")
	tc.delete(tc.claimClient().Delete, claimName)
	patch(tc, tc.claimClient().Patch, claimName, `{"metadata":{"finalizers":null}}`)
	tc.breakWatch(manager, watch, "persistentvolumeclaims")
	gone := func() bool {
		_, err := classes.Get(tc.ctx, "gold", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}
	tc.expectOutcome("the class stays", func() bool { return !gone() && len(tc.claims()) == 0 }, gone)
	return "a class that nothing names stays Terminating"
}

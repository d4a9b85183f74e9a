package binder

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/expand/expand_controller.go: NewExpandController, syncHandler
//
// Differs on purpose: there is no in-tree expansion. The Event is recorded in the informer's handler, from the cached
// volume. Upstream queues the claim and reads the volume from the API server, which would add steps to every run.

// addExpandController does all that kube-controller-manager's expand controller does for a CSI volume: it records an
// Event to say that an external controller must act. It shares the binder's informers, as it does upstream.
func addExpandController(p *sim.Process, claims cache.SharedInformer, volumes corelisters.PersistentVolumeLister) {
	recorder := p.Recorder("volume_expand")
	recordEvent := func(claim *v1.PersistentVolumeClaim) {
		volume, err := volumes.Get(claim.Spec.VolumeName)
		if err != nil || claim.Status.Phase != v1.ClaimBound || volume.Spec.CSI == nil ||
			volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
			return
		}
		if larger(claim.Spec.Resources.Requests, claim.Status.Capacity) ||
			metav1.HasAnnotation(volume.ObjectMeta, preResizeCapacity) {
			recorder.Event(claim, v1.EventTypeNormal, "ExternalExpanding",
				"waiting for an external controller to expand this PVC")
		}
	}
	_, err := claims.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { recordEvent(object.(*v1.PersistentVolumeClaim)) },
		UpdateFunc: func(before, after any) {
			old, claim := before.(*v1.PersistentVolumeClaim), after.(*v1.PersistentVolumeClaim)
			if larger(claim.Spec.Resources.Requests, old.Spec.Resources.Requests) ||
				larger(claim.Status.Capacity, old.Status.Capacity) {
				recordEvent(claim)
			}
		},
	})
	utilruntime.Must(err)
}

func larger(a, b v1.ResourceList) bool { return a.Storage().Cmp(*b.Storage()) > 0 }

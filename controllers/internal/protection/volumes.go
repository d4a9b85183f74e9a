package protection

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/pvprotection/pv_protection_controller.go: NewPVProtectionController, processPV,
//     isBeingUsed

// RunVolumes is the main function of the PV protection controller's process, which keeps a
// deleted volume for as long as it is Bound. It returns when the process ends.
func RunVolumes(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	volumes := informers.Core().V1().PersistentVolumes()
	c := &volumeController{client: p.Client(), volumes: volumes.Lister()}
	queue := p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	volumeFinalizer.watch(volumes.Informer(), func(volume metav1.Object) { queue.Add(volume.GetName()) })
	if !informers.Sync() {
		return
	}
	p.Work(queue, 1, c.sync)
	<-p.Context().Done()
}

type volumeController struct {
	client  kubernetes.Interface
	volumes corelisters.PersistentVolumeLister
}

// sync takes a volume to be in use while its phase is Bound. It looks at neither claims nor attachments.
func (c *volumeController) sync(ctx context.Context, name string) error {
	volume, err := c.volumes.Get(name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	volume = volume.DeepCopy()
	switch {
	case volumeFinalizer.missingFrom(volume):
		volumeFinalizer.addTo(volume)
	case volumeFinalizer.blocks(volume) && volume.Status.Phase != v1.VolumeBound:
		volumeFinalizer.removeFrom(volume)
	default:
		return nil
	}
	_, err = c.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	return err
}

// Package binder models the PersistentVolume controller of kube-controller-manager.
//
// A binding is a pair of pointers: the volume's spec.claimRef and the claim's
// spec.volumeName. The API has no transactions, so the pair is written one half at a time,
// the volume first, and users, provisioners and the scheduler may write either half too.
// The controller is therefore two case analyses, syncClaim and syncVolume, that take any
// half-made or broken binding one step towards a whole one.
//
// Three habits of the real controller explain most of its timing, and are kept:
//
//   - It decides from private caches that hold the replies to its own writes, and so run
//     ahead of its informers.
//   - It never retries. What fails or cannot be done yet waits for the next change to that
//     object, or for the resync of everything that comes every 15 seconds. A new volume or
//     StorageClass does not wake a pending claim.
//   - One worker serves claims and another volumes. They race, and the loser gets a Conflict.
//
// The controller neither creates nor deletes CSI volumes. It asks the external provisioner
// to, with an annotation on the claim and the phase Released on the volume.
package binder

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/controllers/internal/changes"
	"github.com/csisim/csisim/sim"
)

// resyncPeriod is the default of --pvclaimbinder-sync-period.
const resyncPeriod = 15 * time.Second

type queue = workqueue.TypedRateLimitingInterface[string]

type controller struct {
	client   kubernetes.Interface
	recorder record.EventRecorder

	claimLister  corelisters.PersistentVolumeClaimLister
	volumeLister corelisters.PersistentVolumeLister
	classLister  storagelisters.StorageClassLister
	pods         cache.Indexer

	claims  *claimCache
	volumes *volumeCache

	claimQueue, volumeQueue queue
	operations              *operations
	resync                  *resync
}

// Run is the main function of the binder's process. It returns when the process ends.
func Run(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(resyncPeriod)
	informers.SkipIdleResyncs()
	claims := informers.Core().V1().PersistentVolumeClaims()
	volumes := informers.Core().V1().PersistentVolumes()
	pods := informers.Core().V1().Pods().Informer()
	utilruntime.Must(pods.AddIndexers(cache.Indexers{podsByClaim: claimKeysOfPod}))

	c := &controller{
		client:       p.Client(),
		recorder:     p.Recorder("persistentvolume-controller"),
		claimLister:  claims.Lister(),
		volumeLister: volumes.Lister(),
		classLister:  informers.Storage().V1().StorageClasses().Lister(),
		pods:         pods.GetIndexer(),
		claims:       newClaimCache(),
		volumes:      newVolumeCache(),
		claimQueue:   newQueue(p),
		volumeQueue:  newQueue(p),
		resync:       newResync(p, informers.NextResync),
	}
	c.operations = newOperations(p, c.resync)
	changes.Enqueue(claims.Informer(), c.claimQueue.Add)
	changes.Enqueue(volumes.Informer(), c.volumeQueue.Add)
	if !informers.Sync() {
		return
	}
	utilruntime.Must(c.fillCaches())
	announceExpansions(p, claims.Informer(), c.volumeLister)

	p.Work(c.volumeQueue, 1, withoutRetry(c.processVolume, c.afterVolume))
	p.Work(c.claimQueue, 1, withoutRetry(c.processClaim, c.afterClaim))
	<-p.Context().Done()
}

func newQueue(p *sim.Process) queue {
	return p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

// fillCaches runs before the first sync. Without it a restarted controller would meet a
// bound claim before its volume, and call it Lost.
func (c *controller) fillCaches() error {
	volumes, err := c.volumeLister.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		c.volumes.store(volume)
	}
	claims, err := c.claimLister.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, claim := range claims {
		c.claims.store(claim)
	}
	return nil
}

// withoutRetry logs a sync's error instead of returning it to the queue.
func withoutRetry(process func(context.Context, string) error, after func(key string, failed bool)) func(context.Context, string) error {
	return func(ctx context.Context, key string) error {
		err := process(ctx, key)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		switch {
		case apierrors.IsConflict(err):
			klog.FromContext(ctx).V(3).Info("Lost a race to another writer", "key", key, "err", err)
		case err != nil:
			klog.FromContext(ctx).Error(err, "Could not sync", "key", key)
		}
		after(key, err != nil)
		return nil
	}
}

func (c *controller) processClaim(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	claim, err := c.claimLister.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	switch {
	case apierrors.IsNotFound(err):
		// The claim's volume is released now. One that it did not yet name waits for the resync.
		if gone := c.claims.remove(key); gone != nil {
			if gone.Spec.VolumeName != "" {
				c.volumeQueue.Add(gone.Spec.VolumeName)
			}
			c.awaitAbandoned(key, gone.Spec.VolumeName)
		}
		return nil
	case err != nil:
		return err
	case !c.claims.store(claim):
		// The informer has yet to hear of our own last write, and will call again.
		return nil
	}
	return c.syncClaim(ctx, claim)
}

func (c *controller) processVolume(ctx context.Context, name string) error {
	volume, err := c.volumeLister.Get(name)
	switch {
	case apierrors.IsNotFound(err):
		// Wake the claim, so that it turns Lost now and not at the resync.
		if gone := c.volumes.remove(name); gone != nil && gone.Spec.ClaimRef != nil {
			c.claimQueue.Add(referenceKey(gone.Spec.ClaimRef))
		}
		return nil
	case err != nil:
		return err
	case !c.volumes.store(volume):
		return nil
	}
	return c.syncVolume(ctx, volume)
}

func claimKey(claim *v1.PersistentVolumeClaim) string {
	return claim.Namespace + "/" + claim.Name
}

func referenceKey(reference *v1.ObjectReference) string {
	return reference.Namespace + "/" + reference.Name
}

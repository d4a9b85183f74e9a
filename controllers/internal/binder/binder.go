// Package binder models the PersistentVolume controller of kube-controller-manager.
//
// A binding is a pair of pointers: the volume's spec.claimRef and the claim's spec.volumeName. The API has no
// transactions, so the controller writes one pointer at a time, the volume's first. Users, provisioners and the
// scheduler may write either pointer too. The controller is therefore two case analyses, syncClaim and syncVolume,
// which take any incomplete or broken binding one step towards a complete one.
//
// The life of a dynamically provisioned volume shows how the files fit together:
//
//  1. syncClaim (claim.go) looks for an existing volume that satisfies the new claim (match.go), and finds none.
//  2. provisionClaim (provision.go) annotates the claim. The external provisioner sees the annotation, calls the
//     driver, and creates a volume whose claimRef already names the claim.
//  3. syncVolume (volume.go) sees a volume that points at an unbound claim, and queues that claim.
//  4. syncClaim now finds the volume, and bind (bind.go) completes both pointers and sets both phases to Bound.
//  5. The user deletes the claim. syncVolume confirms that with the API server, and sets the phase Released.
//  6. reclaimVolume (reclaim.go) leaves a CSI volume alone. The external provisioner sees the phase, and deletes the
//     volume if the reclaim policy is Delete.
//
// So the controller neither creates nor deletes CSI volumes. Three properties of the real controller explain most of
// its timing, and the model keeps them:
//
//   - It decides from private caches (cache.go). They hold the replies to its own writes, and so are ahead of its
//     informers.
//   - What cannot be done yet waits for the next change to that object, or for the resync of all objects every 15
//     seconds. So does a sync that fails, unless the release retries it. A new volume or StorageClass does not queue a
//     pending claim.
//   - One worker syncs claims and another syncs volumes. They race, and the loser gets a Conflict.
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
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller_base.go: NewController, Run, initializeCaches,
//     claimWorker, volumeWorker, deleteClaim, deleteVolume, resync
//
// Differs on purpose: the resync comes from the informers and not from a loop in the controller, so that the
// simulator can skip resyncs while the cluster is idle. There are no metrics, and no Node informer, which only
// in-tree provisioning needs.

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
	utilruntime.Must(c.initializeCaches())
	addExpandController(p, claims.Informer(), c.volumeLister)

	retries := p.Release().Has(release.BinderRetries)
	p.Work(c.volumeQueue, 1, worker(c.processVolume, c.afterVolume, retries))
	p.Work(c.claimQueue, 1, worker(c.processClaim, c.afterClaim, retries))
	<-p.Context().Done()
}

func newQueue(p *sim.Process) queue {
	return p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

// initializeCaches runs before the first sync. Without it, a restarted controller could sync a bound claim before it
// had seen the claim's volume, and would mark the claim Lost.
func (c *controller) initializeCaches() error {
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

// worker returns a sync's error to the queue if the release retries, and otherwise only logs it. It calls after, which
// tells the simulator whether the next resync has work to do.
func worker(
	process func(context.Context, string) error, after func(key string, failed bool), retries bool,
) func(context.Context, string) error {
	return func(ctx context.Context, key string) error {
		err := process(ctx, key)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if retries {
			after(key, false)
			return err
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

// processClaim is one iteration of upstream's claimWorker. A key that the informer no longer has is a deletion.
func (c *controller) processClaim(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	claim, err := c.claimLister.PersistentVolumeClaims(name.Namespace).Get(name.Name)
	switch {
	case apierrors.IsNotFound(err):
		// Queue the claim's volume, so that it is released at once. A volume that the claim did not name yet has to
		// wait for the resync.
		if gone := c.claims.remove(key); gone != nil {
			if gone.Spec.VolumeName != "" {
				c.volumeQueue.Add(gone.Spec.VolumeName)
			}
			c.awaitRelease(key, gone.Spec.VolumeName)
		}
		return nil
	case err != nil:
		return err
	}
	current := c.claims.store(claim)
	if !current {
		// The informer has not received the controller's last write yet. When it does, the claim is queued again.
		return nil
	}
	return c.syncClaim(ctx, claim)
}

// processVolume is one iteration of upstream's volumeWorker.
func (c *controller) processVolume(ctx context.Context, name string) error {
	volume, err := c.volumeLister.Get(name)
	switch {
	case apierrors.IsNotFound(err):
		// Queue the claim, so that it becomes Lost now and not at the resync.
		if gone := c.volumes.remove(name); gone != nil && gone.Spec.ClaimRef != nil {
			c.claimQueue.Add(referenceKey(gone.Spec.ClaimRef))
		}
		return nil
	case err != nil:
		return err
	}
	current := c.volumes.store(volume)
	if !current {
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

package protection

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/pvcprotection/pvc_protection_controller.go: NewPVCProtectionController,
//     processPVCsByNamespace, processPVC, isBeingUsed, askInformer, podAddedDeletedUpdated, enqueuePVCs
//
// Differs on purpose: there is one queue, of namespaces, where upstream has a queue of claims that feeds one of
// namespaces. So a failure backs off the namespace and not the claim.

// RunClaims is the main function of the PVC protection controller's process, which keeps a
// deleted claim for as long as a scheduled pod refers to it. It returns when the process ends.
func RunClaims(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	claims := informers.Core().V1().PersistentVolumeClaims()
	pods := informers.Core().V1().Pods().Informer()
	utilruntime.Must(pods.AddIndexers(cache.Indexers{podsByClaim: claimKeysOfPod}))
	c := &claimController{
		client:     p.Client(),
		claims:     claims.Lister(),
		pods:       pods.GetIndexer(),
		namespaces: p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
		tracksUse:  p.Release().Has(release.ClaimUnusedCondition),
		pending:    map[string]sets.Set[string]{},
	}
	claimFinalizer.watch(claims.Informer(), func(claim metav1.Object) { c.enqueue(claim.GetNamespace(), claim.GetName()) })
	_, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: c.podAdded, UpdateFunc: c.podUpdated, DeleteFunc: c.podDeleted,
	})
	utilruntime.Must(err)
	if c.tracksUse {
		_, err = claims.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: c.claimChanged, UpdateFunc: func(_, claim any) { c.claimChanged(claim) },
		})
		utilruntime.Must(err)
	}
	if !informers.Sync() {
		return
	}
	p.Work(c.namespaces, 1, c.syncNamespace)
	<-p.Context().Done()
}

type claimController struct {
	client kubernetes.Interface
	claims corelisters.PersistentVolumeClaimLister
	pods   cache.Indexer
	// tracksUse says that the controller keeps the condition Unused.
	tracksUse bool

	// Claims are handled a namespace at a time, so that one list of pods serves them all.
	namespaces workqueue.TypedRateLimitingInterface[string]
	pending    map[string]sets.Set[string]
}

func (c *claimController) enqueue(namespace, name string) {
	c.addPending(namespace, name)
	c.namespaces.Add(namespace)
}

func (c *claimController) addPending(namespace, name string) {
	if c.pending[namespace] == nil {
		c.pending[namespace] = sets.New[string]()
	}
	c.pending[namespace].Insert(name)
}

func (c *claimController) podUpdated(before, after any) {
	old, pod := before.(*v1.Pod), after.(*v1.Pod)
	// After a broken watch, the deletion of a pod and the creation of another with the same name arrive as one
	// update. No other event will queue the old pod's claims.
	if old.UID != pod.UID {
		c.enqueueClaimsOf(old)
	}
	c.podAdded(pod)
}

// podAdded queues the claims of a pod that does not protect them. An unscheduled pod counts, because it may have
// replaced a pod whose deletion the watch missed. Any pod can change the condition Unused.
func (c *claimController) podAdded(object any) {
	if pod := object.(*v1.Pod); c.tracksUse || pod.Spec.NodeName == "" || podIsShutDown(pod) {
		c.enqueueClaimsOf(pod)
	}
}

func (c *claimController) podDeleted(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	c.enqueueClaimsOf(object.(*v1.Pod))
}

func (c *claimController) enqueueClaimsOf(pod *v1.Pod) {
	for _, name := range claimNames(pod) {
		c.enqueue(pod.Namespace, name)
	}
}

func (c *claimController) syncNamespace(ctx context.Context, namespace string) error {
	names := sets.List(c.pending[namespace])
	delete(c.pending, namespace)
	live := &livePods{client: c.client.CoreV1().Pods(namespace)}
	var failures []error
	for _, name := range names {
		err := c.sync(ctx, namespace, name, live)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			c.addPending(namespace, name)
			failures = append(failures, fmt.Errorf("claim %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func (c *claimController) sync(ctx context.Context, namespace, name string, live *livePods) error {
	claim, err := c.claims.PersistentVolumeClaims(namespace).Get(name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	if c.tracksUse && claim.DeletionTimestamp == nil && claim.Status.Phase == v1.ClaimBound {
		if err := c.updateUnused(ctx, claim, live); err != nil {
			return err
		}
	}
	claim = claim.DeepCopy()
	switch {
	case claimFinalizer.missingFrom(claim):
		claimFinalizer.addTo(claim)
	case claimFinalizer.blocks(claim):
		user, err := c.findUser(ctx, claim, live, podUsesClaim)
		if err != nil {
			return err
		}
		if user != nil {
			klog.FromContext(ctx).V(2).Info("Keeping PVC because it is being used",
				"PVC", klog.KObj(claim), "pod", klog.KObj(user))
			return nil
		}
		claimFinalizer.removeFrom(claim)
	default:
		return nil
	}
	_, err = c.client.CoreV1().PersistentVolumeClaims(namespace).Update(ctx, claim, metav1.UpdateOptions{})
	return err
}

// findUser returns a pod that uses the claim, or nil. If the cache shows such a pod, that is enough, because the
// pod's deletion will queue the claim again. If the cache shows none, the API server is asked, because the watch may
// be late and a pod may already be running.
func (c *claimController) findUser(ctx context.Context, claim *v1.PersistentVolumeClaim, live *livePods, uses usage) (*v1.Pod, error) {
	cached, err := c.pods.ByIndex(podsByClaim, claim.Namespace+"/"+claim.Name)
	if err != nil {
		return nil, err
	}
	for _, object := range cached {
		if pod := object.(*v1.Pod); uses(pod, claim) {
			return pod, nil
		}
	}
	return live.findUser(ctx, claim, uses)
}

// Package attachdetach models the attach-detach controller of kube-controller-manager, with
// its CSI plugin.
//
// The controller keeps two pictures in memory. The desired state says which volumes the
// scheduled pods need on which nodes. The actual state says where it believes volumes are
// attached. It closes the gap by creating and deleting VolumeAttachments, which the external
// attacher acts on, and talks to kubelets through two lists in a Node's status: it writes
// volumesAttached ("you may mount this") and reads volumesInUse ("do not detach this").
//
// Three habits of the real controller explain most of what it does:
//
//   - The actual state comes from the results of its own operations. VolumeAttachments are
//     read as a whole only at start-up, and checked once a minute after that.
//   - Any failed attach or detach leaves the attachment uncertain. An uncertain attachment
//     is attached again if it is wanted and detached if not, but it does not keep the volume
//     from being attached to another node.
//   - It polls its cache for the attacher's answer, first after half a second.
//
// The real reconciler goes through every volume ten times a second. This one visits a volume
// when something about it changes, or when a timer says that a visit would now end differently.
package attachdetach

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// loopPeriod is the pause between two passes of the real reconciler.
const loopPeriod = 100 * time.Millisecond

type queue = workqueue.TypedRateLimitingInterface[string]

// The controller needs no locks: the simulator lets one of its workers run at a time.
type controller struct {
	client   kubernetes.Interface
	recorder record.EventRecorder
	started  time.Time

	pods             cache.Indexer
	nodeLister       corelisters.NodeLister
	claimLister      corelisters.PersistentVolumeClaimLister
	volumeLister     corelisters.PersistentVolumeLister
	driverLister     storagelisters.CSIDriverLister
	attachmentLister storagelisters.VolumeAttachmentLister

	volumes map[v1.UniqueVolumeName]*volume
	nodes   map[string]*node
	// needs holds what each pod has put in the desired state.
	needs map[string]podNeeds
	// byAttachment finds a volume by the name of one of its VolumeAttachments.
	byAttachment map[string]*volume

	// changes holds "kind/key" for each object that an informer has news of.
	changes queue
	// reconciler holds names of volumes, and of nodes whose status is out of date.
	reconciler queue
	requests   *requests
	timers     *timers
}

// Run is the main function of the controller's process. It returns when the process ends.
func Run(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	core, storage := informers.Core().V1(), informers.Storage().V1()
	pods := core.Pods().Informer()
	utilruntime.Must(pods.AddIndexers(cache.Indexers{podsByClaim: claimKeysOfPod, podsByNode: nodeOfPod}))

	c := &controller{
		client:           p.Client(),
		recorder:         p.Recorder("attachdetach-controller"),
		pods:             pods.GetIndexer(),
		nodeLister:       core.Nodes().Lister(),
		claimLister:      core.PersistentVolumeClaims().Lister(),
		volumeLister:     core.PersistentVolumes().Lister(),
		driverLister:     storage.CSIDrivers().Lister(),
		attachmentLister: storage.VolumeAttachments().Lister(),
		volumes:          map[v1.UniqueVolumeName]*volume{},
		nodes:            map[string]*node{},
		needs:            map[string]podNeeds{},
		byAttachment:     map[string]*volume{},
		changes:          newQueue(p),
		reconciler:       newQueue(p),
		requests:         newRequests(p),
	}
	c.timers = newTimers(p, c.reconciler)
	c.watch("pod", pods)
	c.watch("node", core.Nodes().Informer())
	c.watch("pvc", core.PersistentVolumeClaims().Informer())
	c.watch("pv", core.PersistentVolumes().Informer())
	c.watch("csidriver", storage.CSIDrivers().Informer())
	c.watch("va", storage.VolumeAttachments().Informer())
	if !informers.Sync() {
		return
	}
	c.started = time.Now()
	utilruntime.Must(c.recoverState())

	p.Work(c.changes, 1, c.processChange)
	// One worker, as in the real controller: a slow write to one Node holds up every volume.
	p.Work(c.reconciler, 1, func(ctx context.Context, key string) error {
		if strings.HasPrefix(key, pluginPrefix) {
			return c.reconcile(ctx, v1.UniqueVolumeName(key))
		}
		return c.refreshStatus(ctx, c.node(key))
	})
	<-p.Context().Done()
}

// newQueue makes a queue that retries at the real reconciler's next pass. It then slows down,
// which the real one does not, so that a long outage does not use up a run's steps.
func newQueue(p *sim.Process) queue {
	return p.NewQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](loopPeriod, 5*time.Second))
}

func (c *controller) watch(kind string, informer cache.SharedInformer) {
	enqueue := func(object any) {
		key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
		utilruntime.Must(err)
		c.changes.Add(kind + "/" + key)
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
		DeleteFunc: enqueue,
	})
	utilruntime.Must(err)
}

// processChange makes no API calls, so the two states never fall behind the informers.
func (c *controller) processChange(_ context.Context, change string) error {
	switch kind, key, _ := strings.Cut(change, "/"); kind {
	case "pod":
		return c.syncPod(key)
	case "node":
		return c.syncNode(key)
	case "pvc":
		return c.syncPods(podsByClaim, key)
	case "pv":
		if pv, err := c.volumeLister.Get(key); err == nil && pv.Spec.ClaimRef != nil {
			return c.syncPods(podsByClaim, pv.Spec.ClaimRef.Namespace+"/"+pv.Spec.ClaimRef.Name)
		}
	case "csidriver":
		return c.syncAllPods()
	case "va":
		if v := c.byAttachment[key]; v != nil {
			c.wake(v)
		}
	}
	return nil
}

func (c *controller) wake(v *volume) { c.reconciler.Add(string(v.name)) }

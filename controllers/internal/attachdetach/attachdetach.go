// Package attachdetach models the attach-detach controller of kube-controller-manager, with its CSI plugin.
//
// The controller keeps two states in memory. The desired state says which volumes the scheduled pods need on which
// nodes. The actual state says where the controller believes that volumes are attached. It reconciles the two by
// creating and deleting VolumeAttachments, which the external attacher acts on. It coordinates with kubelets through
// two lists in a Node's status: it writes volumesAttached ("you may mount this") and reads volumesInUse ("do not
// detach this").
//
// Four properties of the real controller explain most of what it does:
//
//   - The actual state comes from the results of its own operations. It lists VolumeAttachments only at start-up, and
//     checks them once a minute after that.
//   - Any failed attach or detach leaves the attachment uncertain. An uncertain attachment is attached again if it is
//     desired and detached if not, but it does not keep the volume from being attached to another node.
//   - It has no handlers for PersistentVolumes or CSIDrivers. What it misses that way waits for the populator.
//   - It polls its cache for the attacher's result, for the first time after half a second.
package attachdetach

import (
	"context"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/controllers/internal/changes"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/attach_detach_controller.go: NewAttachDetachController, Run, podAdd,
//     podDelete, nodeAdd, syncPVCByKey
//
// Differs on purpose: the real reconciler goes through every volume ten times a second. This one reconciles a volume
// when something about it changes, or when a timer says that the outcome would now be different. In-tree plugins and
// CSI migration are absent.

// loopPeriod is the pause between two passes of the real reconciler.
const loopPeriod = 100 * time.Millisecond

// changeKind is the kind of the object that was added or updated, or one of the constants below.
type changeKind string

const (
	podDeleted changeKind = "pod-deleted"
	// podLost is a deletion that upstream's handlers do not act on.
	podLost      changeKind = "pod-lost"
	nodeLost     changeKind = "node-lost"
	addingPass   changeKind = "add"
	removingPass changeKind = "remove"
)

func (k changeKind) of(key string) string { return string(k) + "/" + key }

type queue = workqueue.TypedRateLimitingInterface[string]

// The controller needs no locks: the simulator lets one of its workers run at a time.
type controller struct {
	client   kubernetes.Interface
	recorder record.EventRecorder
	started  time.Time
	release  release.Release

	pods             cache.Indexer
	nodeLister       corelisters.NodeLister
	claimLister      corelisters.PersistentVolumeClaimLister
	volumeLister     corelisters.PersistentVolumeLister
	driverLister     storagelisters.CSIDriverLister
	attachmentLister storagelisters.VolumeAttachmentLister

	volumes map[v1.UniqueVolumeName]*volume
	nodes   map[string]*node
	// volumesByPod holds what each pod has added to the desired state, by podID.
	volumesByPod map[string]*podVolumes
	// byAttachment finds a volume by the name of one of its VolumeAttachments.
	byAttachment map[string]*volume

	// changes holds "kind/key" for each change that an informer has reported, and for a populator's pass that is due.
	changes queue
	// reconciler holds names of volumes, and of nodes whose status is out of date.
	reconciler queue
	requests   *requests
	timers     *timers

	adding, removing populatorPass
	populatorTimers  *timers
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
		volumesByPod:     map[string]*podVolumes{},
		release:          p.Release(),
		adding:           populatorPass{addingPass, addPeriod, sets.New[string]()},
		removing:         populatorPass{removingPass, removePeriod, sets.New[string]()},
		byAttachment:     map[string]*volume{},
		changes:          newQueue(p),
		reconciler:       newQueue(p),
		requests:         newRequests(p),
	}
	c.timers = newTimers(p, c.reconciler)
	c.populatorTimers = newTimers(p, c.changes)
	c.watchPods(pods)
	c.watchNodes(core.Nodes().Informer())
	c.watch(names.PVC, core.PersistentVolumeClaims().Informer())
	c.watch(names.PV, core.PersistentVolumes().Informer())
	c.watch(names.CSIDriverKind, storage.CSIDrivers().Informer())
	c.watch(names.VA, storage.VolumeAttachments().Informer())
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

// newQueue makes a queue whose first retry comes at the real reconciler's next pass. Unlike the real reconciler it
// then backs off, so that a long outage does not use up a run's step limit.
func newQueue(p *sim.Process) queue {
	return p.NewQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](loopPeriod, 5*time.Second))
}

func (c *controller) watch(kind changeKind, informer cache.SharedInformer) {
	changes.Enqueue(informer, func(key string) { c.changes.Add(kind.of(key)) })
}

func (c *controller) watchPods(informer cache.SharedInformer) {
	changed := func(object any) { c.changes.Add(changeKind(names.Pod).of(podKey(object.(*v1.Pod)))) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed,
		UpdateFunc: func(before, after any) {
			// After a broken watch, a pod's replacement by another of the same name arrives as an update.
			if old := before.(*v1.Pod); old.UID != after.(*v1.Pod).UID {
				c.changes.Add(podLost.of(podID(old)))
			}
			changed(after)
		},
		DeleteFunc: func(object any) {
			kind := podDeleted
			object, handled := c.unwrapDeletion(object)
			if !handled {
				kind = podLost
			}
			c.changes.Add(kind.of(podID(object.(*v1.Pod))))
		},
	})
	utilruntime.Must(err)
}

func (c *controller) watchNodes(informer cache.SharedInformer) {
	changed := func(object any) { c.changes.Add(changeKind(names.Node).of(object.(*v1.Node).Name)) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
		DeleteFunc: func(object any) {
			object, handled := c.unwrapDeletion(object)
			if handled {
				changed(object)
			} else {
				c.changes.Add(nodeLost.of(object.(*v1.Node).Name))
			}
		},
	})
	utilruntime.Must(err)
}

// unwrapDeletion gives the deleted object, and reports whether upstream's handler acts on the deletion.
func (c *controller) unwrapDeletion(object any) (deleted any, handled bool) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		return tombstone.Obj, c.release.Has(release.AttachDetachHandlesTombstones)
	}
	return object, true
}

// processChange makes no API calls, so the two states never fall behind the informers.
func (c *controller) processChange(_ context.Context, change string) error {
	switch kind, key, _ := strings.Cut(change, "/"); changeKind(kind) {
	case names.Pod:
		c.syncPod(key)
	case podDeleted:
		c.deletePod(key)
	case podLost:
		c.leaveRemovalToPopulator(key)
	case names.Node:
		return c.syncNode(key)
	case nodeLost:
		c.noteNodeGone(c.node(key))
	case names.PVC:
		return c.forPods(podsByClaim, key, c.addPod)
	case names.PV:
		if pv, err := c.volumeLister.Get(key); err == nil && pv.Spec.ClaimRef != nil {
			return c.forPods(podsByClaim, pv.Spec.ClaimRef.Namespace+"/"+pv.Spec.ClaimRef.Name, c.leaveToPopulator)
		}
	case names.CSIDriverKind:
		c.forAllPods(c.leaveToPopulator)
		for _, id := range sortedKeys(c.volumesByPod) {
			c.leaveRemovalToPopulator(id)
		}
	case names.VA:
		if v := c.byAttachment[key]; v != nil {
			c.enqueue(v)
		}
	case addingPass:
		c.addActivePods()
	case removingPass:
		c.removeDeletedPods()
	}
	return nil
}

func (c *controller) enqueue(v *volume) { c.reconciler.Add(string(v.name)) }

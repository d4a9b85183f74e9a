// Package scheduler models the part of kube-scheduler that storage depends on.
//
// A pod passes through two cycles. The scheduling cycle takes one pod at a time and decides from caches alone. It
// filters the nodes, picks one, and assumes the result, so that the next pod sees the node's resources and the chosen
// volumes as taken. The binding cycle runs for many pods at once and makes the writes: a claimRef on each existing
// volume, the selected-node annotation on each claim to provision and, once all those claims are bound, the pod's
// binding. When it fails, the assumptions are dropped, but no write is undone.
//
// The filters, their order and their messages are those of the default profile.
package scheduler

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	storageinformers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/scheduler/scheduler.go: New, Run
//   - pkg/scheduler/schedule_one.go: ScheduleOne, schedulingCycle
//
// Differs on purpose: there is one fixed profile and no plugin framework. Pods have no priority, and none is ever
// preempted.

const (
	volumesByClass    = "class"
	attachmentsByNode = "node"
)

// scheduler needs no lock, because the simulator runs one handler or worker at a time.
type scheduler struct {
	process  *sim.Process
	client   kubernetes.Interface
	recorder record.EventRecorder
	logger   klog.Logger

	pods            corelisters.PodLister
	claims          corelisters.PersistentVolumeClaimLister
	volumes         corelisters.PersistentVolumeLister
	classes         storagelisters.StorageClassLister
	csiNodes        storagelisters.CSINodeLister
	drivers         storagelisters.CSIDriverLister
	volumeIndex     cache.Indexer
	attachmentIndex cache.Indexer
	// capacities is nil until some driver tracks capacity.
	capacities storageinformers.CSIStorageCapacityInformer

	nodeCache      *nodeCache
	assumedClaims  assumed[*v1.PersistentVolumeClaim]
	assumedVolumes assumed[*v1.PersistentVolume]
	queue          *podQueue
	bindings       *bindings
}

// Run is the main function of the scheduler's process. It returns when the process ends.
func Run(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(flushPeriod)
	informers.Select(&v1.Pod{}, "status.phase!=Succeeded,status.phase!=Failed")
	core, storage := informers.Core().V1(), informers.Storage().V1()
	volumes, attachments := core.PersistentVolumes().Informer(), storage.VolumeAttachments().Informer()
	utilruntime.Must(volumes.AddIndexers(cache.Indexers{volumesByClass: classOfVolume}))
	utilruntime.Must(attachments.AddIndexers(cache.Indexers{attachmentsByNode: func(object any) ([]string, error) {
		return []string{object.(*storagev1.VolumeAttachment).Spec.NodeName}, nil
	}}))

	s := &scheduler{
		process:         p,
		client:          p.Client(),
		recorder:        p.Recorder(v1.DefaultSchedulerName),
		logger:          klog.FromContext(p.Context()),
		pods:            core.Pods().Lister(),
		claims:          core.PersistentVolumeClaims().Lister(),
		volumes:         core.PersistentVolumes().Lister(),
		classes:         storage.StorageClasses().Lister(),
		csiNodes:        storage.CSINodes().Lister(),
		drivers:         storage.CSIDrivers().Lister(),
		volumeIndex:     volumes.GetIndexer(),
		attachmentIndex: attachments.GetIndexer(),
		nodeCache:       newNodeCache(),
		assumedClaims:   assumed[*v1.PersistentVolumeClaim]{},
		assumedVolumes:  assumed[*v1.PersistentVolume]{},
		queue:           newPodQueue(p),
		bindings:        &bindings{queue: newQueue(p), byKey: map[string]*binding{}, waiting: newSubscriptions()},
	}
	s.watch(informers)
	if !informers.Sync() {
		return
	}
	p.Work(s.queue.active, 1, s.scheduleOne)
	<-p.Context().Done()
}

type workQueue = workqueue.TypedRateLimitingInterface[string]

func newQueue(p *sim.Process) workQueue {
	return p.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

// scheduleOne is the scheduling cycle.
func (s *scheduler) scheduleOne(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return err
	}
	alive := s.awaitCapacities()
	if !alive {
		return nil
	}
	pod := s.cachedPod(name.Namespace, name.Name)
	if pod == nil || !schedulable(pod) || s.nodeCache.placed[pod.UID] != nil {
		return nil
	}
	if pod.DeletionTimestamp != nil {
		s.recorder.Eventf(pod, v1.EventTypeWarning, "FailedScheduling", "skip schedule deleting pod: %s", key)
		return nil
	}

	s.logger.V(3).Info("Attempting to schedule pod", "pod", klog.KObj(pod))
	result, noFit, err := s.schedulePod(pod)
	if err == nil && noFit == nil {
		err = s.reserve(pod, result)
	}
	switch {
	case err != nil:
		s.queue.backOff(key)
		s.reportFailure(ctx, pod, v1.PodReasonSchedulerError, err.Error())
	case noFit != nil:
		s.queue.markUnschedulable(key, noFit.events)
		s.reportFailure(ctx, pod, v1.PodReasonUnschedulable, noFit.message)
	}
	return nil
}

func schedulable(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Spec.SchedulerName == v1.DefaultSchedulerName && len(pod.Spec.SchedulingGates) == 0
}

// cachedPod is nil for a pod that is gone or has finished.
func (s *scheduler) cachedPod(namespace, name string) *v1.Pod {
	pod, err := s.pods.Pods(namespace).Get(name)
	if err != nil {
		return nil
	}
	return pod
}

// release frees the resources that a pod has on its node.
func (s *scheduler) release(uid types.UID) {
	removed := s.nodeCache.remove(uid)
	if removed {
		s.notify(podRemoved)
	}
}

// notify queues the pods that are waiting for any of the events.
func (s *scheduler) notify(events ...clusterEvent) {
	for _, event := range events {
		s.queue.wake(event)
		s.bindings.wake(event)
	}
}

// cancelTimer keeps Settle from waiting for a key's delay. A queue cannot cancel a timer, but an earlier timer for
// the same key replaces it.
func cancelTimer(q workQueue, key string) { q.AddAfter(key, time.Nanosecond) }

func objectKey(namespace, name string) string { return namespace + "/" + name }

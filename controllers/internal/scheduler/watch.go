package scheduler

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/scheduler/eventhandlers.go: addAllEventHandlers
//   - pkg/scheduler/framework/plugins/volumebinding/volume_binding.go: EventsToRegister
//   - pkg/scheduler/framework/plugins/nodevolumelimits/csi.go: EventsToRegister
//
// Differs on purpose: the pod informer's resync does the periodic flush of unschedulable pods, so that it needs no
// timer that Settle would wait for.

// watch adds the handlers that update the caches and queue the pods that wait for a change.
func (s *scheduler) watch(informers *sim.Informers) {
	core, storage := informers.Core().V1(), informers.Storage().V1()
	onChange(core.Pods().Informer(), flushPeriod, s.podChanged)
	onChange(core.Nodes().Informer(), 0, s.nodeChanged)
	onChange(core.PersistentVolumeClaims().Informer(), 0, s.claimChanged)
	onChange(core.PersistentVolumes().Informer(), 0, s.volumeChanged)
	onChange(storage.StorageClasses().Informer(), 0, func(_, class *storagev1.StorageClass) {
		if class != nil {
			s.notify(classChanged)
		}
	})
	onChange(storage.CSINodes().Informer(), 0, func(_, csiNode *storagev1.CSINode) {
		if csiNode != nil {
			s.notify(limitsChanged)
		}
	})
	onChange(storage.CSIDrivers().Informer(), 0, func(old, driver *storagev1.CSIDriver) {
		if tracksCapacity(driver) {
			s.watchCapacities()
		}
		if old != nil {
			s.notify(limitsChanged)
		}
	})
	onChange(storage.VolumeAttachments().Informer(), 0, func(_, attachment *storagev1.VolumeAttachment) {
		if attachment == nil {
			s.notify(limitsChanged)
		}
	})
}

// onChange calls changed with a nil old for an addition, and a nil current for a deletion.
func onChange[T any](informer cache.SharedInformer, resync time.Duration, changed func(old, current *T)) {
	_, err := informer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(*T)) },
		UpdateFunc: func(old, object any) { changed(old.(*T), object.(*T)) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			changed(object.(*T), nil)
		},
	}, resync)
	utilruntime.Must(err)
}

func (s *scheduler) podChanged(old, pod *v1.Pod) {
	// After a relist, a pod and its successor of the same name arrive as one update.
	if old != nil && (pod == nil || pod.UID != old.UID) {
		s.podDeleted(old)
		old = nil
	}
	if pod == nil {
		return
	}
	key := objectKey(pod.Namespace, pod.Name)
	switch {
	case old != nil && old.ResourceVersion == pod.ResourceVersion:
		s.queue.flush(key)
	case pod.Spec.NodeName != "":
		s.queue.forget(key)
		s.nodeCache.place(pod, pod.Spec.NodeName)
		if old == nil || old.Spec.NodeName == "" {
			s.notify(podPlaced)
		} else if !maps.Equal(old.Labels, pod.Labels) {
			s.notify(podRemoved)
		}
	case !schedulable(pod):
	case old == nil || !schedulable(old):
		s.queue.active.Add(key)
	// A deletion moves the generation too, so the spec itself is compared.
	case !equality.Semantic.DeepEqual(old.Spec, pod.Spec) || !maps.Equal(old.Labels, pod.Labels):
		s.queue.activate(key)
	}
}

func (s *scheduler) podDeleted(pod *v1.Pod) {
	key := objectKey(pod.Namespace, pod.Name)
	s.queue.forget(key)
	s.notify(podEvent(key))
	// If the pod is in a binding cycle, that cycle releases its resources when it notices the deletion.
	if pod.Spec.NodeName != "" || s.bindings.byKey[bindingKey(pod)] == nil {
		s.release(pod.UID)
	}
}

func (s *scheduler) nodeChanged(old, node *v1.Node) {
	if node == nil {
		s.nodeCache.removeNode(old.Name)
		s.notify(nodeEvent(old.Name))
		return
	}
	s.nodeCache.setNode(node)
	if old == nil || !maps.Equal(old.Labels, node.Labels) || !equality.Semantic.DeepEqual(old.Spec, node.Spec) ||
		!equality.Semantic.DeepEqual(old.Status.Allocatable, node.Status.Allocatable) {
		s.notify(nodesChanged, nodeEvent(node.Name))
	}
}

func (s *scheduler) claimChanged(old, claim *v1.PersistentVolumeClaim) {
	if claim == nil {
		claim = old
	} else if old != nil && old.ResourceVersion == claim.ResourceVersion {
		return
	}
	s.assumedClaims.drop(claim)
	s.notify(claimEvent(claim.Namespace, claim.Name))
}

func (s *scheduler) volumeChanged(old, volume *v1.PersistentVolume) {
	if old != nil && volume != nil && old.ResourceVersion == volume.ResourceVersion {
		return
	}
	if volume != nil && volume.Spec.ClaimRef == nil {
		s.notify(volumeFreed)
	}
	for _, version := range []*v1.PersistentVolume{old, volume} {
		if version == nil {
			continue
		}
		s.assumedVolumes.drop(version)
		s.notify(volumeEvent(version.Name))
		if claim := version.Spec.ClaimRef; claim != nil {
			s.notify(claimEvent(claim.Namespace, claim.Name))
		}
	}
}

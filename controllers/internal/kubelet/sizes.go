package kubelet

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go: checkVolumeFSResize, ReprocessPod
//   - pkg/kubelet/volumemanager/cache/actual_state_of_world.go: volumeNeedsExpansion, InitializeClaimSize,
//     MarkForInUseExpansionError
//
// Differs on purpose: a kubelet watches neither claims nor volumes. It reads them again each time it syncs a pod, and
// so learns up to a minute late that a volume has grown. The model keeps that delay, without jitter, but uses
// untraced watches to skip the reads that would find nothing new.

// syncPeriod is the default of --sync-frequency. The real kubelet adds up to 50% of jitter.
const syncPeriod = time.Minute

// sizes is what the volume manager believes about a volume's size.
type sizes struct {
	// desired is the PV's capacity. actual starts as the claim's, and follows each online expansion.
	desired, actual resource.Quantity
	claim           cache.ObjectName
	// tried is set while another attempt would read the same claim and do the same.
	tried bool
	// inUse is set once the driver has refused to expand the volume while it is mounted.
	inUse bool
	retry backoff
}

func (s *sizes) update(spec *volumeSpec) {
	if spec.pv == nil || spec.driver == "" || spec.readOnly && !s.desired.IsZero() {
		return
	}
	s.claim = cache.NewObjectName(spec.pv.Spec.ClaimRef.Namespace, spec.pv.Spec.ClaimRef.Name)
	s.desired, s.tried = *spec.pv.Spec.Capacity.Storage(), false
	if s.actual.IsZero() {
		s.actual = spec.claimCapacity
	}
}

func (s *sizes) needsExpansion() bool {
	return !s.inUse && !s.actual.IsZero() && s.desired.Cmp(s.actual) > 0
}

// capacities holds each PV's current size in bytes, from an untraced watch. It only decides when the kubelet reads a
// PV. The kubelet acts on what that read returns.
type capacities struct {
	mutex sync.Mutex
	bytes map[types.UID]int64
}

func (c *capacities) update(event watch.Event) (grown bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	pv := event.Object.(*v1.PersistentVolume)
	if event.Type == watch.Deleted {
		delete(c.bytes, pv.UID)
		return false
	}
	before, known := c.bytes[pv.UID]
	size := pv.Spec.Capacity[v1.ResourceStorage]
	if !known || size.Value() != before {
		c.bytes[pv.UID] = size.Value()
	}
	return known && size.Value() > before
}

func (c *capacities) exceed(pv *v1.PersistentVolume) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.bytes[pv.UID] > pv.Spec.Capacity.Storage().Value()
}

func (k *kubelet) watchResizes(volumes, claims *workers) {
	k.capacities.bytes = map[types.UID]int64{}
	k.process.WatchUntraced(v1.SchemeGroupVersion.WithResource("persistentvolumes"), func(event watch.Event) {
		grown := k.capacities.update(event)
		if grown {
			volumes.add("grown")
		}
	})
	k.process.WatchUntraced(v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), func(event watch.Event) {
		if claim := event.Object.(*v1.PersistentVolumeClaim); hasResizeStatus(claim) {
			claims.add(cache.MetaObjectToName(claim).String())
		}
	})
}

func (k *kubelet) observeGrowth(string) {
	for uid, p := range k.pods {
		if len(k.grownVolumes(p)) > 0 {
			k.podWorkers.add(string(uid))
		}
	}
}

// observeClaim retries an expansion when its claim changes. The real reconciler notices the change because it reads
// the claim ten times a second.
func (k *kubelet) observeClaim(key string) {
	for name, v := range k.volumes {
		if v.size.needsExpansion() && v.size.claim.String() == key {
			v.size.tried = false
			k.volumeWorkers.add(string(name))
		}
	}
}

// grownVolumes lists the pod's volumes whose PV is larger than when it was read.
func (k *kubelet) grownVolumes(p *pod) (sources []v1.Volume) {
	for _, source := range p.object.Spec.Volumes {
		v := p.volumes[source.Name]
		if v == nil || v.driver == "" || v.inline || p.finalPhase != "" {
			continue
		}
		if spec := v.mounts[p.object.UID].spec; !spec.lookupFailed && k.capacities.exceed(spec.pv) {
			sources = append(sources, source)
		}
	}
	return sources
}

// resync looks a pod's grown volumes up again if its periodic sync is due, and says when to come back.
func (k *kubelet) resync(ctx context.Context, p *pod) (again time.Duration) {
	if len(k.grownVolumes(p)) > 0 && !p.nextSync.IsZero() && !p.nextSync.After(time.Now()) {
		p.nextSync = time.Time{}
		for _, source := range k.grownVolumes(p) {
			var failure apierrors.APIStatus
			switch spec, err := k.createVolumeSpec(ctx, p.object, source); {
			case ctx.Err() != nil || p.finalPhase != "":
				return 0
			case err == nil && spec.name == p.volumes[source.Name].name:
				k.addPodToVolume(spec, p.object.UID)
			case errors.As(err, &failure) && !apierrors.IsNotFound(err):
				klog.FromContext(ctx).Error(err, "Error processing volume", "pod", klog.KObj(p.object), "volumeName", source.Name)
			default:
				// The claim is gone or has lost its finalizer. Every later sync would fail too, so the volume is never expanded on
				// this node.
				klog.FromContext(ctx).Error(err, "Error processing volume", "pod", klog.KObj(p.object), "volumeName", source.Name)
				p.volumes[source.Name].mounts[p.object.UID].spec.lookupFailed = true
			}
		}
	}
	if len(k.grownVolumes(p)) == 0 {
		p.nextSync = time.Time{}
		return 0
	}
	if p.nextSync.IsZero() {
		p.nextSync = time.Now().Add(syncPeriod - time.Since(p.seen)%syncPeriod)
	}
	return max(time.Until(p.nextSync), time.Nanosecond)
}

// Package kubelet models the storage part of a kubelet.
//
// It has the same parts as the real one, and they run concurrently as they do there:
//
//   - Pod workers (pods.go) admit a pod, look up its volumes, and start its containers once all are mounted.
//   - The volume manager (volumes.go) reconciles what is mounted with what pods need. A call whose outcome is unknown
//     leaves the mount uncertain. An uncertain mount is mounted again if a pod needs it, and unmounted if not. The
//     volume manager also expands a volume that has grown, while mounting it or under a running pod.
//   - The status manager (status.go) writes pod status, and removes a deleted pod once it has no mounts.
//   - Periodic calls (periodic.go) publish a volume again for a driver that asks for it, and collect statistics.
//   - The plugin manager (plugins.go) registers CSI drivers in the Node and the CSINode.
//
// The kubelet and the attach-detach controller coordinate through two lists in the Node's status. The kubelet adds a
// volume to volumesInUse, then looks for it in volumesAttached, and only then mounts it. The controller does not
// detach a volume that is in use.
package kubelet

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/tools/record"

	"github.com/csisim/csisim/controllers/internal/changes"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/kubelet/kubelet.go: NewMainKubelet, Run
//   - pkg/kubelet/volumemanager/volume_manager.go: NewVolumeManager, Run
//   - pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go: Run
//
// Differs on purpose: where the real kubelet polls, the model reacts to the change that the poll would find. There is
// no container runtime, and there are no images, probes or evictions.

// populatorPeriod is how long a real kubelet that has just started leaves its volumes alone. A plugin that is running
// usually registers in that time.
const populatorPeriod = 100 * time.Millisecond

// kubelet is the state that is lost when the process dies. It needs no lock, because the simulator runs one worker at
// a time. The exception is a crash, which unblocks all workers at once. So a worker that returns from a call checks
// its context before it touches anything here or on the Machine.
type kubelet struct {
	machine  *Machine
	process  *sim.Process
	client   kubernetes.Interface
	recorder record.EventRecorder

	podLister    corelisters.PodLister
	nodeLister   corelisters.NodeLister
	driverLister storagelisters.CSIDriverLister

	node    nodeState
	pods    map[types.UID]*pod
	podUIDs map[string]types.UID
	volumes map[v1.UniqueVolumeName]*volume
	// plugins is keyed by process name. drivers is keyed by driver name, and holds nil for a driver that has
	// deregistered.
	plugins map[string]*plugin
	drivers map[string]*registration
	// failedExpansions holds the volumes that NodeExpandVolume has ever failed on.
	failedExpansions map[v1.UniqueVolumeName]bool
	capacities       capacities

	podWorkers, statusWorkers, volumeWorkers, pluginWorkers, nodeWorker, csiNodeWorker *workers
	unpublishWorkers, remountWorkers, statsWorkers                                     *workers
}

// Run is the main function of the kubelet's process. It returns when the process ends.
func (m *Machine) Run(p *sim.Process) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	informers.Select(&v1.Pod{}, "spec.nodeName="+m.name)
	informers.Select(&v1.Node{}, "metadata.name="+m.name)
	pods, nodes, drivers := informers.Core().V1().Pods(), informers.Core().V1().Nodes(), informers.Storage().V1().CSIDrivers()
	k := &kubelet{
		machine: m, process: p, client: p.Client(), recorder: p.Recorder("kubelet"),
		podLister: pods.Lister(), nodeLister: nodes.Lister(), driverLister: drivers.Lister(),
		pods: map[types.UID]*pod{}, podUIDs: map[string]types.UID{}, volumes: map[v1.UniqueVolumeName]*volume{},
		plugins: map[string]*plugin{}, drivers: map[string]*registration{}, failedExpansions: map[v1.UniqueVolumeName]bool{},
	}
	podChanges, nodeChanges := newObserver(p, k.observePod), newObserver(p, k.observeNode)
	driverChanges, pluginChanges := newObserver(p, k.observeCSIDriver), newObserver(p, k.observePlugin)
	k.nodeWorker, k.csiNodeWorker = newWorkers(p, k.syncNode), newWorkers(p, k.syncCSINode)
	k.pluginWorkers, k.podWorkers = newWorkers(p, k.syncPlugin), newWorkers(p, k.syncPod)
	k.statusWorkers, k.volumeWorkers = newWorkers(p, k.syncStatus), newWorkers(p, k.syncVolume)
	k.unpublishWorkers = newWorkers(p, k.syncUnpublish)
	k.remountWorkers, k.statsWorkers = newObserver(p, k.requestRepublish), newWorkers(p, k.syncStats)
	secretChanges := newObserver(p, k.restartAllRounds)
	p.WatchUntraced(v1.SchemeGroupVersion.WithResource("secrets"), func(watch.Event) { secretChanges.add("changed") })
	growth, claimChanges := newObserver(p, k.observeGrowth), newObserver(p, k.observeClaim)
	k.watchResizes(growth, claimChanges)
	changes.Enqueue(pods.Informer(), podChanges.add)
	changes.Enqueue(nodes.Informer(), nodeChanges.add)
	changes.Enqueue(drivers.Informer(), driverChanges.add)
	if !informers.Sync() {
		return
	}
	registered := k.registerNode(p.Context())
	if !registered {
		return
	}

	// All pods must be known before reconstruction, or their volumes would be taken for orphans and unmounted.
	for _, key := range pods.Informer().GetStore().ListKeys() {
		k.observePod(key)
	}
	k.reconstruct()
	p.OnPeerChange(func(name string) {
		if slices.Contains(m.plugins(), name) {
			pluginChanges.add(name)
		}
	})
	for _, name := range m.plugins() {
		pluginChanges.add(name)
	}
	for _, each := range []*workers{
		podChanges, nodeChanges, driverChanges, pluginChanges, growth, claimChanges,
		k.nodeWorker, k.csiNodeWorker, k.pluginWorkers, k.podWorkers, k.statusWorkers,
		k.unpublishWorkers, k.remountWorkers, k.statsWorkers, secretChanges,
	} {
		each.addWorker()
	}
	// Only a kubelet that has work from the start needs the delay, and a new cluster would be slower for it.
	if len(k.pods)+len(k.volumes) > 0 && !p.Sleep("first look at the pods' volumes", populatorPeriod) {
		return
	}
	k.volumeWorkers.addWorker()
	<-p.Context().Done()
}

// newObserver makes workers that copy a change into the kubelet's state. They make no calls, so that state never
// falls behind the informers.
func newObserver(p *sim.Process, observe func(key string)) *workers {
	return newWorkers(p, func(_ context.Context, key string) (time.Duration, error) {
		observe(key)
		return 0, nil
	})
}

// observeCSIDriver queues everything that depends on a CSIDriver's settings.
func (k *kubelet) observeCSIDriver(driver string) {
	for name, volume := range k.volumes {
		if volume.driver == driver {
			k.volumeWorkers.add(string(name))
			k.enqueuePods(volume)
			k.nodeWorker.add(k.machine.name)
		}
	}
	if registered := k.drivers[driver]; registered != nil {
		k.scheduleRefresh(registered)
	}
	k.restartAllRounds(driver)
}

// csiDriver gives the driver's CSIDriver object, or nil.
func (k *kubelet) csiDriver(name string) *storagev1.CSIDriver {
	driver, err := k.driverLister.Get(name)
	if err != nil {
		return nil
	}
	return driver
}

// newer gives the later of two versions of an object. It is needed because the reply to a write can be ahead of the
// informer.
func newer[T metav1.Object](known, seen T) T {
	order, err := resourceversion.CompareResourceVersion(seen.GetResourceVersion(), known.GetResourceVersion())
	if err == nil && order < 0 {
		return known
	}
	return seen
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

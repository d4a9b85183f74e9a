// Package workloads models the controllers of kube-controller-manager that make and remove
// pods and claims for the user: StatefulSet, Deployment, ReplicaSet, DaemonSet, Job, CronJob, generic ephemeral
// volumes, the garbage collector and namespace deletion.
//
// None of them touches a volume. They matter to storage for the order in which they act: a
// StatefulSet replaces a pod only once the old one is gone, a Deployment starts the new pod
// first, and claims are deleted not by their controllers but through owner references.
package workloads

import (
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Upstream:
//   - cmd/kube-controller-manager/app/apps.go: startStatefulSetController, startDeploymentController,
//     startReplicaSetController, startDaemonSetController
//   - cmd/kube-controller-manager/app/batch.go: startJobController, startCronJobController
//   - cmd/kube-controller-manager/app/core.go: startEphemeralVolumeController, startGarbageCollectorController,
//     startNamespaceController
//
// Differs on purpose: the process starts only when an object needs it. A controller skips a sync while its cache is
// behind its own last write, where upstream would run into a Conflict.

// shared is what the controllers have in common.
type shared struct {
	process *sim.Process
	client  kubernetes.Interface
	// kinds is everything that the API server serves, and watched the part with informers.
	kinds, watched []*kind
	// related holds the names of kinds that have had an owner or a dependent.
	related sync.Map

	pods, claims, namespaces, statefulSets, revisions, deployments, replicaSets *kind
	nodes, daemonSets, jobs, cronJobs                                           *kind

	loops []*loop
	// replaced holds the resourceVersions that our own writes have put out of date.
	replaced map[types.UID]string
}

// Run is the main function of the process. It returns when the process ends.
func Run(p *sim.Process) {
	c := &shared{process: p, client: p.Client(), replaced: map[types.UID]string{}}
	if err := c.discover(); err != nil {
		p.Exit(err.Error())
	}
	informers := p.Informers(0)
	c.watchKinds(informers)
	c.watchMoreKinds(informers)

	addStatefulSetController(c)
	addDeploymentController(c)
	addReplicaSetController(c)
	addDaemonSetController(c)
	addJobController(c)
	addCronJobController(c)
	addEphemeralController(c)
	addGarbageCollector(c, informers)
	addNamespaceController(c)
	if !informers.Sync() {
		return
	}
	for _, l := range c.loops {
		p.Work(l.queue, workers, l.process)
	}
	<-p.Context().Done()
}

// Needed reports whether a write gives these controllers something to do. The process need not start before the first
// such write, because it finds all its work in its initial lists.
func Needed(change trace.Change) bool {
	switch after := change.After.(type) {
	case nil:
		_, isNode := change.Before.(*v1.Node)
		return isNode
	case *appsv1.StatefulSet, *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.DaemonSet, *batchv1.Job, *batchv1.CronJob:
		return true
	case *v1.Namespace:
		if after.DeletionTimestamp != nil {
			return true
		}
	case *v1.Pod:
		if hasEphemeralVolume(after) {
			return true
		}
	}
	after, ok := change.After.(metav1.Object)
	if !ok {
		return false
	}
	_, isCSINode := after.(*storagev1.CSINode)
	return orphaning(after) || awaitingDependents(after) ||
		slices.ContainsFunc(after.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return !isCSINode || owner.Kind != "Node" || owner.Name != after.GetName()
		})
}

// recordWrite remembers the version that a successful write has replaced, so that no decision is made from it. It
// returns err.
func (c *shared) recordWrite(before, after metav1.Object, err error) error {
	if err == nil && before.GetResourceVersion() != after.GetResourceVersion() {
		c.replaced[before.GetUID()] = before.GetResourceVersion()
	}
	return err
}

// isStale reports whether the cached object is the version that a write of these controllers has replaced. The
// informer will then queue the object again.
func (c *shared) isStale(cached metav1.Object) bool {
	if c.replaced[cached.GetUID()] == cached.GetResourceVersion() {
		return true
	}
	delete(c.replaced, cached.GetUID())
	return false
}

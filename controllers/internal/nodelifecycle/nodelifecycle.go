// Package nodelifecycle models the three controllers of kube-controller-manager that remove pods from a lost node,
// and so decide when its volumes can move:
//
//   - The node lifecycle controller sets the conditions of a node whose kubelet is down to Unknown, and turns a
//     node's conditions into taints.
//   - The taint eviction controller deletes pods that do not tolerate a NoExecute taint. That only starts their
//     termination, which a dead kubelet never finishes.
//   - The pod garbage collector deletes such pods by force, but only if the Node is deleted or has the out-of-service
//     taint.
package nodelifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/controller/nodelifecycle/node_lifecycle_controller.go: NewNodeLifecycleController, Run
//   - pkg/controller/tainteviction/taint_eviction.go: New, Run
//   - pkg/controller/podgc/gc_controller.go: NewPodGC, Run
//
// Differs on purpose: the node lifecycle controller and the pod garbage collector poll upstream. The models compute
// which poll would find something, and run only at that time.

const podsByNode = "node"

type queue = workqueue.TypedRateLimitingInterface[string]

// shared is what the three controllers have in common.
type shared struct {
	process *sim.Process
	client  kubernetes.Interface
	nodes   cache.Indexer
	pods    cache.Indexer
	started time.Time
}

// Run is the main function of the process. It returns when the process ends.
//
// Heartbeats are not modelled. Instead silent reports whether a node's kubelet is down, and
// is asked again whenever a process starts or dies.
func Run(p *sim.Process, silent func(node string) bool) {
	p.ShareWatchedObjects()
	informers := p.Informers(0)
	nodes, pods := informers.For(&v1.Node{}), informers.For(&v1.Pod{})
	utilruntime.Must(pods.AddIndexers(cache.Indexers{podsByNode: func(object any) ([]string, error) {
		return []string{object.(*v1.Pod).Spec.NodeName}, nil
	}}))
	c := &shared{process: p, client: p.Client(), nodes: nodes.GetIndexer(), pods: pods.GetIndexer(), started: time.Now()}
	monitor, evictor, collector := newMonitor(c, silent), newEvictor(c), newCollector(c)

	onChange(nodes, func(old, node *v1.Node) {
		monitor.nodeQueue.Add(node.Name)
		if old != nil && old.UID == node.UID && readiness(old) == readiness(node) &&
			equality.Semantic.DeepEqual(old.Spec.Taints, node.Spec.Taints) {
			return
		}
		for _, key := range c.podsOn(node.Name) {
			monitor.podQueue.Add(key)
			evictor.queue.Add(key)
			collector.queue.Add(key)
		}
	})
	onChange(pods, func(_, pod *v1.Pod) {
		key := cache.MetaObjectToName(pod).String()
		monitor.podQueue.Add(key)
		evictor.queue.Add(key)
		collector.queue.Add(key)
	})
	if !informers.Sync() {
		return
	}
	monitor.start()
	p.Work(evictor.queue, 8, evictor.sync)
	p.Work(collector.queue, 1, collector.sync)
	<-p.Context().Done()
}

// onChange calls changed for every event. old is nil for a creation and for a deletion.
func onChange[T any](informer cache.SharedInformer, changed func(old, object *T)) {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(nil, object.(*T)) },
		UpdateFunc: func(old, object any) { changed(old.(*T), object.(*T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			changed(nil, object.(*T))
		},
	})
	utilruntime.Must(err)
}

func (c *shared) newQueue() queue {
	return c.process.NewQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

func (c *shared) node(name string) *v1.Node { return cached[v1.Node](c.nodes, name) }
func (c *shared) pod(key string) *v1.Pod    { return cached[v1.Pod](c.pods, key) }

func cached[T any](store cache.Store, key string) *T {
	object, _, err := store.GetByKey(key)
	utilruntime.Must(err)
	typed, _ := object.(*T)
	return typed
}

func (c *shared) podsOn(node string) []string {
	keys, err := c.pods.IndexKeys(podsByNode, node)
	utilruntime.Must(err)
	return keys
}

// nextPoll is when a controller that polls with this period would next look.
func (c *shared) nextPoll(period time.Duration) time.Time {
	return c.started.Add(time.Since(c.started).Truncate(period) + period)
}

package scheduler

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
)

// Upstream:
//   - pkg/scheduler/backend/cache/cache.go: AssumePod, ForgetPod, AddPod, RemovePod, AddNode, RemoveNode
//   - pkg/scheduler/util/assumecache/assume_cache.go: Assume, Restore
//
// Differs on purpose: there are no snapshots of the cache, because nothing else runs during a scheduling cycle.

// nodeCache holds the nodes and the pods on them, whether bound or only assumed.
type nodeCache struct {
	// nodes is sorted by name.
	nodes []*nodeInfo
	// byName also has the nodes that are gone, or not yet seen, but have pods.
	byName map[string]*nodeInfo
	placed map[types.UID]*placedPod
	// withAntiAffinity is the placed pods that have required anti-affinity.
	withAntiAffinity map[types.UID]*placedPod
	// claimUsers counts the placed pods that name each claim.
	claimUsers map[string]int
}

type nodeInfo struct {
	node      *v1.Node
	pods      map[types.UID]*placedPod
	requested requests
}

type placedPod struct {
	pod          *v1.Pod
	on           *nodeInfo
	requests     requests
	antiAffinity []affinityTerm
}

type requests struct{ milliCPU, memory int64 }

func requestsOf(pod *v1.Pod) requests {
	total := resource.PodRequests(pod, resource.PodResourcesOptions{})
	return requests{milliCPU: total.Cpu().MilliValue(), memory: total.Memory().Value()}
}

func newNodeCache() *nodeCache {
	return &nodeCache{
		byName:           map[string]*nodeInfo{},
		placed:           map[types.UID]*placedPod{},
		withAntiAffinity: map[types.UID]*placedPod{},
		claimUsers:       map[string]int{},
	}
}

func (c *nodeCache) info(name string) *nodeInfo {
	if c.byName[name] == nil {
		c.byName[name] = &nodeInfo{pods: map[types.UID]*placedPod{}}
	}
	return c.byName[name]
}

func (c *nodeCache) setNode(node *v1.Node) {
	info := c.info(node.Name)
	if info.node == nil {
		at, _ := slices.BinarySearchFunc(c.nodes, node.Name, func(other *nodeInfo, name string) int {
			return cmp.Compare(other.node.Name, name)
		})
		c.nodes = slices.Insert(c.nodes, at, info)
	}
	info.node = node
}

func (c *nodeCache) removeNode(name string) {
	c.info(name).node = nil
	c.nodes = slices.DeleteFunc(c.nodes, func(info *nodeInfo) bool { return info.node == nil })
}

func (c *nodeCache) place(pod *v1.Pod, node string) {
	c.remove(pod.UID)
	placed := &placedPod{pod: pod, on: c.info(node), requests: requestsOf(pod), antiAffinity: antiAffinityOf(pod)}
	c.placed[pod.UID], placed.on.pods[pod.UID] = placed, placed
	if len(placed.antiAffinity) > 0 {
		c.withAntiAffinity[pod.UID] = placed
	}
	c.count(placed, 1)
}

func (c *nodeCache) remove(uid types.UID) bool {
	placed := c.placed[uid]
	if placed == nil {
		return false
	}
	delete(c.placed, uid)
	delete(c.withAntiAffinity, uid)
	delete(placed.on.pods, uid)
	c.count(placed, -1)
	return true
}

func (c *nodeCache) count(placed *placedPod, sign int) {
	placed.on.requested.milliCPU += int64(sign) * placed.requests.milliCPU
	placed.on.requested.memory += int64(sign) * placed.requests.memory
	for _, volume := range placed.pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			key := objectKey(placed.pod.Namespace, source.ClaimName)
			c.claimUsers[key] += sign
			if c.claimUsers[key] == 0 {
				delete(c.claimUsers, key)
			}
		}
	}
}

// assumed holds objects as they will be once a binding cycle has written them. Each hides
// the informer's version until the informer brings a newer one.
type assumed[T metav1.Object] map[types.UID]T

func (a assumed[T]) add(object T)  { a[object.GetUID()] = object }
func (a assumed[T]) drop(object T) { delete(a, object.GetUID()) }

func (a assumed[T]) latest(object T) T {
	if assumedVersion, ok := a[object.GetUID()]; ok {
		return assumedVersion
	}
	return object
}

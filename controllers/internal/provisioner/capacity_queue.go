package provisioner

import (
	"fmt"
	"sync"
	"time"

	"github.com/kubernetes-csi/external-provisioner/v6/pkg/capacity"
	"github.com/kubernetes-csi/external-provisioner/v6/pkg/capacity/topology"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - external-provisioner/pkg/capacity/capacity.go: NewCentralCapacityController, processNextWorkItem
//
// Differs on purpose: the controller gets one of the simulator's work queues, which sorts its keys so that runs
// repeat.

// capacityQueue adapts the capacity controller's keys to the simulator's queue, whose keys are strings. Upstream's
// keys hold pointers, so its queue never merges two requests for the same work. To keep that, each key gets a name
// with a sequence number.
type capacityQueue struct {
	sidecar.Queue
	process *sim.Process

	mutex    sync.Mutex
	names    map[capacity.QueueKey]string
	keys     map[string]capacity.QueueKey
	requests map[string]int
}

func newCapacityQueue(p *sim.Process, queue sidecar.Queue) *capacityQueue {
	return &capacityQueue{
		Queue: queue, process: p,
		names: map[capacity.QueueKey]string{}, keys: map[string]capacity.QueueKey{}, requests: map[string]int{},
	}
}

// describe gives the part of a key's name that says what work it asks for.
func (q *capacityQueue) describe(key capacity.QueueKey) string {
	if obsolete := *sidecar.Field[*storagev1.CSIStorageCapacity](q.process, &key, "capacity"); obsolete != nil {
		return "delete " + obsolete.Name
	}
	class := *sidecar.Field[string](q.process, &key, "item", "storageClassName")
	segment := *sidecar.Field[*topology.Segment](q.process, &key, "item", "segment")
	return "refresh " + class + " " + segment.SimpleString()
}

func (q *capacityQueue) name(key capacity.QueueKey) string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	name, ok := q.names[key]
	if !ok {
		describe := q.describe(key)
		q.requests[describe]++
		name = fmt.Sprintf("%s #%09d", describe, q.requests[describe])
		q.names[key], q.keys[name] = name, key
	}
	return name
}

func (q *capacityQueue) Add(key capacity.QueueKey) {
	// Upstream logs each key while it ranges over a map, so the lines must be sorted.
	q.process.SortRepeatedLogs()
	q.Queue.Add(q.name(key))
}

func (q *capacityQueue) Get() (capacity.QueueKey, bool) {
	name, closed := q.Queue.Get()
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.keys[name], closed
}

// Forget drops the name of a refresh. Only a deletion's key can be in the queue a second time.
func (q *capacityQueue) Forget(key capacity.QueueKey) {
	name := q.name(key)
	q.Queue.Forget(name)
	if *sidecar.Field[*capacity.WorkItem](q.process, &key, "item") != nil {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		delete(q.names, key)
		delete(q.keys, name)
	}
}

func (q *capacityQueue) Done(key capacity.QueueKey)           { q.Queue.Done(q.name(key)) }
func (q *capacityQueue) AddRateLimited(key capacity.QueueKey) { q.Queue.AddRateLimited(q.name(key)) }
func (q *capacityQueue) NumRequeues(key capacity.QueueKey) int {
	return q.Queue.NumRequeues(q.name(key))
}

func (q *capacityQueue) AddAfter(key capacity.QueueKey, delay time.Duration) {
	q.Queue.AddAfter(q.name(key), delay)
}

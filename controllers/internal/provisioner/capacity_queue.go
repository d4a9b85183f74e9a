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

// capacityQueue puts the capacity controller's keys behind the world's gate, which sorts them by name.
// The keys are pointers, so upstream's queue never merges two requests for the same work. Nor does this one.
type capacityQueue struct {
	sidecar.Queue
	process *sim.Process

	mutex    sync.Mutex
	names    map[capacity.QueueKey]string
	keys     map[string]capacity.QueueKey
	requests map[string]int
}

func newCapacityQueue(p *sim.Process, gated sidecar.Queue) *capacityQueue {
	return &capacityQueue{
		Queue: gated, process: p,
		names: map[capacity.QueueKey]string{}, keys: map[string]capacity.QueueKey{}, requests: map[string]int{},
	}
}

// work says what a key asks for.
func (q *capacityQueue) work(key capacity.QueueKey) string {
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
		work := q.work(key)
		q.requests[work]++
		name = fmt.Sprintf("%s #%09d", work, q.requests[work])
		q.names[key], q.keys[name] = name, key
	}
	return name
}

func (q *capacityQueue) Add(key capacity.QueueKey) {
	// Upstream logs each key as it ranges over a map.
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

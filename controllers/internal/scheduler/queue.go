package scheduler

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - pkg/scheduler/backend/queue/scheduling_queue.go: AddUnschedulableIfNotPresent, MoveAllToActiveOrBackoffQueue,
//     flushUnschedulablePodsLeftover
//   - pkg/scheduler/backend/queue/backoff_queue.go: calculateBackoffDuration
//
// Differs on purpose: queueing hints are a fixed set of events, and an unschedulable pod that an event activates does
// not back off. Since Kubernetes 1.33 an idle scheduler takes such pods from the back-off queue early, so their
// back-off only puts them behind the active pods.

const (
	initialBackoff = time.Second
	maximumBackoff = 10 * time.Second
	// Every flushPeriod, the pods that have been unschedulable for maxUnschedulableDuration are tried again.
	flushPeriod              = 30 * time.Second
	maxUnschedulableDuration = 5 * time.Minute
)

// A clusterEvent is a kind of change that a pod can wait for. These do the work of the real scheduler's queueing
// hints.
type clusterEvent string

const (
	nodesChanged  clusterEvent = "nodes"
	podRemoved    clusterEvent = "pods"
	podPlaced     clusterEvent = "placed"
	classChanged  clusterEvent = "classes"
	limitsChanged clusterEvent = "limits"
	volumeFreed   clusterEvent = "volumes"
	capacityGrew  clusterEvent = "capacity"
)

func podEvent(key string) clusterEvent     { return clusterEvent("pod/" + key) }
func nodeEvent(name string) clusterEvent   { return clusterEvent("node/" + name) }
func volumeEvent(name string) clusterEvent { return clusterEvent("pv/" + name) }
func claimEvent(namespace, name string) clusterEvent {
	return clusterEvent("pvc/" + objectKey(namespace, name))
}

// subscriptions says which keys wait for which events. The order of its maps does not matter, because the simulator's
// work queues sort the keys that are added at the same moment.
type subscriptions struct {
	keys   map[clusterEvent]sets.Set[string]
	events map[string][]clusterEvent
}

func newSubscriptions() subscriptions {
	return subscriptions{keys: map[clusterEvent]sets.Set[string]{}, events: map[string][]clusterEvent{}}
}

func (s subscriptions) add(key string, events []clusterEvent) {
	s.remove(key)
	s.events[key] = events
	for _, event := range events {
		if s.keys[event] == nil {
			s.keys[event] = sets.New[string]()
		}
		s.keys[event].Insert(key)
	}
}

func (s subscriptions) remove(key string) {
	for _, event := range s.events[key] {
		s.keys[event].Delete(key)
		if s.keys[event].Len() == 0 {
			delete(s.keys, event)
		}
	}
	delete(s.events, key)
}

// podQueue holds the pods that have no node. A pod is active, unschedulable because no node fits, or backing off
// after an error.
type podQueue struct {
	active             workQueue
	waiting            subscriptions
	unschedulableSince map[string]time.Time
	errors             workqueue.TypedRateLimiter[string]
	retryAt            map[string]time.Time
}

func newPodQueue(p *sim.Process) *podQueue {
	return &podQueue{
		active:             newQueue(p),
		waiting:            newSubscriptions(),
		unschedulableSince: map[string]time.Time{},
		errors:             workqueue.NewTypedItemExponentialFailureRateLimiter[string](initialBackoff, maximumBackoff),
		retryAt:            map[string]time.Time{},
	}
}

func (q *podQueue) markUnschedulable(key string, events []clusterEvent) {
	q.errors.Forget(key)
	q.unschedulableSince[key] = time.Now()
	q.waiting.add(key, events)
}

func (q *podQueue) activate(key string) {
	if _, ok := q.unschedulableSince[key]; ok {
		delete(q.unschedulableSince, key)
		q.waiting.remove(key)
		q.active.Add(key)
	}
}

func (q *podQueue) wake(event clusterEvent) {
	for key := range q.waiting.keys[event] {
		q.activate(key)
	}
}

func (q *podQueue) flush(key string) {
	if since, ok := q.unschedulableSince[key]; ok && time.Since(since) > maxUnschedulableDuration {
		q.activate(key)
	}
}

func (q *podQueue) backOff(key string) {
	delay := q.errors.When(key)
	q.retryAt[key] = time.Now().Add(delay)
	q.active.AddAfter(key, delay)
}

func (q *podQueue) forget(key string) {
	if time.Now().Before(q.retryAt[key]) {
		cancelTimer(q.active, key)
	}
	delete(q.retryAt, key)
	delete(q.unschedulableSince, key)
	q.waiting.remove(key)
	q.errors.Forget(key)
}

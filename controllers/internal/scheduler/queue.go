package scheduler

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

const (
	initialBackoff = time.Second
	maximumBackoff = 10 * time.Second
	// Every flushPeriod, pods that have been parked for maximumParked are tried again.
	flushPeriod   = 30 * time.Second
	maximumParked = 5 * time.Minute
)

// A topic is a kind of change that a pod can wait for. Topics do the work of the real
// scheduler's queueing hints.
type topic string

const (
	nodesChanged  topic = "nodes"
	podLeft       topic = "pods"
	classChanged  topic = "classes"
	limitsChanged topic = "limits"
	volumeFreed   topic = "volumes"
	capacityGrew  topic = "capacity"
)

func podTopic(key string) topic               { return topic("pod/" + key) }
func nodeTopic(name string) topic             { return topic("node/" + name) }
func volumeTopic(name string) topic           { return topic("pv/" + name) }
func claimTopic(namespace, name string) topic { return topic("pvc/" + objectKey(namespace, name)) }

// subscriptions says which keys wait for which topics. Its order does not matter, as work
// queues sort what is added at one moment.
type subscriptions struct {
	keys   map[topic]sets.Set[string]
	topics map[string][]topic
}

func newSubscriptions() subscriptions {
	return subscriptions{keys: map[topic]sets.Set[string]{}, topics: map[string][]topic{}}
}

func (s subscriptions) add(key string, topics []topic) {
	s.remove(key)
	s.topics[key] = topics
	for _, topic := range topics {
		if s.keys[topic] == nil {
			s.keys[topic] = sets.New[string]()
		}
		s.keys[topic].Insert(key)
	}
}

func (s subscriptions) remove(key string) {
	for _, topic := range s.topics[key] {
		if s.keys[topic].Delete(key).Len() == 0 {
			delete(s.keys, topic)
		}
	}
	delete(s.topics, key)
}

// podQueue holds the pods without a node. A pod is active, parked because no node fits, or
// backing off after an error.
//
// A pod that is woken does not back off. Since Kubernetes 1.33 an idle scheduler takes such
// pods early, so their back-off only puts them behind the active ones.
type podQueue struct {
	active  workQueue
	waiting subscriptions
	parked  map[string]time.Time
	errors  workqueue.TypedRateLimiter[string]
	retryAt map[string]time.Time
}

func newPodQueue(p *sim.Process) *podQueue {
	return &podQueue{
		active:  newQueue(p),
		waiting: newSubscriptions(),
		parked:  map[string]time.Time{},
		errors:  workqueue.NewTypedItemExponentialFailureRateLimiter[string](initialBackoff, maximumBackoff),
		retryAt: map[string]time.Time{},
	}
}

func (q *podQueue) park(key string, topics []topic) {
	q.errors.Forget(key)
	q.parked[key] = time.Now()
	q.waiting.add(key, topics)
}

func (q *podQueue) unpark(key string) {
	if _, ok := q.parked[key]; ok {
		delete(q.parked, key)
		q.waiting.remove(key)
		q.active.Add(key)
	}
}

func (q *podQueue) wake(topic topic) {
	for key := range q.waiting.keys[topic] {
		q.unpark(key)
	}
}

func (q *podQueue) flush(key string) {
	if since, ok := q.parked[key]; ok && time.Since(since) > maximumParked {
		q.unpark(key)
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
	delete(q.parked, key)
	q.waiting.remove(key)
	q.errors.Forget(key)
}

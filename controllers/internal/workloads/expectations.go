package workloads

import (
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Upstream:
//   - pkg/controller/controller_utils.go: SatisfiedExpectations, ExpectCreations, ExpectDeletions, CreationObserved,
//     DeletionObserved
//
// Differs on purpose: upstream waits five minutes for an expectation and then trusts its cache. The model waits five
// seconds, and then compares its cache with a list from the API server.

// expectationTimeout is how long a ReplicaSet waits for its informer before it asks the API server.
const expectationTimeout = 5 * time.Second

// expectation holds the creations and deletions of pods that a ReplicaSet has made and not yet seen in its cache. Pod
// names are generated, so nothing else keeps a stale cache from causing duplicates.
type expectation struct {
	owner     types.UID
	creations int
	deletions sets.Set[types.UID]
	expires   time.Time
}

func (r *replicaSetController) expect(set *appsv1.ReplicaSet) *expectation {
	e := &expectation{owner: set.UID, deletions: sets.New[types.UID](), expires: time.Now().Add(expectationTimeout)}
	r.expected[keyOf(set)] = e
	r.loop.after(keyOf(set), expectationTimeout)
	return e
}

// expire makes the next sync ask the API server. It follows a failed request, which may or may not have taken effect.
func (e *expectation) expire() { e.expires = time.Time{} }

func (r *replicaSetController) observe(old, current metav1.Object) {
	pod := current
	if pod == nil {
		pod = old
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	e := r.expected[pod.GetNamespace()+"/"+owner.Name]
	if e == nil || e.owner != owner.UID {
		return
	}
	if old == nil {
		e.creations--
	}
	if current == nil || current.GetDeletionTimestamp() != nil {
		e.deletions.Delete(pod.GetUID())
	}
}

// cacheIsCurrent reports whether the pod cache shows all that the ReplicaSet has done.
func (r *replicaSetController) cacheIsCurrent(set *appsv1.ReplicaSet) (bool, error) {
	key := keyOf(set)
	if e := r.expected[key]; e != nil && e.owner == set.UID && (e.creations > 0 || len(e.deletions) > 0) {
		if left := time.Until(e.expires); left > 0 {
			r.loop.after(key, left)
			return false, nil
		}
		live, err := r.pods.list(set.Namespace)
		if err != nil {
			return false, err
		}
		if !activePods(set, live).Equal(activePods(set, r.pods.indexed(byOwner, string(set.UID)))) {
			return false, errors.New("the pod cache is behind")
		}
	}
	delete(r.expected, key)
	return true, nil
}

func activePods(set *appsv1.ReplicaSet, pods []metav1.Object) sets.Set[types.UID] {
	active := sets.New[types.UID]()
	for _, pod := range pods {
		if metav1.IsControlledBy(pod, set) && !inactive(pod.(*v1.Pod)) {
			active.Insert(pod.GetUID())
		}
	}
	return active
}

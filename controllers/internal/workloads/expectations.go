package workloads

import (
	"errors"
	"time"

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

// expectationTimeout is how long a controller waits for its informer before it asks the API server.
const expectationTimeout = 5 * time.Second

// expectations holds one controller's expectation for each of its objects.
type expectations struct {
	pods  *kind
	loop  *loop
	byKey map[string]*expectation
}

func (c *shared) newExpectations(l *loop) *expectations {
	x := &expectations{pods: c.pods, loop: l, byKey: map[string]*expectation{}}
	c.pods.onChange(x.observe)
	return x
}

func (x *expectations) forget(key string) { delete(x.byKey, key) }

// expectation holds the creations and deletions of pods that an owner has made and not yet seen in its cache. Pod
// names are generated, so nothing else keeps a stale cache from causing duplicates.
type expectation struct {
	owner     types.UID
	creations int
	deletions sets.Set[types.UID]
	expires   time.Time
}

func (x *expectations) expect(owner metav1.Object) *expectation {
	e := &expectation{owner: owner.GetUID(), deletions: sets.New[types.UID](), expires: time.Now().Add(expectationTimeout)}
	x.byKey[keyOf(owner)] = e
	x.loop.after(keyOf(owner), expectationTimeout)
	return e
}

// expire makes the next sync ask the API server. It follows a failed request, which may or may not have taken effect.
func (e *expectation) expire() { e.expires = time.Time{} }

func (x *expectations) observe(old, current metav1.Object) {
	pod := current
	if pod == nil {
		pod = old
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return
	}
	e := x.byKey[pod.GetNamespace()+"/"+owner.Name]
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

// areMet reports whether the pod cache shows all that the owner has done.
func (x *expectations) areMet(owner metav1.Object) (bool, error) {
	key := keyOf(owner)
	if e := x.byKey[key]; e != nil && e.owner == owner.GetUID() && (e.creations > 0 || len(e.deletions) > 0) {
		if left := time.Until(e.expires); left > 0 {
			x.loop.after(key, left)
			return false, nil
		}
		live, err := x.pods.list(owner.GetNamespace())
		if err != nil {
			return false, err
		}
		if !activePods(owner, live).Equal(activePods(owner, x.pods.indexed(byOwner, string(owner.GetUID())))) {
			return false, errors.New("the pod cache is behind")
		}
	}
	delete(x.byKey, key)
	return true, nil
}

func activePods(owner metav1.Object, pods []metav1.Object) sets.Set[types.UID] {
	active := sets.New[types.UID]()
	for _, pod := range pods {
		if metav1.IsControlledBy(pod, owner) && !inactive(pod.(*v1.Pod)) {
			active.Insert(pod.GetUID())
		}
	}
	return active
}

package attachdetach

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/csisim/csisim/controllers/internal/podstate"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/populator/desired_state_of_world_populator.go: populatorLoopFunc,
//     findAndRemoveDeletedPods, findAndAddActivePods
//   - pkg/controller/volume/attachdetach/cache/desired_state_of_world.go: GetPodToAdd
//
// Differs on purpose: a pass is made only if it will find something, so that an idle cluster settles.

// The populator repairs what the event handlers have missed. It removes pods once a minute, and adds them at every
// third pass.
const (
	removePeriod = time.Minute
	addPeriod    = 3 * time.Minute
)

// populatorPass is one of the populator's two periodic jobs.
type populatorPass struct {
	change changeKind
	period time.Duration
	// pending holds the pods for which the next pass has work.
	pending sets.Set[string]
}

// setPending says whether the next pass has work for a pod, and sets or cancels the timer of that pass.
func (c *controller) setPending(pass *populatorPass, pod string, hasWork bool) {
	if pass.pending.Has(pod) == hasWork {
		return
	}
	next := wakeups{}
	if hasWork {
		pass.pending.Insert(pod)
	} else {
		pass.pending.Delete(pod)
	}
	if len(pass.pending) > 0 {
		next.add(loopTimer, time.Now().Add(pass.period-time.Since(c.started)%pass.period))
	}
	c.populatorTimers.set(pass.change.of(""), next)
}

// leaveToPopulator notes whether a pod in the cache has volumes that the desired state lacks.
func (c *controller) leaveToPopulator(key string) {
	pod := c.activePod(key)
	c.setPending(&c.adding, key, pod != nil && slices.ContainsFunc(c.attachableVolumes(pod), func(pv *v1.PersistentVolume) bool {
		return !c.volumesByPod[podID(pod)].has(uniqueName(pv))
	}))
}

// leaveRemovalToPopulator notes whether a pod in the desired state has volumes there that it no longer needs.
func (c *controller) leaveRemovalToPopulator(id string) {
	added := c.volumesByPod[id]
	c.setPending(&c.removing, id, added != nil && (c.isOver(added.pod) || slices.ContainsFunc(added.volumes, c.needsNoAttach)))
}

func (c *controller) needsNoAttach(v *volume) bool { return !c.attachRequired(v.driver) }

// isOver reports whether the cache shows that a pod has terminated, is gone, or has been replaced.
func (c *controller) isOver(pod *v1.Pod) bool {
	cached := c.cachedPod(podKey(pod))
	return cached == nil || cached.UID != pod.UID || podstate.Terminated(cached)
}

func (c *controller) addActivePods() {
	for _, key := range sets.List(c.adding.pending) {
		c.addPod(key)
	}
}

// removeDeletedPods removes only one volume of each pod that is over, because upstream goes through a map that has one
// entry for each pod. The pod's other volumes wait for later passes.
func (c *controller) removeDeletedPods() {
	for _, id := range sets.List(c.removing.pending) {
		c.setPending(&c.removing, id, false)
		added := c.volumesByPod[id]
		first, over := added.volumes[0], c.isOver(added.pod)
		c.removeVolumes(id, func(v *volume) bool { return over && v == first || c.needsNoAttach(v) })
	}
}

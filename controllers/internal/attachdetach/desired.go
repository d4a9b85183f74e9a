package attachdetach

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/csisim/csisim/controllers/internal/podstate"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/cache/desired_state_of_world.go: AddPod, DeletePod
//   - pkg/controller/volume/attachdetach/util/util.go: ProcessPodVolumes, DetermineVolumeAction, CreateVolumeSpec

// The indexes of the pod cache. Both leave out pods that are not scheduled.
const (
	podsByClaim = "claim"
	podsByNode  = "node"
)

// podVolumes is what one pod has added to the desired state.
type podVolumes struct {
	pod     *v1.Pod
	volumes []*volume
}

// has is false for a pod that has added nothing.
func (p *podVolumes) has(name v1.UniqueVolumeName) bool {
	return p != nil && slices.ContainsFunc(p.volumes, func(v *volume) bool { return v.name == name })
}

func podKey(pod *v1.Pod) string { return pod.Namespace + "/" + pod.Name }

// podID tells apart pods that have had the same name.
func podID(pod *v1.Pod) string { return podKey(pod) + " " + string(pod.UID) }

func claimKeysOfPod(object any) ([]string, error) {
	pod := object.(*v1.Pod)
	var keys []string
	for i := range pod.Spec.Volumes {
		if name := claimName(pod, &pod.Spec.Volumes[i]); name != "" && pod.Spec.NodeName != "" {
			keys = append(keys, pod.Namespace+"/"+name)
		}
	}
	return keys, nil
}

func nodeOfPod(object any) ([]string, error) {
	if name := object.(*v1.Pod).Spec.NodeName; name != "" {
		return []string{name}, nil
	}
	return nil, nil
}

// claimName is empty for other kinds of volume. Inline CSI volumes are never attached.
func claimName(pod *v1.Pod, source *v1.Volume) string {
	switch {
	case source.PersistentVolumeClaim != nil:
		return source.PersistentVolumeClaim.ClaimName
	case source.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, source)
	}
	return ""
}

func (c *controller) forPods(index, value string, visit func(key string)) error {
	keys, err := c.pods.IndexKeys(index, value)
	for _, key := range slices.Sorted(slices.Values(keys)) {
		visit(key)
	}
	return err
}

func (c *controller) forAllPods(visit func(key string)) {
	for _, key := range slices.Sorted(slices.Values(c.pods.ListKeys())) {
		visit(key)
	}
}

// cachedPod is nil if the cache has no such pod.
func (c *controller) cachedPod(key string) *v1.Pod {
	object, _, _ := c.pods.GetByKey(key) // An indexer's lookup never fails.
	pod, _ := object.(*v1.Pod)
	return pod
}

// activePod is nil unless the pod needs its volumes on a node that the controller manages.
func (c *controller) activePod(key string) *v1.Pod {
	pod := c.cachedPod(key)
	if pod == nil || podstate.Terminated(pod) || pod.Spec.NodeName == "" || !c.node(pod.Spec.NodeName).managed {
		return nil
	}
	return pod
}

// syncPod handles a pod that was added or updated. Once it has terminated, only volumesInUse keeps its volumes attached.
func (c *controller) syncPod(key string) {
	if pod := c.cachedPod(key); pod != nil && podstate.Terminated(pod) {
		c.deletePod(podID(pod))
	}
	c.addPod(key)
}

// addPod only adds, so a pod keeps its volume even if the claim or the PersistentVolume is deleted.
func (c *controller) addPod(key string) {
	c.setPending(&c.adding, key, false)
	pod := c.activePod(key)
	if pod == nil {
		return
	}
	id := podID(pod)
	for _, pv := range c.attachableVolumes(pod) {
		if c.volumesByPod[id].has(uniqueName(pv)) {
			continue
		}
		if c.volumesByPod[id] == nil {
			c.volumesByPod[id] = &podVolumes{pod: pod}
		}
		v := c.volume(uniqueName(pv))
		c.addDesired(v, pv, id, pod)
		c.volumesByPod[id].volumes = append(c.volumesByPod[id].volumes, v)
	}
}

// deletePod finds a pod's volumes through its claims. A volume whose claim or PersistentVolume has left the cache stays
// desired until the populator removes it.
func (c *controller) deletePod(id string) {
	key, _, _ := strings.Cut(id, " ")
	c.leaveToPopulator(key)
	added := c.volumesByPod[id]
	if added == nil {
		return
	}
	found := c.attachableVolumes(added.pod)
	c.removeVolumes(id, func(v *volume) bool {
		return slices.ContainsFunc(found, func(pv *v1.PersistentVolume) bool { return uniqueName(pv) == v.name })
	})
}

// removeVolumes takes some of a pod's volumes out of the desired state.
func (c *controller) removeVolumes(id string, unwanted func(*volume) bool) {
	added := c.volumesByPod[id]
	var kept []*volume
	for _, v := range added.volumes {
		if unwanted(v) {
			c.removeDesired(v, added.pod.Spec.NodeName, id)
		} else {
			kept = append(kept, v)
		}
	}
	added.volumes = kept
	if len(kept) == 0 {
		delete(c.volumesByPod, id)
	}
	c.leaveRemovalToPopulator(id)
}

func (c *controller) addDesired(v *volume, pv *v1.PersistentVolume, key string, pod *v1.Pod) {
	node := pod.Spec.NodeName
	if v.desired[node] == nil {
		v.desired[node] = &desiredAttachment{spec: pv, pods: map[string]*v1.Pod{}}
		c.node(node).desiredCount++
	}
	v.desired[node].pods[key] = pod
	c.enqueue(v)
}

func (c *controller) removeDesired(v *volume, node, key string) {
	delete(v.desired[node].pods, key)
	if len(v.desired[node].pods) == 0 {
		delete(v.desired, node)
		c.node(node).desiredCount--
		c.enqueue(v)
	}
}

// attachableVolumes skips a claim unless it is Bound and its volume points back at it.
func (c *controller) attachableVolumes(pod *v1.Pod) []*v1.PersistentVolume {
	var volumes []*v1.PersistentVolume
	for i := range pod.Spec.Volumes {
		source := &pod.Spec.Volumes[i]
		name := claimName(pod, source)
		if name == "" {
			continue
		}
		claim, err := c.claimLister.PersistentVolumeClaims(pod.Namespace).Get(name)
		if err != nil || claim.Status.Phase != v1.ClaimBound ||
			source.Ephemeral != nil && ephemeral.VolumeIsForPod(pod, claim) != nil {
			continue
		}
		pv, err := c.volumeLister.Get(claim.Spec.VolumeName)
		if err == nil && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID == claim.UID && c.attachable(pv) {
			volumes = append(volumes, pv)
		}
	}
	return volumes
}

func (c *controller) attachable(pv *v1.PersistentVolume) bool {
	return pv.Spec.CSI != nil && c.attachRequired(pv.Spec.CSI.Driver)
}

// attachRequired is true of a driver that has no CSIDriver object.
func (c *controller) attachRequired(name string) bool {
	driver, err := c.driverLister.Get(name)
	return err != nil || driver.Spec.AttachRequired == nil || *driver.Spec.AttachRequired
}

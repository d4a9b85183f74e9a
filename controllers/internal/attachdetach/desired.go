package attachdetach

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/cache/desired_state_of_world.go: AddPod, DeletePod
//   - pkg/controller/volume/attachdetach/util/util.go: ProcessPodVolumes, DetermineVolumeAction, CreateVolumeSpec
//   - pkg/controller/volume/attachdetach/populator/desired_state_of_world_populator.go: findAndRemoveDeletedPods,
//     findAndAddActivePods
//
// Differs on purpose: there is no periodic populator. A change of a CSIDriver, which upstream leaves to the
// populator, takes effect at once.

// The indexes of the pod cache. Both leave out pods that are not scheduled.
const (
	podsByClaim = "claim"
	podsByNode  = "node"
)

// podVolumes is what one pod has added to the desired state.
type podVolumes struct {
	uid     types.UID
	node    string
	volumes []*volume
}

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

func (c *controller) syncPods(index, value string) error {
	keys, err := c.pods.IndexKeys(index, value)
	if err != nil {
		return err
	}
	return c.syncEachPod(keys)
}

func (c *controller) syncAllPods() error { return c.syncEachPod(c.pods.ListKeys()) }

func (c *controller) syncEachPod(keys []string) error {
	for _, key := range slices.Sorted(slices.Values(keys)) {
		if err := c.syncPod(key); err != nil {
			return err
		}
	}
	return nil
}

// syncPod brings the desired state up to date with a pod. A pod that has not terminated keeps its volume even if the
// claim or the PersistentVolume is deleted.
func (c *controller) syncPod(key string) error {
	object, exists, err := c.pods.GetByKey(key)
	if err != nil {
		return err
	}
	pod, _ := object.(*v1.Pod)
	active := exists && !isPodTerminated(pod) && pod.Spec.NodeName != "" && c.node(pod.Spec.NodeName).managed

	before := c.volumesByPod[key]
	delete(c.volumesByPod, key)
	var kept []*volume
	for _, v := range before.volumes {
		if active && pod.UID == before.uid && c.attachRequired(v.driver) {
			kept = append(kept, v)
		} else {
			c.removeDesired(v, before.node, key)
		}
	}
	if !active {
		return nil
	}
	for _, pv := range c.attachableVolumes(pod) {
		if v := c.volume(uniqueName(pv)); !slices.Contains(kept, v) {
			c.addDesired(v, pv, key, pod)
			kept = append(kept, v)
		}
	}
	c.volumesByPod[key] = podVolumes{uid: pod.UID, node: pod.Spec.NodeName, volumes: kept}
	return nil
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

// isPodTerminated is also true of a deleted pod that never started. From then on only
// volumesInUse keeps its volumes attached.
func isPodTerminated(pod *v1.Pod) bool {
	if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
		return true
	}
	return pod.DeletionTimestamp != nil && !slices.ContainsFunc(
		slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses),
		func(status v1.ContainerStatus) bool {
			return status.State.Terminated == nil && status.State.Waiting == nil
		})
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

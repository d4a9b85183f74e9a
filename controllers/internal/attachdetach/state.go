package attachdetach

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/cache/actual_state_of_world.go: AddVolumeNode, MarkVolumeAsAttached,
//     MarkVolumeAsUncertain, MarkVolumeAsDetached, GetNodesForAttachedVolume
//   - pkg/volume/util/util.go: IsMultiAttachAllowed

const pluginPrefix = "kubernetes.io/csi/"

// volume is all that the controller knows of one volume. Its identity is the driver and the
// handle, so two PersistentVolumes can be the same volume.
type volume struct {
	name           v1.UniqueVolumeName
	driver, handle string
	// desired and actual are keyed by node.
	desired map[string]*desiredAttachment
	actual  map[string]*attachment
	// spec is the PersistentVolume that the volume was last attached as. It is nil for one
	// that is known only from a Node's status.
	spec *v1.PersistentVolume
	// operations holds the running and the failed operations, by scope.
	operations map[string]*operation
	// failedAt is when an operation last failed.
	failedAt time.Time
	// verifyAt is the time of the next periodic check, if that check will find a problem.
	verifyAt time.Time
}

// desiredAttachment says that pods on a node need the volume.
type desiredAttachment struct {
	spec                *v1.PersistentVolume
	pods                map[string]*v1.Pod
	multiAttachReported bool
}

// attachment says that the volume is attached to a node, or may be.
type attachment struct {
	confirmed bool
	// detachRequestedAt is when the wait for a force detach began.
	detachRequestedAt time.Time
}

func uniqueName(pv *v1.PersistentVolume) v1.UniqueVolumeName {
	return v1.UniqueVolumeName(pluginPrefix + pv.Spec.CSI.Driver + "^" + pv.Spec.CSI.VolumeHandle)
}

// volume finds or makes the record of a volume.
func (c *controller) volume(name v1.UniqueVolumeName) *volume {
	if c.volumes[name] == nil {
		driver, handle, _ := strings.Cut(strings.TrimPrefix(string(name), pluginPrefix), "^")
		c.volumes[name] = &volume{
			name: name, driver: driver, handle: handle,
			desired: map[string]*desiredAttachment{}, actual: map[string]*attachment{}, operations: map[string]*operation{},
		}
	}
	return c.volumes[name]
}

func (v *volume) attachmentName(node string) string {
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(v.handle+v.driver+node)))
}

func (v *volume) attachedTo(node string) bool {
	return v.actual[node] != nil && v.actual[node].confirmed
}

// attachedNodes leaves out uncertain attachments.
func (v *volume) attachedNodes() []string {
	return slices.DeleteFunc(sortedKeys(v.actual), func(node string) bool { return !v.attachedTo(node) })
}

func (d *desiredAttachment) sortedPods() []*v1.Pod {
	var pods []*v1.Pod
	for _, key := range sortedKeys(d.pods) {
		pods = append(pods, d.pods[key])
	}
	return pods
}

// multiAttachAllowed looks at the PersistentVolume's access modes, not the claim's.
func multiAttachAllowed(pv *v1.PersistentVolume) bool {
	return pv == nil || slices.Contains(pv.Spec.AccessModes, v1.ReadWriteMany) ||
		slices.Contains(pv.Spec.AccessModes, v1.ReadOnlyMany)
}

func (c *controller) markUncertain(v *volume, node string) {
	if v.actual[node] == nil {
		v.actual[node] = &attachment{}
		c.node(node).presumeInUse(v.name)
	}
	v.actual[node].confirmed = false
	c.byAttachment[v.attachmentName(node)] = v
	c.node(node).volumes.Insert(v.name)
}

func (c *controller) markAttached(v *volume, node string) {
	c.markUncertain(v, node)
	v.actual[node].confirmed = true
	c.reportAsAttached(c.node(node), v.name)
}

func (c *controller) markDetached(v *volume, node string) {
	delete(v.actual, node)
	delete(c.byAttachment, v.attachmentName(node))
	c.node(node).volumes.Delete(v.name)
	c.stopReporting(c.node(node), v.name)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// node finds or makes the record of a node.
func (c *controller) node(name string) *node {
	if c.nodes[name] == nil {
		c.nodes[name] = &node{name: name, volumes: sets.New[v1.UniqueVolumeName]()}
	}
	return c.nodes[name]
}

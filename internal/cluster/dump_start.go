package cluster

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// buildAroundDump gives a dump what it needs to run on: machines, drivers, disks and attachments.
func (c *Cluster) buildAroundDump() {
	c.Say("From here on the dump is simulated: new controllers, a kubelet on each Ready node, and mock drivers that work. " +
		"Claims, volumes and pods that are not in the dump count as gone.")
	if c.dump.Kinds[names.StatefulSet] || c.dump.Kinds[names.DaemonSet] {
		c.Say("StatefulSets and DaemonSets get the update strategy OnDelete, or their pods would all be replaced.")
	}
	c.findDumpedMachines()
	server := c.World.Server()
	var objects []runtime.Object
	var disowned []string
	for _, resource := range server.Resources() {
		for _, object := range server.Objects(resource) {
			object, owners := c.dropMissingOwners(resource, c.fitToSimulation(resource, object))
			c.noteWork(trace.Change{Object: RefTo(resource, object), After: object})
			c.noteUnsimulatedIn(object)
			objects, disowned = append(objects, object), append(disowned, owners...)
		}
	}
	slices.Sort(disowned)
	if len(disowned) > 0 {
		c.Say("The dump has no " + strings.Join(slices.Compact(disowned), " or ") + ", so references to such owners are dropped, or their objects would be collected as garbage.")
	}
	c.installMocksFor(objects)
	// The disks were there all along, so the story does not tell of them.
	c.Unrecorded(func() {
		for _, object := range objects {
			c.addStaticVolume(object)
			c.addStaticSnapshot(object)
		}
	})
	c.attachDumpedDisks(c.nodes)
}

func (c *Cluster) attachDumpedDisks(nodes []string) {
	defer func(acting bool) { c.acting = acting }(c.acting)
	c.acting = true
	for _, attachment := range stored[*storagev1.VolumeAttachment](c, names.VA) {
		if d, volume := c.driverNamed(attachment.Spec.Attacher), c.attachedDisk(attachment, nodes); d != nil && d.Mock != nil && volume != nil {
			// An error means that the volume is another driver's.
			_ = d.Mock.AddAttachment(driver.Attachment{Volume: volume.VolumeHandle, NodeID: attachment.Spec.NodeName})
		}
	}
}

// attachedDisk gives the disk that a VolumeAttachment has attached to one of some nodes, or nil.
func (c *Cluster) attachedDisk(attachment *storagev1.VolumeAttachment, nodes []string) *corev1.CSIPersistentVolumeSource {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil && attachment.Status.Attached && slices.Contains(nodes, attachment.Spec.NodeName) {
		volumes, _ := c.World.Server().Lookup(names.PV)
		if volume, ok := c.World.Server().Object(volumes, "", *name).(*corev1.PersistentVolume); ok {
			return volume.Spec.CSI
		}
	}
	return nil
}

// findDumpedMachines leaves a node that is not Ready without a machine, so that it stays so.
func (c *Cluster) findDumpedMachines() {
	if !c.dump.Kinds[names.Node] {
		c.addImpliedNodes()
	}
	nodes := stored[*corev1.Node](c, names.Node)
	if len(nodes) > 0 {
		c.nodes = nil
	}
	for _, node := range nodes {
		if slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
		}) {
			c.nodes = append(c.nodes, node.Name)
		}
	}
}

// addStoppedMachine gives a dump's node that is not Ready its machine, once the scenario asks for that.
func (c *Cluster) addStoppedMachine(name string) {
	server := c.World.Server()
	nodes, _ := server.Lookup(names.Node)
	if c.dump == nil || server.Object(nodes, "", name) == nil {
		return
	}
	c.nameNode(name)
	for _, d := range c.drivers {
		c.World.Add(d.nodeProcess(name), d.Main(name))
	}
	c.addKubelet(name)
	c.machines[name].off = true
	csiNodes, _ := server.Lookup(names.CSINode)
	if dumped := server.Object(csiNodes, "", name); dumped != nil {
		c.fitToSimulation(csiNodes, dumped)
	}
	c.attachDumpedDisks([]string{name})
}

// addImpliedNodes does not leave it to the kubelets, because attach-detach might look first and detach everything.
func (c *Cluster) addImpliedNodes() {
	var found []string
	for _, pod := range stored[*corev1.Pod](c, names.Pod) {
		found = append(found, pod.Spec.NodeName)
	}
	for _, attachment := range stored[*storagev1.VolumeAttachment](c, names.VA) {
		found = append(found, attachment.Spec.NodeName)
	}
	slices.Sort(found)
	nodes, _ := c.World.Server().Lookup(names.Node)
	for _, name := range slices.Compact(found) {
		if name != "" {
			c.Must(c.World.Server().Restore(nodes, "", &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}},
				Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
			}))
		}
	}
}

// fitToSimulation takes out what only the real cluster's programs agree on: a mock knows a node by its name, and
// the model of StatefulSets has its own hash of a template.
func (c *Cluster) fitToSimulation(resource *apiserver.Resource, object runtime.Object) runtime.Object {
	switch dumped := object.(type) {
	case *storagev1.CSINode:
		if !slices.Contains(c.nodes, dumped.Name) {
			return object
		}
		dumped = dumped.DeepCopy()
		dumped.Spec.Drivers, object = nil, dumped
	case *storagev1.VolumeAttachment:
		dumped = dumped.DeepCopy()
		metav1.SetMetaDataAnnotation(&dumped.ObjectMeta, "csi.alpha.kubernetes.io/node-id", dumped.Spec.NodeName)
		object = dumped
	case *appsv1.StatefulSet:
		dumped = dumped.DeepCopy()
		dumped.Spec.UpdateStrategy, object = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}, dumped
	case *appsv1.DaemonSet:
		dumped = dumped.DeepCopy()
		dumped.Spec.UpdateStrategy, object = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}, dumped
	default:
		return object
	}
	c.Must(c.World.Server().Restore(resource, object.(metav1.Object).GetNamespace(), object))
	return object
}

// dropMissingOwners drops an object's references to owners of kinds that were not dumped, and names those kinds.
func (c *Cluster) dropMissingOwners(resource *apiserver.Resource, object runtime.Object) (_ runtime.Object, kinds []string) {
	meta := object.(metav1.Object)
	kept := slices.DeleteFunc(slices.Clone(meta.GetOwnerReferences()), func(owner metav1.OwnerReference) bool {
		ownerResource, served := c.World.Server().ResourceForKind(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
		unknown := served && !c.dump.Kinds[ownerResource.Short]
		if unknown {
			kinds = append(kinds, owner.Kind)
		}
		return unknown
	})
	if len(kinds) > 0 {
		object = object.DeepCopyObject()
		object.(metav1.Object).SetOwnerReferences(kept)
		c.Must(c.World.Server().Restore(resource, meta.GetNamespace(), object))
	}
	return object, kinds
}

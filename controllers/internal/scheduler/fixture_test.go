package scheduler_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/controllers/internal/binder"
	"github.com/csisim/csisim/controllers/internal/scheduler"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	driver = "mock.csi.io"
	zone   = v1.LabelTopologyZone
	host   = v1.LabelHostname

	hopeless  = " no new claims to deallocate, preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
	noVictims = " no new claims to deallocate, preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
	noVolumes = "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind." + hopeless
	preBind   = `running PreBind plugin "VolumeBinding": binding volumes: `
)

var (
	ctx    = context.Background()
	create = metav1.CreateOptions{}
)

// cluster has the scheduler and the binder, node-1 in zone a and node-2 in zone b, and two
// classes that wait for the first consumer: "late" provisions and "local" does not.
type cluster struct {
	*sim.World
	t    testing.TB
	core corev1client.CoreV1Interface
}

func run(t testing.TB, test func(c *cluster)) { runWith(t, sim.Config{}, test) }

func runWith(t testing.TB, config sim.Config, test func(c *cluster)) trace.Trace {
	t.Helper()
	result := sim.Run(config, func(w *sim.World) {
		c := &cluster{World: w, t: t, core: w.Client().CoreV1()}
		c.addNode("node-1", "a")
		c.addNode("node-2", "b")
		c.addClass("late", driver)
		c.addClass("local", storagehelpers.NotSupportedProvisioner)
		w.Add("binder", binder.Run)
		w.Add("scheduler", scheduler.Run)
		w.Start("binder")
		w.Start("scheduler")
		w.Settle()
		test(c)
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
	return result.Trace
}

func (c *cluster) ok(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

func (c *cluster) addNode(name, inZone string) {
	c.t.Helper()
	c.ok(c.core.Nodes().Create(ctx, &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{host: name, zone: inZone}},
	}, create))
	c.patchNode(name, `{"spec":{"taints":null}}`)
}

func (c *cluster) patchNode(name, patch string, subresource ...string) {
	c.t.Helper()
	c.ok(c.core.Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (c *cluster) addClass(name, provisioner string, allowed ...v1.TopologySelectorTerm) {
	c.t.Helper()
	c.ok(c.Client().StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: name},
		Provisioner:       provisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowedTopologies: allowed,
	}, create))
}

func newClaim(name, class string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}

func newVolume(name, class, size string, terms ...v1.NodeSelectorTerm) *v1.PersistentVolume {
	volume := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: class,
			AccessModes:      []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Capacity:         v1.ResourceList{v1.ResourceStorage: resource.MustParse(size)},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driver,
				VolumeHandle: name}},
		},
	}
	if terms != nil {
		volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
	}
	return volume
}

func localVolume(name, size, node string) *v1.PersistentVolume {
	volume := newVolume(name, "local", size, term(host, node))
	volume.Spec.PersistentVolumeSource = v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/mnt/" + name}}
	return volume
}

// term takes keys and values in turn.
func term(pairs ...string) (term v1.NodeSelectorTerm) {
	for i := 0; i < len(pairs); i += 2 {
		term.MatchExpressions = append(term.MatchExpressions,
			v1.NodeSelectorRequirement{Key: pairs[i], Operator: v1.NodeSelectorOpIn, Values: []string{pairs[i+1]}})
	}
	return term
}

func newPod(name string, claims ...string) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "app"}}},
	}
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: claim, VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	return pod
}

func (c *cluster) addClaim(claim *v1.PersistentVolumeClaim) {
	c.t.Helper()
	c.ok(c.core.PersistentVolumeClaims("default").Create(ctx, claim, create))
}

func (c *cluster) addVolume(volume *v1.PersistentVolume) {
	c.t.Helper()
	c.ok(c.core.PersistentVolumes().Create(ctx, volume, create))
}

// addBound binds a new claim to the volume, under the volume's name.
func (c *cluster) addBound(volume *v1.PersistentVolume) {
	c.t.Helper()
	claim := newClaim(volume.Name, "")
	claim.Spec.VolumeName, claim.Spec.AccessModes = volume.Name, volume.Spec.AccessModes
	c.addVolume(volume)
	c.Settle()
	c.addClaim(claim)
	c.Settle()
}

func (c *cluster) addPod(pod *v1.Pod) {
	c.t.Helper()
	c.ok(c.core.Pods("default").Create(ctx, pod, create))
}

// schedule adds a pod, settles, and gives the outcome.
func (c *cluster) schedule(pod *v1.Pod) string {
	c.t.Helper()
	c.addPod(pod)
	return c.settled(pod.Name)
}

func (c *cluster) settled(pod string) string {
	c.t.Helper()
	c.Settle()
	return c.outcome(pod)
}

// outcome is the pod's node, or else why it has none.
func (c *cluster) outcome(name string) string {
	c.t.Helper()
	pod := c.pod(name)
	if pod.Spec.NodeName == "" && len(pod.Status.Conditions) > 0 {
		return pod.Status.Conditions[0].Message
	}
	return pod.Spec.NodeName
}

func (c *cluster) pod(name string) *v1.Pod {
	c.t.Helper()
	pod, err := c.core.Pods("default").Get(ctx, name, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return pod
}

func (c *cluster) removePod(name string) {
	c.t.Helper()
	assert.NoError(c.t, c.core.Pods("default").Delete(ctx, name, *metav1.NewDeleteOptions(0)))
}

func (c *cluster) claim(name string) *v1.PersistentVolumeClaim {
	c.t.Helper()
	claim, err := c.core.PersistentVolumeClaims("default").Get(ctx, name, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return claim
}

func (c *cluster) selectedNode(claim string) string {
	c.t.Helper()
	return c.claim(claim).Annotations[storagehelpers.AnnSelectedNode]
}

// startWaiting leaves "pod" in PreBind, with node-1 selected for the claim "data".
func (c *cluster) startWaiting() {
	c.t.Helper()
	c.addClaim(newClaim("data", "late"))
	c.addPod(newPod("pod", "data"))
	c.Advance(3500 * time.Millisecond)
	assert.Equal(c.t, "node-1", c.selectedNode("data"))
	assert.Empty(c.t, c.outcome("pod"))
}

// provision plays the external provisioner.
func (c *cluster) provision(name string, terms ...v1.NodeSelectorTerm) {
	c.t.Helper()
	claim := c.claim(name)
	volume := newVolume("pvc-"+name, *claim.Spec.StorageClassName, "1Gi", terms...)
	volume.Spec.ClaimRef = &v1.ObjectReference{Namespace: "default", Name: name, UID: claim.UID}
	c.addVolume(volume)
}

func (c *cluster) writes() []string {
	var writes []string
	for _, step := range c.Trace() {
		if step.Process == "scheduler" && step.Kind == trace.APIRequest && len(step.Changes) > 0 {
			writes = append(writes, step.Verb+" "+step.Object.String())
		}
	}
	return writes
}

// events lists every occurrence of an Event about a pod, and when it came.
func (c *cluster) events(pod string) (events []string, times []time.Duration) {
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			if event.Object.String() == "pod/"+pod {
				events = append(events, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Message))
				times = append(times, step.Time)
			}
		}
	}
	return events, times
}

func (c *cluster) step(text string) tracedata.Selector {
	c.t.Helper()
	selector, err := tracedata.ParseSelector(text)
	assert.NoError(c.t, err)
	return selector
}

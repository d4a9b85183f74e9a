package attachdetach_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/csisim/csisim/controllers/internal/attachdetach"
	"github.com/csisim/csisim/controllers/internal/attacher"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	process    = "attach-detach"
	driverName = "mock.csi.io"
	prefix     = "kubernetes.io/csi/mock.csi.io^"
	succeeded  = `Normal SuccessfulAttachVolume: AttachVolume.Attach succeeded for volume "disk" `
	failed     = `Warning FailedAttachVolume: AttachVolume.Attach failed for volume "disk" : `
	contended  = `Warning FailedAttachVolume: Multi-Attach error for volume "disk" `
)

var ctx = context.Background()

// cluster runs the controller with the real attacher and the mock driver. The tests play the
// binder, the scheduler and the kubelets.
type cluster struct {
	*sim.World
	t       testing.TB
	core    corev1client.CoreV1Interface
	backend *driver.Mock
	seen    int
}

// run starts with the nodes "a" and "b", and the ReadWriteOnce volume and claim "disk".
func run(t testing.TB, test func(c *cluster)) trace.Trace {
	t.Helper()
	return runWith(t, sim.Config{}, test)
}

func runWith(t testing.TB, config sim.Config, test func(c *cluster)) trace.Trace {
	t.Helper()
	result := sim.Run(config, func(w *sim.World) {
		c := &cluster{World: w, t: t, core: w.Client().CoreV1(), backend: driver.NewMock(driver.MockConfig{})}
		sidecar, err := attacher.New("driver")
		assert.NoError(t, err)
		w.Add("driver", hosting.OfMock(c.backend, c.backend.Driver()).Main(""))
		w.Add("attacher", sidecar.Main)
		w.Add(process, attachdetach.Run)
		c.addNode("a")
		c.addNode("b")
		c.addVolume("disk", v1.ReadWriteOnce)
		for _, name := range w.Processes() {
			w.Start(name)
		}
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

func (c *cluster) addNode(name string) {
	c.backend.AddNode(name)
	c.registerNode(name, map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"})
	c.ok(c.Client().StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: driverName, NodeID: name}}},
	}, metav1.CreateOptions{}))
}

func (c *cluster) registerNode(name string, annotations map[string]string) {
	c.ok(c.core.Nodes().Create(ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}},
		metav1.CreateOptions{}))
	c.setReady(name, v1.ConditionTrue)
}

func (c *cluster) patchNode(name, patch string, subresource ...string) {
	c.ok(c.core.Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (c *cluster) setReady(node string, status v1.ConditionStatus) {
	c.patchNode(node, fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status), "status")
}

func (c *cluster) mount(node string) {
	c.patchNode(node, `{"status":{"volumesInUse":["`+prefix+`disk"]}}`, "status")
}

func (c *cluster) unmount(node string) {
	c.patchNode(node, `{"status":{"volumesInUse":null}}`, "status")
}

// addVolume makes a backend volume, a PersistentVolume and a bound claim, all of one name.
func (c *cluster) addVolume(name string, mode v1.PersistentVolumeAccessMode, owners ...metav1.OwnerReference) {
	c.ok(nil, c.backend.AddVolume(driver.Volume{ID: name}))
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{mode}
	claims := c.core.PersistentVolumeClaims("default")
	claim, err := claims.Create(ctx, &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners},
		Spec: v1.PersistentVolumeClaimSpec{AccessModes: modes, VolumeName: name,
			Resources: v1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	claim.Status.Phase = v1.ClaimBound
	c.ok(claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{}))
	c.ok(c.core.PersistentVolumes().Create(ctx, &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: size,
			ClaimRef: &v1.ObjectReference{Namespace: "default", Name: name, UID: claim.UID},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driverName,
				VolumeHandle: name}},
		},
	}, metav1.CreateOptions{}))
}

func (c *cluster) addPod(name, node, claim string) {
	c.addPodWith(name, node, v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}

func (c *cluster) addPodWith(name, node string, source v1.VolumeSource) types.UID {
	pod, err := c.core.Pods("default").Create(ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{
			NodeName:   node,
			Containers: []v1.Container{{Name: "app", Image: "app"}},
			Volumes:    []v1.Volume{{Name: "data", VolumeSource: source}},
		},
	}, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	return pod.UID
}

func (c *cluster) setPodStatus(name, status string) {
	c.ok(c.core.Pods("default").Patch(ctx, name, types.MergePatchType, []byte(`{"status":`+status+`}`),
		metav1.PatchOptions{}, "status"))
}

func (c *cluster) removePod(name string) {
	assert.NoError(c.t, c.core.Pods("default").Delete(ctx, name, *metav1.NewDeleteOptions(0)))
}

// attachFirst leaves "disk" attached to node "a" for the pod "first".
func (c *cluster) attachFirst() {
	c.t.Helper()
	c.addPod("first", "a", "disk")
	c.Settle()
	c.assertAttached("disk@a")
	c.writes()
}

func (c *cluster) restart() {
	c.Crash(process)
	c.Start(process)
}

func (c *cluster) attachmentObjects() []storagev1.VolumeAttachment {
	list, err := c.Client().StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	assert.NoError(c.t, err)
	return list.Items
}

// attachments lists the VolumeAttachments, as in "disk@a".
func (c *cluster) attachments() []string {
	var all []string
	for _, attachment := range c.attachmentObjects() {
		all = append(all, *attachment.Spec.Source.PersistentVolumeName+"@"+attachment.Spec.NodeName)
	}
	return all
}

// reported lists volumesAttached of all nodes, as in "disk@a".
func (c *cluster) reported() []string {
	nodes, err := c.core.Nodes().List(ctx, metav1.ListOptions{})
	assert.NoError(c.t, err)
	var all []string
	for _, node := range nodes.Items {
		for _, volume := range node.Status.VolumesAttached {
			all = append(all, strings.TrimPrefix(string(volume.Name), prefix)+"@"+node.Name)
		}
	}
	return all
}

// assertAttached checks that the VolumeAttachments, the nodes and the backend agree.
func (c *cluster) assertAttached(want ...string) {
	c.t.Helper()
	assert.ElementsMatch(c.t, want, c.attachments(), "VolumeAttachments")
	assert.ElementsMatch(c.t, want, c.reported(), "volumesAttached")
	assert.Len(c.t, c.backend.Attachments(), len(want), "the backend's attachments")
}

// writes lists what the controller has stored since the last call, as in "create va".
func (c *cluster) writes() []string {
	var writes []string
	steps := c.Trace()
	for _, step := range steps[c.seen:] {
		if step.Process == process && step.Kind == trace.APIRequest && len(step.Changes) > 0 {
			kind, _, _ := strings.Cut(step.Object.String(), "/")
			writes = append(writes, step.Verb+" "+kind)
		}
	}
	c.seen = len(steps)
	return writes
}

func (c *cluster) events(pod string) []string {
	var events []string
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			if event.Object.String() == "pod/"+pod {
				events = append(events, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Message))
			}
		}
	}
	return events
}

func (c *cluster) step(text string) tracedata.Selector {
	c.t.Helper()
	selector, err := tracedata.ParseSelector(text)
	assert.NoError(c.t, err)
	return selector
}

// fail makes steps fail a number of times; zero is until ReleaseAll.
func (c *cluster) fail(text, code string, times int) *sim.Rule {
	rule := &sim.Rule{Selector: c.step(text), Times: times, Failure: &trace.Failure{Code: code, Message: "injected"}}
	c.AddRule(rule)
	return rule
}

// times gives the time of each step that matches.
func (c *cluster) times(text string) []time.Duration {
	selector := c.step(text)
	var times []time.Duration
	for _, step := range c.Trace() {
		if selector.Matches(&step) {
			times = append(times, step.Time)
		}
	}
	return times
}

package kubelet_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/controllers/internal/kubelet"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	node       = "node-1"
	driverName = "mock.csi.io"
	uniqueName = "kubernetes.io/csi/mock.csi.io^disk"
)

var (
	ctx            = context.Background()
	attachmentName = fmt.Sprintf("csi-%x", sha256.Sum256([]byte("disk"+driverName+node)))
)

// cluster is a world with one kubelet and the mock driver. The tests play the controllers' parts.
type cluster struct {
	*sim.World
	t       testing.TB
	machine *kubelet.Machine
	backend *driver.Mock
	plugins []string
	pods    corev1client.PodInterface
	seen    int
}

func run(t testing.TB, config driver.MockConfig, test func(c *cluster)) {
	t.Helper()
	runOn(t, release.V134, config, test)
}

func runOn(t testing.TB, kubernetes release.Release, config driver.MockConfig, test func(c *cluster)) {
	t.Helper()
	runIn(t, sim.Config{}, kubernetes, config, test)
}

func runIn(t testing.TB, world sim.Config, kubernetes release.Release, config driver.MockConfig, test func(c *cluster)) trace.Trace {
	t.Helper()
	result := sim.Run(world, func(w *sim.World) {
		w.SetKubernetes(kubernetes)
		c := &cluster{
			World: w, t: t, backend: driver.NewMock(config), plugins: []string{"plugin"},
			pods: w.Client().CoreV1().Pods("default"),
		}
		c.machine = kubelet.NewMachine(node, func() []string { return c.plugins })
		w.Add("controller", hosting.OfMock(c.backend, c.backend.Driver()).Main(""))
		w.Add("plugin", hosting.OfMock(c.backend, c.backend.Driver()).Main(node))
		w.Add("kubelet", c.machine.Run)
		w.Add("attacher", func(p *sim.Process) {
			_, err := csi.NewControllerClient(p.Dial("controller",
				sim.DialOptions{})).ControllerPublishVolume(p.Context(), &csi.ControllerPublishVolumeRequest{
				VolumeId: "disk", NodeId: node, VolumeCapability: &csi.VolumeCapability{
					AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
					AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER},
				},
			})
			assert.NoError(t, err)
		})
		w.Start("plugin")
		w.Start("kubelet")
		w.Settle()
		test(c)
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
	for _, step := range result.Trace {
		assert.NotContains(t, step.Detail, "panic")
	}
	return result.Trace
}

func (c *cluster) ok(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

func (c *cluster) addDriver(spec storagev1.CSIDriverSpec) {
	c.t.Helper()
	c.ok(c.Client().StorageV1().CSIDrivers().Create(ctx,
		&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: driverName}, Spec: spec}, metav1.CreateOptions{}))
	c.Settle()
}

func block(pv *v1.PersistentVolume) { pv.Spec.VolumeMode = ptr.To(v1.PersistentVolumeBlock) }

// addVolume makes the backend's volume "disk" and its PV "pv", bound to the claim "data".
func (c *cluster) addVolume(changes ...func(*v1.PersistentVolume)) {
	c.t.Helper()
	c.addVolumeFor(metav1.ObjectMeta{Name: "data"}, changes...)
}

func (c *cluster) addVolumeFor(meta metav1.ObjectMeta, changes ...func(*v1.PersistentVolume)) {
	c.t.Helper()
	c.ok(nil, c.backend.AddVolume(driver.Volume{ID: "disk", Bytes: 1 << 30}))
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	claims := c.Client().CoreV1().PersistentVolumeClaims("default")
	claim, err := claims.Create(ctx, &v1.PersistentVolumeClaim{ObjectMeta: meta, Spec: v1.PersistentVolumeClaimSpec{
		AccessModes: modes, VolumeName: "pv", Resources: v1.VolumeResourceRequirements{Requests: size},
	}}, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: v1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size, ClaimRef: &v1.ObjectReference{Namespace: "default", Name: meta.Name, UID: claim.UID},
		PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driverName,
			VolumeHandle: "disk"}},
	}}
	for _, change := range changes {
		change(pv)
	}
	c.ok(c.Client().CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{}))
	c.ok(claims.Patch(ctx, meta.Name, types.MergePatchType,
		[]byte(`{"status":{"phase":"Bound","capacity":{"storage":"1Gi"}}}`), metav1.PatchOptions{}, "status"))
}

func (c *cluster) addAttachment(status storagev1.VolumeAttachmentStatus) {
	c.t.Helper()
	attachments := c.Client().StorageV1().VolumeAttachments()
	attachment, err := attachments.Create(ctx, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: attachmentName},
		Spec: storagev1.VolumeAttachmentSpec{Attacher: driverName, NodeName: node,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: ptr.To("pv")}},
	}, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	attachment.Status = status
	c.ok(attachments.UpdateStatus(ctx, attachment, metav1.UpdateOptions{}))
}

// attach does what the attach-detach controller and the attacher do.
func (c *cluster) attach() {
	c.t.Helper()
	c.Start("controller")
	c.Step()
	c.Start("attacher")
	c.Settle()
	c.addAttachment(storagev1.VolumeAttachmentStatus{Attached: true, AttachmentMetadata: map[string]string{"device": "/dev/sdb"}})
	c.patchNode(`{"status":{"volumesAttached":[{"name":"` + uniqueName + `","devicePath":""}]}}`)
}

func (c *cluster) patchNode(patch string) {
	c.t.Helper()
	c.ok(c.Client().CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, []byte(patch),
		metav1.PatchOptions{}, "status"))
}

func asDevice(pod *v1.Pod) {
	pod.Spec.Containers[0].VolumeMounts = nil
	pod.Spec.Containers[0].VolumeDevices = []v1.VolumeDevice{{Name: "data", DevicePath: "/dev/data"}}
}

func from(source v1.VolumeSource) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.Spec.Volumes[0].VolumeSource = source }
}

// addPod makes a pod on the node that mounts the claim "data".
func (c *cluster) addPod(name string, changes ...func(*v1.Pod)) types.UID {
	c.t.Helper()
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{
		NodeName: node,
		Containers: []v1.Container{{Name: "app", Image: "app",
			VolumeMounts: []v1.VolumeMount{{Name: "data", MountPath: "/data"}}}},
		Volumes: []v1.Volume{{Name: "data",
			VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}},
	}}
	for _, change := range changes {
		change(pod)
	}
	pod, err := c.pods.Create(ctx, pod, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	return pod.UID
}

// runPod brings the pod "app" to Running on an attached volume.
func (c *cluster) runPod(changes ...func(*v1.Pod)) {
	c.t.Helper()
	c.addVolume()
	c.attach()
	c.addPod("app", changes...)
	c.Settle()
	assert.Equal(c.t, "Running ready", c.state("app"))
	c.actions()
}

func (c *cluster) deletePod(name string) {
	c.t.Helper()
	assert.NoError(c.t, c.pods.Delete(ctx, name, metav1.DeleteOptions{}))
}

func (c *cluster) forceDeletePod(name string) {
	c.t.Helper()
	assert.NoError(c.t, c.pods.Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}))
}

func (c *cluster) pod(name string) *v1.Pod {
	c.t.Helper()
	pod, err := c.pods.Get(ctx, name, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return pod
}

// state sums a pod up, as in "Running ready", "Pending ContainerCreating" or "gone".
func (c *cluster) state(name string) string {
	pod, err := c.pods.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "gone"
	}
	detail := pod.Status.Reason
	if containers := pod.Status.ContainerStatuses; len(containers) > 0 && containers[0].State.Waiting != nil {
		detail = containers[0].State.Waiting.Reason
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return c.Type == v1.PodReady && c.Status == v1.ConditionTrue
	}) {
		detail = "ready"
	}
	return strings.TrimSpace(fmt.Sprint(pod.Status.Phase, " ", detail))
}

func (c *cluster) node() *v1.Node {
	c.t.Helper()
	object, err := c.Client().CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return object
}

func (c *cluster) csiNode() *storagev1.CSINode {
	c.t.Helper()
	object, err := c.Client().StorageV1().CSINodes().Get(ctx, node, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return object
}

func (c *cluster) assertTornDown() {
	c.t.Helper()
	assert.Empty(c.t, c.backend.Mounts())
	assert.Empty(c.t, c.node().Status.VolumesInUse)
}

// actions lists the kubelet's writes and its calls about volumes since it was last called.
func (c *cluster) actions() []string {
	var actions []string
	steps := c.Trace()
	for _, step := range steps[c.seen:] {
		switch {
		case step.Process != "kubelet":
		case step.Kind == trace.APIRequest && len(step.Changes) > 0:
			actions = append(actions, step.Verb+" "+step.Object.Kind)
		case step.Kind == trace.CSIRequest && step.Object.Kind == "volume":
			actions = append(actions, step.Verb)
		}
	}
	c.seen = len(steps)
	return actions
}

// calls is actions without the writes.
func (c *cluster) calls() []string {
	return slices.DeleteFunc(c.actions(), func(action string) bool { return strings.Contains(action, " ") })
}

// lastRequest gives the latest CSI request of a type, or nil.
func lastRequest[T any](c *cluster) *T {
	for _, step := range slices.Backward(c.Trace()) {
		if request, ok := any(step.Request).(*T); ok {
			return request
		}
	}
	return nil
}

// warnings lists the distinct Warning Events.
func (c *cluster) warnings() []string {
	var events []string
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			if event.Type == v1.EventTypeWarning {
				events = append(events, event.Reason+": "+event.Message)
			}
		}
	}
	return slices.Compact(events)
}

func (c *cluster) step(text string) tracedata.Selector {
	c.t.Helper()
	selector, err := tracedata.ParseSelector("kubelet " + text)
	assert.NoError(c.t, err)
	return selector
}

// fail makes the kubelet's steps of a kind fail, for ever if times is zero.
func (c *cluster) fail(text, code string, times int) {
	c.t.Helper()
	c.AddRule(&sim.Rule{Selector: c.step(text), Times: times, Failure: &trace.Failure{Code: code, Message: "injected"}})
}

func (c *cluster) restartKubelet() {
	c.Crash("kubelet")
	c.Start("kubelet")
	c.Settle()
}

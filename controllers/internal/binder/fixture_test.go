package binder_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/csisim/csisim/controllers/internal/binder"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const (
	driver  = "mock.csi.io"
	waiting = "Normal ExternalProvisioning: Waiting for a volume to be created either by the external provisioner 'mock.csi.io' " +
		"or manually by the system administrator. If volume creation is delayed, please verify that the provisioner is running and correctly registered."
)

var ctx = context.Background()

// cluster is a world with the binder alone. The tests play the other controllers' parts.
type cluster struct {
	*sim.World
	t       testing.TB
	claims  corev1client.PersistentVolumeClaimInterface
	volumes corev1client.PersistentVolumeInterface
	seen    int
}

func run(t testing.TB, test func(c *cluster)) {
	t.Helper()
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("binder", binder.Run)
		w.Start("binder")
		w.Settle()
		core := w.Client().CoreV1()
		test(&cluster{World: w, t: t, claims: core.PersistentVolumeClaims("default"), volumes: core.PersistentVolumes()})
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
}

func newClaim(name, class, size string, modes ...v1.PersistentVolumeAccessMode) *v1.PersistentVolumeClaim {
	if modes == nil {
		modes = append(modes, v1.ReadWriteOnce)
	}
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      modes,
			Resources:        v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse(size)}},
		},
	}
}

func newVolume(name, class, size string, modes ...v1.PersistentVolumeAccessMode) *v1.PersistentVolume {
	if modes == nil {
		modes = append(modes, v1.ReadWriteOnce)
	}
	return &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: class,
			AccessModes:      modes,
			Capacity:         v1.ResourceList{v1.ResourceStorage: resource.MustParse(size)},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: driver,
				VolumeHandle: name}},
		},
	}
}

func newClass(name string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: driver}
}

func naming(volume string, claim *v1.PersistentVolumeClaim) *v1.PersistentVolumeClaim {
	claim.Spec.VolumeName = volume
	return claim
}

func reserved(claim string, uid types.UID, volume *v1.PersistentVolume) *v1.PersistentVolume {
	volume.Spec.ClaimRef = &v1.ObjectReference{Namespace: "default", Name: claim, UID: uid}
	return volume
}

// provisioned is the volume that the external provisioner would save for a claim.
func provisioned(name string, claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	volume := reserved(claim.Name, claim.UID, newVolume(name, *claim.Spec.StorageClassName, "1Gi"))
	volume.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": driver}
	volume.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
	return volume
}

func (c *cluster) ok(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

func (c *cluster) addClass(class *storagev1.StorageClass) {
	c.t.Helper()
	c.ok(c.Client().StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}))
}

func (c *cluster) addClaim(claim *v1.PersistentVolumeClaim) *v1.PersistentVolumeClaim {
	c.t.Helper()
	claim, err := c.claims.Create(ctx, claim, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	return claim
}

func (c *cluster) addVolume(volume *v1.PersistentVolume) {
	c.t.Helper()
	c.ok(c.volumes.Create(ctx, volume, metav1.CreateOptions{}))
}

func (c *cluster) addPod(name, claim string) {
	c.t.Helper()
	c.ok(c.Client().CoreV1().Pods("default").Create(ctx, &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1.PodSpec{
			Containers: []v1.Container{{Name: "app", Image: "app"}},
			Volumes: []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}}},
		},
	}, metav1.CreateOptions{}))
}

// addBoundPair binds the claim "data" to the volume.
func (c *cluster) addBoundPair(volume *v1.PersistentVolume) {
	c.t.Helper()
	c.addVolume(volume)
	c.Settle()
	c.addClaim(newClaim("data", "", "1Gi"))
	c.Settle()
	assert.Equal(c.t, "Bound "+volume.Name, c.claimState("data"))
	c.writes()
}

func (c *cluster) patchClaim(name, patch string) {
	c.t.Helper()
	c.ok(c.claims.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (c *cluster) patchVolume(name, patch string) {
	c.t.Helper()
	c.ok(c.volumes.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

const noFinalizers = `{"metadata":{"finalizers":null}}`

func (c *cluster) removeClaim() {
	const name = "data"
	c.t.Helper()
	assert.NoError(c.t, c.claims.Delete(ctx, name, metav1.DeleteOptions{}))
	c.patchClaim(name, noFinalizers)
}

func (c *cluster) removeVolume(name string) {
	c.t.Helper()
	assert.NoError(c.t, c.volumes.Delete(ctx, name, metav1.DeleteOptions{}))
	c.patchVolume(name, noFinalizers)
}

func (c *cluster) claim(name string) *v1.PersistentVolumeClaim {
	c.t.Helper()
	claim, err := c.claims.Get(ctx, name, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return claim
}

func (c *cluster) volume(name string) *v1.PersistentVolume {
	c.t.Helper()
	volume, err := c.volumes.Get(ctx, name, metav1.GetOptions{})
	assert.NoError(c.t, err)
	return volume
}

// claimState gives the phase and the volume's name, as in "Bound disk".
func (c *cluster) claimState(name string) string {
	c.t.Helper()
	claim := c.claim(name)
	return strings.TrimSpace(fmt.Sprint(claim.Status.Phase, " ", claim.Spec.VolumeName))
}

// writes lists what the binder has stored since the last call.
func (c *cluster) writes() []string {
	var writes []string
	steps := c.Trace()
	for _, step := range steps[c.seen:] {
		if step.Process == "binder" && step.Kind == trace.APIRequest && len(step.Changes) > 0 {
			writes = append(writes, step.Verb+" "+step.Object.String())
		}
	}
	c.seen = len(steps)
	return writes
}

// events lists every occurrence of an Event about an object such as "pvc/data".
func (c *cluster) events(object string) []string {
	var events []string
	for _, step := range c.Trace() {
		for _, event := range step.Events {
			if event.Object.String() == object {
				events = append(events, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Message))
			}
		}
	}
	return events
}

func (c *cluster) distinctEvents(object string) []string {
	return slices.Compact(c.events(object))
}

func (c *cluster) step(text string) tracedata.Selector {
	c.t.Helper()
	selector, err := tracedata.ParseSelector(text)
	assert.NoError(c.t, err)
	return selector
}

// requests counts the binder's requests that match, as in "update pv".
func (c *cluster) requests(text string) int {
	selector, count := c.step("binder "+text), 0
	for _, step := range c.Trace() {
		if selector.Matches(&step) {
			count++
		}
	}
	return count
}

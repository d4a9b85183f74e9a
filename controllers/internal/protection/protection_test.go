package protection_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/csisim/csisim/controllers/internal/protection"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

var (
	ctx       = context.Background()
	oneGiB    = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
	claimSpec = v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: oneGiB},
	}
	podWatch = tracedata.Selector{Process: "pvc-protection", Verb: "watch", Object: trace.Ref{Kind: "pod"}}
	podList  = tracedata.Selector{Process: "pvc-protection", Verb: "list", Object: trace.Ref{Kind: "pod"}}
)

type cluster struct {
	*sim.World
	t       *testing.T
	claims  corev1client.PersistentVolumeClaimInterface
	volumes corev1client.PersistentVolumeInterface
	pods    corev1client.PodInterface
}

func run(t *testing.T, test func(c *cluster)) {
	t.Helper()
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("pvc-protection", protection.RunClaims)
		w.Add("pv-protection", protection.RunVolumes)
		w.Start("pvc-protection")
		w.Start("pv-protection")
		w.Settle()
		core := w.Client().CoreV1()
		test(&cluster{w, t, core.PersistentVolumeClaims("default"), core.PersistentVolumes(), core.Pods("default")})
	})
	assert.NoError(t, result.Undecided)
	assert.Empty(t, result.Leaked)
}

func (c *cluster) ok(_ any, err error) {
	c.t.Helper()
	assert.NoError(c.t, err)
}

func (c *cluster) addClaim(name string, owners ...metav1.OwnerReference) {
	c.t.Helper()
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}, Spec: claimSpec}
	c.ok(c.claims.Create(ctx, claim, metav1.CreateOptions{}))
}

func (c *cluster) deleteClaim(name string) {
	c.t.Helper()
	assert.NoError(c.t, c.claims.Delete(ctx, name, metav1.DeleteOptions{}))
}

// survives settles, and reports whether the claim is still there.
func (c *cluster) survives(name string) bool {
	c.Settle()
	_, err := c.claims.Get(ctx, name, metav1.GetOptions{})
	return !apierrors.IsNotFound(err)
}

func newPod(node, claim string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "app"},
		Spec: v1.PodSpec{
			NodeName:   node,
			Containers: []v1.Container{{Name: "app", Image: "app"}},
			Volumes: []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{
				PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}}},
		},
	}
}

func (c *cluster) addPod(pod *v1.Pod) *v1.Pod {
	c.t.Helper()
	pod, err := c.pods.Create(ctx, pod, metav1.CreateOptions{})
	assert.NoError(c.t, err)
	return pod
}

func (c *cluster) deletePod(gracePeriod int64) {
	c.t.Helper()
	assert.NoError(c.t, c.pods.Delete(ctx, "app", *metav1.NewDeleteOptions(gracePeriod)))
}

func (c *cluster) count(selector tracedata.Selector) int {
	count := 0
	for _, step := range c.Trace() {
		if selector.Matches(&step) {
			count++
		}
	}
	return count
}

func TestScheduledPodKeepsItsClaimUntilThePodObjectIsGone(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.addPod(newPod("node-1", "data"))
		c.Settle()
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))
		assert.Equal(t, 1, c.count(podList), "only the informer lists: the cache was enough")

		c.deletePod(30)
		assert.True(t, c.survives("data"), "a Terminating pod may still have it mounted")
		c.deletePod(0)
		assert.False(t, c.survives("data"))
	})
}

func TestSucceededPodStillProtects(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		pod := c.addPod(newPod("node-1", "data"))
		pod.Status.Phase = v1.PodSucceeded
		c.ok(c.pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))
	})
}

func TestUnscheduledPodProtectsNothing(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.addPod(newPod("", "data"))
		c.deleteClaim("data")
		assert.False(t, c.survives("data"))
	})
}

// The guard against kubernetes/kubernetes#76703.
func TestPodMissingFromTheCacheStillProtects(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.Hold(podWatch)
		c.addPod(newPod("node-1", "data"))
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))

		c.ReleaseAll()
		c.deletePod(0)
		assert.False(t, c.survives("data"))
	})
}

// The guard against kubernetes/kubernetes#80475.
func TestPodReplacedWhileTheWatchWasBrokenFreesItsClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.addPod(newPod("node-1", "data"))
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))

		c.Hold(podWatch)
		c.deletePod(0)
		c.addPod(newPod("node-1", "other"))
		c.ReleaseAll()
		expiry := &sim.Rule{Selector: podWatch, Times: 1, Failure: &trace.Failure{Code: "Expired"}}
		c.AddRule(expiry)
		c.Advance(time.Minute)
		assert.Equal(t, 1, expiry.Fired())
		assert.False(t, c.survives("data"))
	})
}

func TestPodDeletedWhileTheWatchWasBrokenFreesItsClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.addPod(newPod("node-1", "data"))
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))

		c.AddRule(&sim.Rule{Selector: podWatch, Times: 1, Failure: &trace.Failure{Code: "Expired"}})
		c.deletePod(0)
		c.Advance(time.Minute)
		assert.False(t, c.survives("data"))
	})
}

func TestPodThatWasNeverCachedKeepsItsClaimUntilAnotherComes(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.Hold(podWatch)
		c.addPod(newPod("node-1", "data"))
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))

		c.deletePod(0)
		c.ReleaseAll()
		c.AddRule(&sim.Rule{Selector: podWatch, Times: 1, Failure: &trace.Failure{Code: "Expired"}})
		c.Advance(time.Minute)
		assert.True(t, c.survives("data"), "the flaw that the model keeps")

		c.addPod(newPod("", "data"))
		assert.False(t, c.survives("data"))
	})
}

func TestClaimIsKeptWhilePodsCannotBeListed(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim("data")
		c.AddRule(&sim.Rule{Selector: podList, Failure: &trace.Failure{}})
		c.deleteClaim("data")
		assert.True(t, c.survives("data"))
		c.ReleaseAll()
		assert.False(t, c.survives("data"))
	})
}

func TestOneListOfPodsServesManyClaims(t *testing.T) {
	run(t, func(c *cluster) {
		c.Crash("pvc-protection")
		for i := range 20 {
			c.addClaim(fmt.Sprint("data-", i))
			c.deleteClaim(fmt.Sprint("data-", i))
		}
		c.Start("pvc-protection")
		assert.False(t, c.survives("data-19"))
		assert.Equal(t, 3, c.count(podList), "one for each start, and one for the claims")
	})
}

func TestEphemeralClaim(t *testing.T) {
	run(t, func(c *cluster) {
		pod := newPod("node-1", "")
		pod.Finalizers = []string{"example.com/hold"}
		pod.Spec.Volumes[0].VolumeSource = v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{
			VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: claimSpec},
		}}
		pod = c.addPod(pod)

		c.addClaim("app-data")
		c.deleteClaim("app-data")
		assert.False(t, c.survives("app-data"), "the name alone does not make it the pod's")

		c.addClaim("app-data", *metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod")))
		c.deleteClaim("app-data")
		assert.True(t, c.survives("app-data"))
		c.deletePod(0)
		assert.False(t, c.survives("app-data"), "it must not wait for the pod's finalizers")
	})
}

func (c *cluster) addVolume(finalizers ...string) {
	c.t.Helper()
	c.ok(c.volumes.Create(ctx, &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "disk", Finalizers: finalizers},
		Spec: v1.PersistentVolumeSpec{
			AccessModes: claimSpec.AccessModes,
			Capacity:    oneGiB,
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "mock.csi.io",
				VolumeHandle: "disk"}},
		},
	}, metav1.CreateOptions{}))
}

func (c *cluster) patchVolume(patch string, subresources ...string) {
	c.t.Helper()
	c.ok(c.volumes.Patch(ctx, "disk", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...))
}

func (c *cluster) volumeFinalizers() []string {
	c.t.Helper()
	c.Settle()
	volume, err := c.volumes.Get(ctx, "disk", metav1.GetOptions{})
	assert.NoError(c.t, err)
	return volume.Finalizers
}

func TestVolumeIsKeptWhileBound(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume("example.com/other")
		c.patchVolume(`{"status":{"phase":"Bound"}}`, "status")
		assert.NoError(t, c.volumes.Delete(ctx, "disk", metav1.DeleteOptions{}))
		assert.Equal(t, []string{"example.com/other", "kubernetes.io/pv-protection"}, c.volumeFinalizers())
		c.patchVolume(`{"status":{"phase":"Released"}}`, "status")
		assert.Equal(t, []string{"example.com/other"}, c.volumeFinalizers())
	})
}

func TestStaleCacheDoesNotUndoAnotherWriter(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume("example.com/first", "example.com/second")
		update := tracedata.Selector{Process: "pv-protection", Verb: "update"}
		c.Hold(update)
		assert.NoError(t, c.volumes.Delete(ctx, "disk", metav1.DeleteOptions{}))
		c.Settle()
		c.patchVolume(`{"metadata":{"finalizers":["example.com/second","kubernetes.io/pv-protection"]}}`)
		c.ReleaseAll()
		assert.Equal(t, []string{"example.com/second"}, c.volumeFinalizers())
		assert.Greater(t, c.count(update), 1)
	})
}

func TestFinalizersRemovedBeforeDeletionComeBack(t *testing.T) {
	run(t, func(c *cluster) {
		const strip = `{"metadata":{"finalizers":null}}`
		c.addVolume()
		c.patchVolume(strip)
		c.addClaim("data")
		c.ok(c.claims.Patch(ctx, "data", types.MergePatchType, []byte(strip), metav1.PatchOptions{}))

		assert.Equal(t, []string{"kubernetes.io/pv-protection"}, c.volumeFinalizers())
		claim, err := c.claims.Get(ctx, "data", metav1.GetOptions{})
		assert.NoError(t, err)
		assert.Equal(t, []string{"kubernetes.io/pvc-protection"}, claim.Finalizers)
	})
}

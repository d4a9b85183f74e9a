package attachdetach_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func TestAttachAndDetach(t *testing.T) {
	run(t, func(c *cluster) {
		began := c.Now()
		c.addPod("first", "a", "disk")
		c.Settle()
		c.assertAttached("disk@a")
		assert.Equal(t, []string{"create va", "patch-status node"}, c.writes())
		assert.Equal(t, []string{succeeded}, c.events("first"))
		assert.Equal(t, "csi-64e992976b12319cb65d5e0d79a84937d5a8544368c089d7399e777c775c63bf", c.attachmentObjects()[0].Name)
		assert.InDelta(t, 0.5, (c.times(process + " patch-status node")[0] - began).Seconds(), 0.1, "the first poll")

		c.mount("a")
		c.removePod("first")
		c.Settle()
		assert.Empty(t, c.writes())

		c.unmount("a")
		c.Settle()
		c.assertAttached()
		assert.Equal(t, []string{"patch-status node", "delete va"}, c.writes())
		assert.Less(t, c.Now()-began, 3*time.Second, "no timer outlives its purpose")
	})
}

func TestAnAttachedVolumeCostsNoSteps(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		from := len(c.Trace())
		c.Advance(10 * time.Minute)
		for _, step := range c.Trace()[from:] {
			assert.NotEqual(t, process, step.Process)
		}
	})
}

func TestPodsOnOneNodeShareAnAttachment(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.addPod("second", "a", "disk")
		c.removePod("first")
		c.Settle()
		assert.Empty(t, c.writes())
		assert.Empty(t, c.events("second"))
	})
}

func TestMultiAttach(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.mount("a")
		c.addPod("second", "b", "disk")
		c.Advance(5 * time.Minute)
		c.removePod("first")
		c.Settle()
		assert.Equal(t, []string{contended + "Volume is already used by pod(s) first"}, c.events("second"))

		c.removePod("second")
		c.addPod("third", "b", "disk")
		c.Settle()
		c.unmount("a")
		c.Settle()
		c.assertAttached("disk@b")
		assert.Equal(t, []string{"patch-status node", "delete va", "create va", "patch-status node"}, c.writes())
		assert.Equal(t, []string{
			contended + "Volume is already exclusively attached to one node and can't be attached to another", succeeded,
		}, c.events("third"))
	})
}

func TestOperationsOverlapOnlyForSharedVolumes(t *testing.T) {
	for mode, want := range map[v1.PersistentVolumeAccessMode]int{v1.ReadWriteOnce: 1, v1.ReadWriteMany: 2, v1.ReadOnlyMany: 2} {
		run(t, func(c *cluster) {
			c.addVolume("other", mode)
			c.Crash("attacher")
			c.addPod("first", "a", "other")
			c.addPod("second", "b", "other")
			c.Advance(time.Minute)
			assert.Len(t, c.attachments(), want, mode)
			c.Start("attacher")
			c.Settle()
			assert.Len(t, c.reported(), want, mode)
		})
	}
}

func TestAttachErrorsReachThePod(t *testing.T) {
	run(t, func(c *cluster) {
		c.fail("attacher ControllerPublishVolume", "ResourceExhausted", 0)
		c.addPod("first", "a", "disk")
		c.Advance(4 * time.Second)
		message := failed + "rpc error: code = ResourceExhausted desc = injected"
		assert.Equal(t, []string{message, message, message}, c.events("first"))

		c.removePod("first")
		c.Settle()
		c.assertAttached()
		assert.Equal(t, []string{"create va", "delete va"}, c.writes())
		assert.Len(t, c.times(process+" create va"), 1)
	})
}

func TestAttachTimesOutAfterTwoMinutes(t *testing.T) {
	run(t, func(c *cluster) {
		c.Crash("attacher")
		c.addPod("first", "a", "disk")
		c.Advance(119 * time.Second)
		assert.Empty(t, c.events("first"))
		c.Advance(2 * time.Second)
		assert.Equal(t, []string{failed + "timed out waiting for external-attacher of mock.csi.io CSI driver to attach volume disk"}, c.events("first"))
		c.Start("attacher")
		c.Settle()
		c.assertAttached("disk@a")
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	run(t, func(c *cluster) {
		c.fail(process+" create va", "InternalError", 11)
		c.addPod("first", "a", "disk")
		c.Advance(10 * time.Minute)
		var pauses []float64
		times := c.times(process + " create va")
		for i := 1; i < len(times); i++ {
			pauses = append(pauses, (times[i] - times[i-1]).Round(500*time.Millisecond).Seconds())
		}
		assert.Equal(t, []float64{0.5, 1, 2, 4, 8, 16, 32, 64, 122, 122, 122}, pauses)
		assert.Contains(t, c.events("first")[0], failed+"kubernetes.io/csi: attacher.Attach failed: ")
		c.assertAttached("disk@a")
	})
}

func TestAttachNotRequired(t *testing.T) {
	run(t, func(c *cluster) {
		drivers := c.Client().StorageV1().CSIDrivers()
		c.ok(drivers.Create(ctx, &storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: driverName}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(bool)},
		}, metav1.CreateOptions{}))
		c.addPod("first", "a", "disk")
		c.Settle()
		assert.Empty(t, c.writes())

		assert.NoError(t, drivers.Delete(ctx, driverName, metav1.DeleteOptions{}))
		c.Settle()
		c.assertAttached("disk@a")
	})
}

func TestOnlyAnnotatedNodesAreManaged(t *testing.T) {
	run(t, func(c *cluster) {
		assert.NoError(t, c.core.Nodes().Delete(ctx, "a", metav1.DeleteOptions{}))
		c.registerNode("a", nil)
		c.addPod("first", "a", "disk")
		c.Settle()
		assert.Empty(t, c.writes())
		c.patchNode("a", `{"metadata":{"annotations":{"volumes.kubernetes.io/controller-managed-attach-detach":"true"}}}`)
		c.Settle()
		c.assertAttached("disk@a")
	})
}

func TestEphemeralClaimsMustBelongToThePod(t *testing.T) {
	source := v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{
		Spec: v1.PersistentVolumeClaimSpec{
			AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}}}
	run(t, func(c *cluster) {
		uid := c.addPodWith("owner", "a", source)
		c.addPodWith("stranger", "a", source)
		c.Settle()
		c.addVolume("owner-data", v1.ReadWriteOnce,
			*metav1.NewControllerRef(&metav1.ObjectMeta{Name: "owner", UID: uid}, v1.SchemeGroupVersion.WithKind("Pod")))
		c.addVolume("stranger-data", v1.ReadWriteOnce)
		c.Settle()
		c.assertAttached("owner-data@a")
	})
}

func TestVerificationReplacesADeletedAttachment(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		assert.NoError(t, c.Client().StorageV1().VolumeAttachments().Delete(ctx, c.attachmentObjects()[0].Name,
			metav1.DeleteOptions{}))
		c.Advance(30 * time.Second)
		assert.Empty(t, c.attachments())
		assert.Equal(t, []string{"disk@a"}, c.reported(), "nothing is noticed before the minute is up")
		c.Settle()
		c.assertAttached("disk@a")
		assert.Equal(t, []string{succeeded, succeeded}, c.events("first"))
	})
}

func TestAnyOrderConvergesAndRepeats(t *testing.T) {
	story := func(seed uint64) (lines []string) {
		steps := runWith(t, sim.Config{Strategy: sim.Random(sim.Seeded(seed))}, func(c *cluster) {
			c.addVolume("shared", v1.ReadWriteMany)
			c.addPod("first", "a", "disk")
			c.addPod("left", "a", "shared")
			c.addPod("right", "b", "shared")
			for range seed {
				c.Step()
			}
			c.restart()
			c.addPod("second", "b", "disk")
			c.Advance(time.Second)
			c.removePod("first")
			c.removePod("right")
			c.Settle()
			c.assertAttached("disk@b", "shared@a")
		})
		for _, step := range steps {
			if step.Kind != trace.Time {
				lines = append(lines, fmt.Sprint(step.Time, step.Kind, step.Process, step.Verb, step.Object, step.Events))
			}
		}
		return lines
	}
	for seed := range uint64(40) {
		assert.Equal(t, story(seed), story(seed), "seed %d", seed)
	}
}

func BenchmarkPodsOnNodes(b *testing.B) {
	for _, pods := range []int{1, 100, 1000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			for b.Loop() {
				runWith(b, sim.Config{Quiet: true}, func(c *cluster) {
					for i := range pods {
						name, node := fmt.Sprint("app-", i), fmt.Sprint("node-", i/10)
						if i%10 == 0 {
							c.addNode(node)
						}
						c.addVolume(name, v1.ReadWriteOnce)
						c.addPod(name, node, name)
					}
					c.Settle()
					assert.Len(b, c.reported(), pods)
					for i := range pods {
						c.removePod(fmt.Sprint("app-", i))
					}
					c.Settle()
					c.assertAttached()
				})
			}
		})
	}
}

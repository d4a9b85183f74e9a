package kubelet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
)

func TestLifecycle(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.actions()
		c.addVolume()
		c.addPod("app")
		c.Settle()
		assert.Equal(t, "Pending ContainerCreating", c.state("app"))
		assert.Equal(t, []v1.UniqueVolumeName{uniqueName}, c.node().Status.VolumesInUse)
		assert.Equal(t, []string{"patch-status pod", "patch-status node"}, c.actions())

		c.attach()
		c.Settle()
		assert.Equal(t, "Running ready", c.state("app"))
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume", "patch-status pod"}, c.actions())

		c.deletePod("app")
		c.Settle()
		assert.Equal(t, []string{"patch-status pod", "NodeUnpublishVolume", "delete pod", "NodeUnstageVolume",
			"patch-status node"}, c.actions())
		assert.Equal(t, "gone", c.state("app"))
		c.assertTornDown()
		assert.Empty(t, c.warnings())
		assert.Less(t, c.Now(), time.Second, "no timer should have been waited for")
	})
}

func TestNothingIsMountedUntilReportedInUse(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.attach()
		c.Hold(c.step("patch-status node"))
		c.addPod("app")
		c.Settle()
		assert.Empty(t, c.calls())
		c.ReleaseAll()
		c.Settle()
		assert.Equal(t, "Running ready", c.state("app"))
	})
}

func TestDeletionWaitsForUnpublishButNotForUnstage(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.Hold(c.step("NodeUnpublishVolume"))
		c.Hold(c.step("NodeUnstageVolume"))
		c.deletePod("app")
		c.Settle()
		assert.Equal(t, "Succeeded", c.state("app"))
		c.Release(c.step("NodeUnpublishVolume"))
		c.Settle()
		assert.Equal(t, "gone", c.state("app"))
		assert.Len(t, c.node().Status.VolumesInUse, 1)
		c.ReleaseAll()
		c.Settle()
		c.assertTornDown()
	})
}

func TestPodDeletedBeforeItStartsFails(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.addPod("app", func(pod *v1.Pod) { pod.Finalizers = []string{"example.com/keep"} })
		c.Settle()
		c.deletePod("app")
		assert.Empty(t, c.Settle())
		assert.Equal(t, "Failed", c.state("app"))
		assert.Empty(t, c.calls())
		assert.Len(t, c.node().Status.VolumesInUse, 1, "a volume that was never mounted is wanted until the pod is removed")
		c.ok(c.pods.Patch(ctx, "app", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
		c.Settle()
		c.assertTornDown()
	})
}

func TestTeardown(t *testing.T) {
	finish := func(phase string) func(*cluster) {
		return func(c *cluster) {
			c.ok(c.pods.Patch(ctx, "app", types.MergePatchType, []byte(`{"status":{"phase":"`+phase+`"}}`),
				metav1.PatchOptions{}, "status"))
		}
	}
	for _, test := range []struct {
		name, state string
		act         func(*cluster)
	}{
		{"force delete", "gone", func(c *cluster) { c.forceDeletePod("app") }},
		{"succeeded", "Succeeded", finish("Succeeded")},
		{"failed", "Failed", finish("Failed")},
		{"device gone", "gone", func(c *cluster) {
			c.ok(nil, c.backend.RemoveVolume("disk"))
			c.deletePod("app")
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			run(t, driver.MockConfig{}, func(c *cluster) {
				c.runPod()
				test.act(c)
				assert.Empty(t, c.Settle())
				assert.Equal(t, test.state, c.state("app"))
				assert.Equal(t, []string{"NodeUnpublishVolume", "NodeUnstageVolume"}, c.calls())
				c.assertTornDown()
			})
		})
	}
}

func TestTwoPodsShareOneStaging(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.addPod("other")
		c.Settle()
		assert.Equal(t, []string{"NodePublishVolume"}, c.calls())
		c.deletePod("app")
		c.Settle()
		assert.Equal(t, []string{"NodeUnpublishVolume"}, c.calls())
		assert.Equal(t, "Running ready", c.state("other"))
		c.deletePod("other")
		c.Settle()
		assert.Equal(t, []string{"NodeUnpublishVolume", "NodeUnstageVolume"}, c.calls())
	})
}

func TestANewPodOfTheSameNameIsAnotherPod(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.Hold(c.step("delete pod"))
		c.deletePod("app")
		c.Settle()
		c.forceDeletePod("app")
		uid := c.addPod("app")
		c.ReleaseAll()
		assert.Empty(t, c.Settle())
		assert.Equal(t, "Running ready", c.state("app"))
		if mounts := c.backend.Mounts(); assert.Len(t, mounts, 2) {
			assert.Contains(t, mounts[1].Path, uid)
		}
	})
}

func TestAdmission(t *testing.T) {
	scratch := from(v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}})
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addPod("picky", func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "ssd"} })
		c.Settle()
		for i := range 111 {
			c.addPod(fmt.Sprint("app-", i), scratch)
		}
		c.Settle()
		assert.Equal(t, "Failed NodeAffinity", c.state("picky"))
		assert.Equal(t, "Running ready", c.state("app-109"))
		assert.Equal(t, "Failed OutOfpods", c.state("app-110"))

		c.deletePod("app-0")
		c.ok(c.Client().CoreV1().Nodes().Patch(ctx, node, types.MergePatchType,
			[]byte(`{"spec":{"taints":[{"key":"a","effect":"NoExecute"}]}}`), metav1.PatchOptions{}))
		c.Settle()
		c.addPod("intolerant")
		c.Settle()
		assert.Equal(t, "Failed TaintToleration", c.state("intolerant"))
	})
}

func BenchmarkLifecycle(b *testing.B) {
	for b.Loop() {
		runIn(b, sim.Config{Quiet: true}, release.V134, driver.MockConfig{}, func(c *cluster) {
			c.runPod()
			c.deletePod("app")
			c.Settle()
		})
	}
}

package kubelet_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func TestStageThatTimesOutIsUndone(t *testing.T) {
	run(t, driver.MockConfig{Latency: map[string]time.Duration{"NodeStageVolume": 3 * time.Minute}}, func(c *cluster) {
		c.addVolume()
		c.attach()
		c.addPod("app")
		c.Advance(time.Minute)
		c.deletePod("app")
		c.Advance(10 * time.Minute)
		assert.Equal(t, []string{`FailedMount: MountVolume.MountDevice failed for volume "pv" : rpc error: code = DeadlineExceeded desc = context deadline exceeded`}, c.warnings())
		assert.Contains(t, c.calls(), "NodeUnstageVolume")
		c.assertTornDown()
	})
}

func TestOnlyUnknownOutcomesAreUndone(t *testing.T) {
	for _, test := range []struct {
		call, code string
		teardown   []string
	}{
		{"NodeStageVolume", "Internal", nil},
		{"NodeStageVolume", "Aborted", []string{"NodeUnstageVolume"}},
		{"NodePublishVolume", "Internal", []string{"NodeUnstageVolume"}},
		{"NodePublishVolume", "ResourceExhausted", []string{"NodeUnpublishVolume", "NodeUnstageVolume"}},
	} {
		run(t, driver.MockConfig{}, func(c *cluster) {
			c.addVolume()
			c.attach()
			c.fail(test.call, test.code, 0)
			c.addPod("app")
			assert.Len(t, c.Settle(), 1)
			c.actions()
			before := c.Now()
			c.deletePod("app")
			c.Settle()
			assert.ElementsMatch(t, test.teardown, c.calls(), "%v", test)
			assert.Less(t, c.Now()-before, time.Second, "the retry is no longer waited for")
		})
	}
}

func TestStageAgainAfterAnUncertainUnstage(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.fail("NodeUnstageVolume --reply", "DeadlineExceeded", 0)
		c.deletePod("app")
		c.Settle()
		c.actions()
		c.addPod("next")
		c.Settle()
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume"}, c.calls())
		assert.Equal(t, "Running ready", c.state("next"))
	})
}

func TestFailedCapabilityCallForgetsAnUncertainStage(t *testing.T) {
	for _, test := range []struct {
		kubernetes release.Release
		code       string
		left       int
	}{{release.V134, "Unavailable", 1}, {release.V137, "Unavailable", 0}, {release.V137, "Internal", 1}} {
		runOn(t, test.kubernetes, driver.MockConfig{}, func(c *cluster) {
			c.addVolume()
			c.attach()
			c.fail("NodeStageVolume --reply", "Aborted", 1)
			c.addPod("app")
			c.Advance(200 * time.Millisecond)
			c.fail("NodeGetCapabilities", test.code, 0)
			c.Settle()
			assert.Len(t, c.warnings(), 2)
			c.deletePod("app")
			c.Settle()
			c.ReleaseAll()
			c.Settle()
			assert.Len(t, c.backend.Mounts(), test.left, "%v", test)
			assert.Empty(t, c.node().Status.VolumesInUse)
		})
	}
}

func TestFailedReadOfTheClaimRepeatsThePublish(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.attach()
		c.AddRule(&sim.Rule{Selector: c.step("get pvc"), Skip: 1, Times: 1, Failure: &trace.Failure{Code: "InternalError"}})
		c.addPod("app")
		c.Settle()
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume", "NodePublishVolume"}, c.calls())
		assert.Equal(t, "Running ready", c.state("app"))
	})
}

func TestPodsOfOneVolumeShareABackoff(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.attach()
		c.fail("NodeStageVolume", "Internal", 0)
		c.addPod("a")
		c.addPod("b")
		c.Advance(5 * time.Second)
		assert.Len(t, c.calls(), 4)
	})
}

func TestRestartMissesABlockVolumeWithoutItsLink(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume(block)
		c.attach()
		c.fail("NodePublishVolume --reply", "Unavailable", 0)
		c.addPod("app", asDevice)
		c.Settle()
		c.Crash("kubelet")
		c.forceDeletePod("app")
		c.restartKubelet()
		assert.Len(t, c.backend.Mounts(), 2)
		assert.Empty(t, c.node().Status.VolumesInUse)
	})
}

func TestReconstructedVolumeDoesNotWaitForVolumesAttached(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.patchNode(`{"status":{"volumesAttached":null}}`)
		c.restartKubelet()
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume"}, c.calls())
	})
}

func TestEndedPodStillGetsItsFirstMount(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.addPod("app")
		c.Settle()
		pod := c.pod("app")
		pod.Status.Phase = v1.PodFailed
		c.ok(c.pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))
		c.Settle()
		c.attach()
		c.Settle()
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume", "NodeUnpublishVolume", "NodeUnstageVolume"}, c.calls())
		c.assertTornDown()
	})
}

func TestBackoff(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.addVolume()
		c.attach()
		c.fail("NodeStageVolume", "Internal", 0)
		c.addPod("app")
		c.Advance(7 * time.Minute)
		var times []time.Duration
		var pauses []float64
		for _, step := range c.Trace() {
			if c.step("NodeStageVolume").Matches(&step) {
				times = append(times, step.Time)
			}
		}
		for i := 1; i < len(times); i++ {
			pauses = append(pauses, (times[i] - times[i-1]).Round(100*time.Millisecond).Seconds())
		}
		assert.Equal(t, []float64{0.5, 1, 2, 4, 8, 16, 32, 64, 122, 122}, pauses)
	})
}

func TestRestartLeavesPodsRunning(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.restartKubelet()
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume"}, c.actions())

		// A final error must not make the kubelet forget a mount that is in use.
		c.fail("NodePublishVolume", "Internal", 0)
		c.restartKubelet()
		assert.Equal(t, "Running ready", c.state("app"))
		c.deletePod("app")
		c.Settle()
		c.assertTornDown()
	})
}

func TestOrphanIsUnmountedAfterARestart(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		c.Crash("kubelet")
		c.forceDeletePod("app")
		c.restartKubelet()
		assert.Equal(t, []string{"NodeUnpublishVolume", "NodeUnstageVolume", "patch-status node"}, c.actions())
		c.assertTornDown()
	})
}

func TestReboot(t *testing.T) {
	for _, policy := range []v1.RestartPolicy{v1.RestartPolicyAlways, v1.RestartPolicyNever} {
		run(t, driver.MockConfig{}, func(c *cluster) {
			c.runPod(func(pod *v1.Pod) {
				pod.Spec.RestartPolicy, pod.Spec.InitContainers = policy, []v1.Container{{Name: "init", Image: "init"}}
			})
			c.Crash("kubelet")
			c.machine.PowerOff()
			c.ok(nil, c.backend.RebootNode(node))
			c.restartKubelet()
			if policy == v1.RestartPolicyNever {
				assert.Equal(t, "Failed", c.state("app"))
				c.assertTornDown()
				return
			}
			assert.Equal(t, "Running ready", c.state("app"))
			assert.EqualValues(t, 1, c.pod("app").Status.ContainerStatuses[0].RestartCount)
			assert.Len(t, c.backend.Mounts(), 2)
		})
	}
}

// TestRecoversFromRandomFaults injects faults and crashes into the lifecycles of two pods, and runs each seed twice.
func TestRecoversFromRandomFaults(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			assert.Equal(t, disturbedRun(t, seed), disturbedRun(t, seed))
		})
	}
}

func disturbedRun(t *testing.T, seed uint64) (steps []string) {
	choices := sim.Seeded(seed)
	// A final code after an unknown outcome would break the CSI spec, so only queries get one.
	faults := [][2]string{
		{"*", "InternalError"}, {"* --reply", "Timeout"}, {"NodeGet*", "Internal"}, {"* --reply", "Unavailable"},
		{"watch", "Expired"},
	}
	disturb := func(c *cluster) {
		for range 4 {
			for range choices.Intn(15) {
				c.Step()
			}
			switch choice := choices.Intn(len(faults) + 2); choice {
			case len(faults):
				c.Crash("kubelet")
				c.Start("kubelet")
			case len(faults) + 1:
				c.Crash("plugin")
				c.Start("plugin")
			default:
				c.fail(faults[choice][0], faults[choice][1], 1+choices.Intn(2))
			}
		}
		c.Advance(time.Second)
		c.ReleaseAll()
		assert.Empty(t, c.Settle())
	}
	taken := runIn(t, sim.Config{Strategy: sim.Random(choices), Quiet: true}, release.V134, driver.MockConfig{PausePoints: true},
		func(c *cluster) {
			c.addVolume()
			c.attach()
			c.addPod("a")
			c.addPod("b")
			disturb(c)
			assert.Equal(t, "Running ready, Running ready", c.state("a")+", "+c.state("b"))
			assert.Len(t, c.backend.Mounts(), 3)
			assert.Len(t, c.node().Status.VolumesInUse, 1)

			teardown := len(c.Trace())
			c.deletePod("a")
			c.forceDeletePod("b")
			c.addPod("b")
			for range choices.Intn(30) {
				c.Step()
			}
			c.deletePod("b")
			disturb(c)
			assert.Equal(t, "gone, gone", c.state("a")+", "+c.state("b"))
			assert.Len(t, c.csiNode().Spec.Drivers, 1)
			// Kubernetes' own flaws can leave the volume staged, but nothing else can.
			if left := c.backend.Mounts(); len(left) == 1 && left[0].Staging {
				assert.True(t, slices.ContainsFunc(c.Trace()[teardown:], func(s trace.Step) bool {
					return s.Process == "kubelet" && (s.Kind == trace.Crash || s.Verb == "NodeGetCapabilities" && s.Failure != nil)
				}))
				assert.Empty(t, c.node().Status.VolumesInUse)
				return
			}
			c.assertTornDown()
		})
	for _, step := range taken {
		steps = append(steps, fmt.Sprint(step.Time, step.Kind, step.Process, step.Verb, step.Object, step.Failure, step.Events))
	}
	return steps
}

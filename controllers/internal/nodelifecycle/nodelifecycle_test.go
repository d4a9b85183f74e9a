package nodelifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func TestNoScheduleTaintsFollowTheNode(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		assert.Empty(t, c.taints(), "admission's not-ready taint is removed")
		c.patchNode(`{"spec":{"unschedulable":true,"taints":[{"key":"mine","effect":"NoSchedule"}]}}`)
		c.report(v1.NodeDiskPressure, v1.ConditionTrue)
		c.Settle()
		assert.ElementsMatch(t, []string{"mine:NoSchedule", "unschedulable:NoSchedule", "disk-pressure:NoSchedule"}, c.taints())

		c.patchNode(`{"spec":{"unschedulable":false}}`)
		c.report(v1.NodeDiskPressure, v1.ConditionFalse)
		c.Settle()
		assert.Equal(t, []string{"mine:NoSchedule"}, c.taints())
		assert.Less(t, c.Now(), time.Second)
	})
}

func TestSilentNodeLeavesItsPodTerminating(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.Crash("kubelet@worker")
		c.Settle()
		assert.ElementsMatch(t, []string{
			"50s update-status node/worker",
			"50s NodeNotReady: Node worker status is now: NodeNotReady",
			"50s patch node/worker",
			"50s update-status pod/a",
			"50s NodeNotReady: Node is not ready",
			"55s patch node/worker",
			"355s TaintManagerEviction: Marking for deletion Pod default/a",
			"355s patch-status pod/a",
			"355s delete pod/a",
		}, c.timeline())
		assert.Equal(t, []string{"unreachable:NoSchedule", "unreachable:NoExecute"}, c.taints())
		c.Advance(time.Hour)
		assert.Equal(t, []string{"a Running DisruptionTarget=True/DeletionByTaintManager Ready=False terminating"}, c.podStates())
	})
}

func TestAShortKubeletOutageChangesNothing(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		for range 2 {
			c.Crash("kubelet@worker")
			c.Advance(40 * time.Second)
			c.Start("kubelet@worker")
			c.Settle()
		}
		assert.Empty(t, c.timeline())
		assert.Less(t, c.Now(), 81*time.Second)
	})
}

func TestReturningNodeCancelsTheEviction(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.Crash("kubelet@worker")
		c.Advance(101 * time.Second)
		c.timeline()
		c.Start("kubelet@worker")
		c.report(v1.NodeReady, v1.ConditionTrue)
		c.Settle()
		assert.Equal(t, []string{
			"101s patch node/worker", "105s patch node/worker", "105s TaintManagerEviction: Cancelling deletion of Pod default/a",
		}, c.timeline())
		assert.Empty(t, c.taints())
		assert.Less(t, c.Now(), 106*time.Second)

		c.Crash("kubelet@worker")
		c.Settle()
		assert.Contains(t, c.podStates()[0], "terminating", "a second silence is waited for too")
	})
}

func TestOutOfServiceTaint(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.report(v1.NodeReady, v1.ConditionFalse)
		c.Advance(7 * time.Second)
		assert.Equal(t, []string{"not-ready:NoSchedule", "not-ready:NoExecute"}, c.taints())
		c.timeline()
		c.patchNode(`{"spec":{"taints":[{"key":"node.kubernetes.io/not-ready","effect":"NoSchedule"},` +
			`{"key":"node.kubernetes.io/not-ready","effect":"NoExecute"},{"key":"node.kubernetes.io/out-of-service","effect":"NoExecute"}]}}`)
		c.Settle()
		assert.Equal(t, []string{
			"7s TaintManagerEviction: Cancelling deletion of Pod default/a",
			"7s TaintManagerEviction: Marking for deletion Pod default/a",
			"7s patch-status pod/a", "7s delete pod/a",
			"20s patch-status pod/a", "20s delete pod/a",
		}, c.timeline())
		assert.Empty(t, c.podStates())
		assert.Less(t, c.Now(), 21*time.Second)
	})
}

func TestOutOfServiceForcesNothingOnAReadyNode(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.patchNode(outOfService)
		c.Advance(time.Hour)
		assert.Equal(t, []string{"a Running DisruptionTarget=True/DeletionByTaintManager Ready=True terminating"}, c.podStates())
	})
}

func TestTolerations(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.addPod("always", "worker", v1.Toleration{Operator: v1.TolerationOpExists})
		c.addPod("briefly", "worker", v1.Toleration{Key: "mine", Operator: v1.TolerationOpExists,
			Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(30))})
		c.patchNode(`{"spec":{"taints":[{"key":"mine","effect":"NoExecute"}]}}`)
		c.Settle()
		assert.Subset(t, c.timeline(), []string{"0s delete pod/a", "30s delete pod/briefly"})
		assert.Contains(t, c.podStates(), "always Running Ready=True")
	})
}

func TestPodOfADeletedNode(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.patchPod("a", `{"metadata":{"finalizers":["example.com/keep"]}}`)
		c.deleteNode("worker")
		c.Settle()
		assert.Equal(t, []string{"60s patch-status pod/a", "60s delete pod/a"}, c.timeline())
		assert.Equal(t, []string{"a Failed DisruptionTarget=True/DeletionByPodGC Ready=True terminating"}, c.podStates())
		assert.Less(t, c.Now(), 61*time.Second)
	})
}

func TestNodeThatReturnsKeepsItsPods(t *testing.T) {
	for _, stale := range []bool{false, true} {
		run(t, sim.Config{}, func(c *cluster) {
			c.deleteNode("worker")
			c.Advance(30 * time.Second)
			if stale {
				c.Hold(tracedata.Selector{Process: process, Verb: "watch"})
			}
			c.register("worker")
			c.Advance(time.Hour)
			assert.Equal(t, []string{"a Running Ready=True"}, c.podStates())
		})
	}
}

func TestUnscheduledTerminatingPodFails(t *testing.T) {
	run(t, sim.Config{}, func(c *cluster) {
		c.addPod("b", "")
		c.patchPod("b", `{"metadata":{"finalizers":["example.com/keep"]}}`)
		assert.NoError(t, c.pods.Delete(ctx, "b", metav1.DeleteOptions{}))
		c.Settle()
		assert.Equal(t, []string{"20s patch-status pod/b"}, c.timeline())
		assert.Contains(t, c.podStates(), "b Failed Ready=True terminating")
	})
}

func TestRecoversFromAFaultOrCrashAtEveryCall(t *testing.T) {
	shutDown := func(c *cluster) {
		c.Crash("kubelet@worker")
		c.patchNode(outOfService)
	}
	check := func(c *cluster) {
		c.Settle()
		assert.Empty(t, c.podStates())
		assert.Len(t, c.taints(), 3)
	}
	for _, reply := range []bool{false, true} {
		for skip, fired := 0, true; fired; skip++ {
			run(t, sim.Config{}, func(c *cluster) {
				rule := &sim.Rule{
					Selector: tracedata.Selector{Process: process, Verb: "*", Reply: reply}, Skip: skip, Times: 1,
					Failure: &trace.Failure{},
				}
				c.AddRule(rule)
				shutDown(c)
				check(c)
				fired = rule.Fired() > 0
				assert.True(t, fired || skip > 5)
			})
		}
	}
	for steps, reached := 0, true; reached; steps++ {
		run(t, sim.Config{}, func(c *cluster) {
			shutDown(c)
			end := len(c.Trace()) + steps
			reached = c.Until(2*time.Minute, func() bool { return len(c.Trace()) >= end })
			c.Crash(process)
			c.Start(process)
			check(c)
		})
	}
}

func loseNodes(c *cluster, count int) {
	for n := range count {
		node := fmt.Sprint("node-", n)
		c.addNode(node)
		for p := range 10 {
			c.addPod(fmt.Sprint(node, "-", p), node)
		}
	}
	c.Settle()
	for n := range count {
		c.Crash(fmt.Sprint("kubelet@node-", n))
	}
	c.Settle()
	for n := range count {
		c.deleteNode(fmt.Sprint("node-", n))
	}
	c.Settle()
	assert.Equal(c.t, []string{"a Running Ready=True"}, c.podStates())
}

func TestSameSeedSameRun(t *testing.T) {
	steps := func(seed uint64) (lines []string) {
		for _, step := range run(t, sim.Config{Strategy: sim.Random(sim.Seeded(seed))}, func(c *cluster) { loseNodes(c, 2) }) {
			lines = append(lines, fmt.Sprint(step.Time, step.Kind, step.Verb, step.Object, step.Events))
		}
		return lines
	}
	for seed := range uint64(5) {
		assert.Equal(t, steps(seed), steps(seed))
	}
}

func BenchmarkThousandPodsOnLostNodes(b *testing.B) {
	for b.Loop() {
		run(b, sim.Config{Quiet: true}, func(c *cluster) { loseNodes(c, 100) })
	}
}

package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func TestAPodWaitsForItsVolumeAndBlocksNoOther(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.addPod(newPod("other"))
		c.Advance(time.Second)
		assert.Equal(t, "node-2", c.outcome("other"), "the waiting pod counts on node-1")

		c.provision("data")
		assert.Equal(t, "node-1", c.settled("pod"))
		assert.Equal(t, []string{"update pvc/data", "create-binding pod/other", "create-binding pod/pod"}, c.writes())
		assert.InDelta(t, 5, c.Now().Seconds(), 0.2, "the pod is bound at the next poll, and no timer is left")
	})
}

func TestAHeldRequestBlocksNoOtherPod(t *testing.T) {
	run(t, func(c *cluster) {
		c.Hold(c.step("scheduler create-binding pod/slow"))
		assert.Empty(t, c.schedule(newPod("slow")))
		assert.Equal(t, "node-2", c.schedule(newPod("fast")))
	})
}

func TestAllowedTopologies(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClass("zonal", driver, v1.TopologySelectorTerm{
			MatchLabelExpressions: []v1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{"b", "c"}}},
		})
		c.addClaim(newClaim("data", "zonal"))
		c.addPod(newPod("pod", "data"))
		c.Advance(time.Second)
		assert.Equal(t, "node-2", c.selectedNode("data"))
	})
}

func TestTheProvisionerAsksForAnotherNode(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.patchNode("node-1", `{"spec":{"unschedulable":true}}`)
		claim := c.claim("data")
		delete(claim.Annotations, storagehelpers.AnnSelectedNode)
		c.ok(c.core.PersistentVolumeClaims("default").Update(ctx, claim, metav1.UpdateOptions{}))
		c.Advance(time.Second)
		assert.Equal(t, preBind+`provisioning failed for PVC "data"`, c.outcome("pod"))
		assert.Equal(t, v1.PodReasonSchedulerError, c.pod("pod").Status.Conditions[0].Reason)
		assert.Empty(t, c.selectedNode("data"), "the pod is backing off")

		c.Advance(time.Second)
		assert.Equal(t, "node-2", c.selectedNode("data"))
		c.provision("data")
		assert.Equal(t, "node-2", c.settled("pod"))
	})
}

func TestAVolumeIsProvisionedInTheWrongZone(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.provision("data", term(zone, "b"))
		assert.Equal(t, "node-2", c.settled("pod"))
		events, _ := c.events("pod")
		assert.Contains(t, events, "Warning FailedScheduling: "+preBind+`pv "pvc-data" node affinity doesn't match node "node-1": no matching NodeSelectorTerms`)
	})
}

func TestTheWaitEndsAfterTenMinutes(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.Advance(595 * time.Second)
		assert.Empty(t, c.outcome("pod"))
		c.Advance(5 * time.Second)
		assert.Equal(t, preBind+"context deadline exceeded", c.outcome("pod"))
		c.provision("data")
		assert.Equal(t, "node-1", c.settled("pod"))
	})
}

func TestDeletingAWaitingPodEndsItsWait(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.removePod("pod")
		c.Advance(time.Second)
		events, _ := c.events("pod")
		assert.Equal(t, []string{"Warning FailedScheduling: " + preBind + `pod does not exist any more: pod "pod" not found`}, events)
		c.provision("data")
		assert.Equal(t, "node-1", c.schedule(newPod("next")))
		assert.Less(t, c.Now(), 5*time.Second)
	})
}

func TestErrorsBackOffFromOneSecondToTen(t *testing.T) {
	run(t, func(c *cluster) {
		c.AddRule(&sim.Rule{Selector: c.step("scheduler create-binding pod"), Times: 6,
			Failure: &trace.Failure{Code: sim.FaultCodes(trace.APIRequest)[0]}})
		c.addPod(newPod("pod"))
		c.Advance(time.Minute)
		assert.Equal(t, "node-1", c.outcome("pod"))
		_, times := c.events("pod")
		var pauses []float64
		for i := 1; i < len(times); i++ {
			pauses = append(pauses, (times[i] - times[i-1]).Round(time.Second).Seconds())
		}
		assert.Equal(t, []float64{1, 2, 4, 8, 10, 10}, pauses)
	})
}

func TestACrashBetweenTwoClaimRefs(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(localVolume("one", "1Gi", "node-2"))
		c.addVolume(localVolume("two", "2Gi", "node-2"))
		c.addClaim(newClaim("data", "local"))
		c.addClaim(newClaim("log", "local"))
		c.Settle()
		c.Hold(c.step("scheduler update pv/two"))
		assert.Empty(t, c.schedule(newPod("pod", "data", "log")))
		c.Crash("scheduler")
		c.ReleaseAll()
		c.addVolume(localVolume("tempting", "1Gi", "node-1"))
		c.Start("scheduler")
		assert.Equal(t, "node-2", c.settled("pod"))
		assert.Equal(t, "one", c.claim("data").Spec.VolumeName)
		assert.Equal(t, "two", c.claim("log").Spec.VolumeName)
	})
}

func TestTheSelectedNodeSurvivesACrash(t *testing.T) {
	run(t, func(c *cluster) {
		c.startWaiting()
		c.Crash("scheduler")
		c.addNode("node-0", "a")
		c.Start("scheduler")
		c.Advance(2 * time.Second)
		assert.Equal(t, "node-1", c.selectedNode("data"))
		c.provision("data")
		assert.Equal(t, "node-1", c.settled("pod"))
	})
}

func TestInAnyOrderEachPodGetsItsOwnVolumeAndRunsRepeat(t *testing.T) {
	contend := func(seed uint64) trace.Trace {
		return runWith(t, sim.Config{Strategy: sim.Random(sim.Seeded(seed))}, func(c *cluster) {
			nodeOf := map[string]string{}
			for i := range 4 {
				name, node := fmt.Sprint("app-", i), fmt.Sprint("node-", i%2+1)
				nodeOf[name] = node
				c.addPod(newPod(name, name))
				c.addClaim(newClaim(name, "local"))
				c.addVolume(localVolume(name, "1Gi", node))
			}
			c.Settle()
			for name := range nodeOf {
				assert.Equal(t, nodeOf[c.claim(name).Spec.VolumeName], c.outcome(name), "seed %d", seed)
				assert.Equal(t, v1.ClaimBound, c.claim(name).Status.Phase, "seed %d", seed)
			}
		})
	}
	for seed := range uint64(20) {
		assert.Equal(t, contend(seed), contend(seed), "seed %d", seed)
	}
}

package workloads_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func (c *cluster) conditions() (reasons []string) {
	for _, condition := range c.get("deploy/web").(*appsv1.Deployment).Status.Conditions {
		reasons = append(reasons, condition.Reason)
	}
	return reasons
}

func TestRollingUpdateStartsTheNewPodFirst(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(1))
		c.Settle()
		assert.Equal(t, []string{"MinimumReplicasUnavailable", "ReplicaSetUpdated"}, c.conditions())
		assert.Contains(t, c.events(), "ScalingReplicaSet: Scaled up replica set "+c.names("rs")[0]+" from 0 to 1")
		c.converge()
		c.setImage("deploy/web", "two")
		c.Settle()
		assert.ElementsMatch(t, []string{"one", "two"}, c.images())
		c.converge()
		assert.Equal(t, []string{"two"}, c.images())
		assert.Equal(t, []string{"MinimumReplicasAvailable", "NewReplicaSetAvailable"}, c.conditions())

		c.setImage("deploy/web", "one")
		c.converge()
		assert.Equal(t, []string{"one"}, c.images())
		assert.Len(t, c.names("rs"), 2, "a rollback reuses its ReplicaSet")
		deployment := c.get("deploy/web").(*appsv1.Deployment)
		assert.Equal(t, "3", deployment.Annotations["deployment.kubernetes.io/revision"])
		assert.Equal(t, deployment.Generation, deployment.Status.ObservedGeneration)
		assert.Less(t, c.Now(), time.Second)
	})
}

func TestRollingUpdateKeepsItsLimits(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(10))
		c.converge()
		c.setImage("deploy/web", "two")
		c.Settle()
		// 25% of 10 lets 3 surge and 2 be unavailable.
		assert.ElementsMatch(t, slices.Concat(slices.Repeat([]string{"one"}, 8), []string{"one!", "one!"},
			slices.Repeat([]string{"two"}, 5)), c.images())
		c.setImage("deploy/web", "three")
		c.patch("deploy/web", `{"spec":{"replicas":4,"revisionHistoryLimit":1}}`)
		c.converge()
		assert.Equal(t, slices.Repeat([]string{"three"}, 4), c.images())
		assert.Len(t, c.names("rs"), 2)
	})
}

func TestRecreateWaitsForTheOldPodToGo(t *testing.T) {
	run(t, func(c *cluster) {
		deployment := newDeployment(1)
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		c.create(deployment)
		c.converge()
		c.setImage("deploy/web", "two")
		c.Advance(time.Hour)
		assert.Equal(t, []string{"one!"}, c.images())
		c.converge()
		assert.Equal(t, []string{"two"}, c.images())
	})
}

func TestPausedDeploymentOnlyScales(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(1))
		c.converge()
		c.patch("deploy/web", `{"spec":{"paused":true,"replicas":2}}`)
		c.setImage("deploy/web", "two")
		c.converge()
		assert.Equal(t, []string{"one", "one"}, c.images())
	})
}

func TestMinReadySeconds(t *testing.T) {
	run(t, func(c *cluster) {
		deployment := newDeployment(1)
		deployment.Spec.MinReadySeconds = 30
		c.create(deployment)
		c.converge()
		assert.Contains(t, c.conditions(), "MinimumReplicasAvailable")
		assert.Equal(t, 30*time.Second, c.Now().Round(time.Second))
	})
}

func TestReplicaSetReplacesATerminatingPodAtOnce(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(1))
		c.converge()
		c.delete("pod/"+c.names("pod")[0], background)
		c.Settle()
		assert.ElementsMatch(t, []string{"one!", "one"}, c.images())
	})
}

func TestARefusedPodShowsInTheStatus(t *testing.T) {
	run(t, func(c *cluster) {
		deployment := newDeployment(1)
		deployment.Spec.Template.Spec.PriorityClassName = "absent"
		c.create(deployment)
		assert.NotEmpty(t, c.Settle())
		assert.Contains(t, c.conditions(), "FailedCreate")
	})
}

func TestNoPodIsMadeTwice(t *testing.T) {
	pods := trace.Ref{Kind: "pod"}
	for _, lostReply := range []bool{false, true} {
		run(t, func(c *cluster) {
			c.Hold(tracedata.Selector{Process: process, Verb: "watch", Object: pods})
			if lostReply {
				c.AddRule(&sim.Rule{Selector: tracedata.Selector{Process: process, Verb: "create", Object: pods,
					Reply: true}, Times: 1, Failure: &trace.Failure{}})
			}
			c.create(newDeployment(2))
			c.Advance(time.Hour)
			c.ReleaseAll()
			c.converge()
			assert.Len(t, c.writes("pod"), 2)
			assert.Len(t, c.names("pod"), 2)
		})
	}
}

func BenchmarkThousandPods(b *testing.B) {
	for b.Loop() {
		run(b, func(c *cluster) {
			c.create(newDeployment(1000))
			c.converge()
			assert.Len(b, c.names("pod"), 1000)
			c.delete("deploy/web", background)
			c.converge()
			assert.Empty(b, c.names("pod"))
		})
	}
}

package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim"
)

func TestScoring(t *testing.T) {
	run(t, func(c *cluster) {
		assert.Equal(t, "node-1", c.schedule(newPod("first")))
		assert.Equal(t, "node-2", c.schedule(newPod("second")))
		assert.Equal(t, "node-1", c.schedule(newPod("third")))
		fond := newPod("fond")
		fond.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 1,
				Preference: term(zone, "a")}},
		}}
		assert.Equal(t, "node-1", c.schedule(fond))
		events, _ := c.events("first")
		assert.Equal(t, []string{"Normal Scheduled: Successfully assigned default/first to node-1"}, events)
	})
}

func TestGatedPodsAndThoseOfOtherSchedulersAreLeftAlone(t *testing.T) {
	run(t, func(c *cluster) {
		foreign, gated := newPod("foreign"), newPod("gated")
		foreign.Spec.SchedulerName = "other"
		gated.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "wait"}}
		c.schedule(foreign)
		c.schedule(gated)
		assert.Empty(t, c.writes())
		c.ok(c.core.Pods("default").Patch(ctx, "gated", types.MergePatchType,
			[]byte(`{"spec":{"schedulingGates":null}}`), metav1.PatchOptions{}))
		assert.Equal(t, "node-1", c.settled("gated"))
	})
}

func TestNodesThatAPodDoesNotNameAreNotFiltered(t *testing.T) {
	run(t, func(c *cluster) {
		c.patchNode("node-1", `{"spec":{"unschedulable":true}}`)
		c.patchNode("node-2", `{"spec":{"unschedulable":true}}`)
		named := v1.NodeSelectorTerm{MatchFields: []v1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{"node-1"}},
		}}
		schedule := func(name string, terms ...v1.NodeSelectorTerm) string {
			pod := newPod(name)
			pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &v1.NodeSelector{NodeSelectorTerms: terms},
			}}
			return c.schedule(pod)
		}
		assert.Equal(t, "0/2 nodes are available: 1 node(s) didn't satisfy plugin(s) [NodeAffinity], 1 node(s) were unschedulable."+hopeless,
			schedule("daemon", named))
		assert.Equal(t, "0/2 nodes are available: 2 node(s) were unschedulable."+hopeless, schedule("either", named, term(zone, "b")))
	})
}

func TestCordonsAndTaints(t *testing.T) {
	run(t, func(c *cluster) {
		c.patchNode("node-1", `{"spec":{"unschedulable":true}}`)
		c.patchNode("node-2", `{"spec":{"taints":[{"key":"special","effect":"NoSchedule"}]}}`)
		assert.Equal(t, "0/2 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable."+hopeless, c.schedule(newPod("pod")))
		assert.Equal(t, v1.PodReasonUnschedulable, c.pod("pod").Status.Conditions[0].Reason)

		tolerant := newPod("tolerant")
		tolerant.Spec.Tolerations = []v1.Toleration{{Key: "special", Operator: v1.TolerationOpExists}}
		assert.Equal(t, "node-2", c.schedule(tolerant))

		c.patchNode("node-1", `{"spec":{"unschedulable":null}}`)
		assert.Equal(t, "node-1", c.settled("pod"))
	})
}

func TestAPodWaitsForANodeWithoutKeepingSettleWaiting(t *testing.T) {
	run(t, func(c *cluster) {
		pod := newPod("pod")
		pod.Spec.NodeSelector = map[string]string{zone: "c"}
		assert.Equal(t, "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector."+hopeless, c.schedule(pod))
		assert.Less(t, c.Now(), time.Second)

		c.Advance(6 * time.Minute)
		events, _ := c.events("pod")
		assert.Len(t, events, 2, "the flush tries once more")
		assert.Len(t, c.writes(), 1, "the condition has not changed")

		c.addNode("node-3", "c")
		assert.Equal(t, "node-3", c.settled("pod"))
	})
}

func TestNoNodes(t *testing.T) {
	run(t, func(c *cluster) {
		assert.NoError(t, c.core.Nodes().Delete(ctx, "node-1", metav1.DeleteOptions{}))
		assert.NoError(t, c.core.Nodes().Delete(ctx, "node-2", metav1.DeleteOptions{}))
		assert.Equal(t, "no nodes available to schedule pods", c.schedule(newPod("pod")))
	})
}

func TestResourcesAreFreedByAFinishedPod(t *testing.T) {
	run(t, func(c *cluster) {
		c.patchNode("node-1", `{"status":{"allocatable":{"cpu":"1","memory":"1Gi"}}}`, "status")
		c.patchNode("node-2", `{"status":{"allocatable":{"pods":"0"}}}`, "status")
		hungry := func(name string) *v1.Pod {
			pod := newPod(name)
			pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{"cpu": resource.MustParse("600m"),
				"memory": resource.MustParse("1Gi")}
			return pod
		}
		assert.Equal(t, "node-1", c.schedule(hungry("first")))
		assert.Equal(t, "0/2 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods."+noVictims, c.schedule(hungry("second")))
		c.ok(c.core.Pods("default").Patch(ctx, "first", types.MergePatchType,
			[]byte(`{"status":{"phase":"Succeeded"}}`), metav1.PatchOptions{}, "status"))
		assert.Equal(t, "node-1", c.settled("second"))
	})
}

func TestAntiAffinity(t *testing.T) {
	run(t, func(c *cluster) {
		replica := func(name string) *v1.Pod {
			pod := newPod(name)
			pod.Labels = map[string]string{"app": "db"}
			pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
					{TopologyKey: zone, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
				},
			}}
			return pod
		}
		assert.Equal(t, "node-1", c.schedule(replica("db-0")))
		assert.Equal(t, "node-2", c.schedule(replica("db-1")))
		assert.Equal(t, "0/2 nodes are available: 2 node(s) didn't match pod anti-affinity rules."+noVictims,
			c.schedule(replica("db-2")))
		plain := replica("plain")
		plain.Spec.Affinity = nil
		assert.Equal(t, "0/2 nodes are available: 2 node(s) didn't satisfy existing pods anti-affinity rules."+noVictims, c.schedule(plain))

		c.addNode("node-3", "b")
		assert.Contains(t, c.settled("db-2"), "3 node(s) didn't match pod anti-affinity rules")
		c.removePod("db-1")
		assert.Equal(t, "node-2", c.settled("db-2"))
	})
}

func BenchmarkThousandPodsOnHundredNodes(b *testing.B) {
	for b.Loop() {
		runWith(b, sim.Config{Quiet: true}, func(c *cluster) {
			for i := 1; i <= 100; i++ {
				if i > 2 {
					c.addNode(fmt.Sprint("node-", i), "a")
				}
				c.register(fmt.Sprint("node-", i), 10)
			}
			for i := range 1000 {
				name := fmt.Sprint("app-", i)
				c.addClaim(newClaim(name, "late"))
				c.addPod(newPod(name, name))
			}
			c.Advance(10 * time.Second)
			for i := range 1000 {
				c.provision(fmt.Sprint("app-", i))
			}
			assert.Contains(b, c.settled("app-999"), "node-")
		})
	}
}

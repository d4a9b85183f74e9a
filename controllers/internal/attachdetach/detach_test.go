package attachdetach_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// leaveInUse leaves "disk" in use on node "a" with no pod that needs it.
func (c *cluster) leaveInUse() {
	c.attachFirst()
	c.mount("a")
	c.removePod("first")
}

func TestTerminatedPodsGiveUpTheirVolumes(t *testing.T) {
	for _, phase := range []string{"Succeeded", "Failed"} {
		run(t, func(c *cluster) {
			c.attachFirst()
			c.setPodStatus("first", `{"phase":"`+phase+`"}`)
			c.Settle()
			c.assertAttached()
		})
	}
}

func TestADeletedPodKeepsItsVolumeWhileItRuns(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.setPodStatus("first", `{"phase":"Running","containerStatuses":[{"name":"app","state":{"running":{}}}]}`)
		assert.NoError(t, c.core.Pods("default").Delete(ctx, "first", metav1.DeleteOptions{}))
		c.Settle()
		c.assertAttached("disk@a")
		c.setPodStatus("first", `{"containerStatuses":[{"name":"app","state":{"terminated":{"exitCode":0}}}]}`)
		c.Settle()
		c.assertAttached()
	})
}

// https://github.com/kubernetes/kubernetes/issues/106710
func TestAReadyNodeIsNeverForced(t *testing.T) {
	run(t, func(c *cluster) {
		c.leaveInUse()
		c.Advance(time.Hour)
		c.assertAttached("disk@a")

		// The six minutes count from when the detach was first wanted.
		c.setReady("a", v1.ConditionUnknown)
		c.Advance(time.Second)
		c.assertAttached()
	})
}

func TestForceDetachAfterSixMinutes(t *testing.T) {
	for name, lose := range map[string]func(*cluster){
		"not ready": func(c *cluster) { c.setReady("a", v1.ConditionFalse) },
		"deleted":   func(c *cluster) { assert.NoError(c.t, c.core.Nodes().Delete(ctx, "a", metav1.DeleteOptions{})) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.leaveInUse()
				began := c.Now()
				lose(c)
				c.addPod("second", "b", "disk")
				c.Settle()
				c.assertAttached("disk@b")
				assert.InDelta(t, 360, (c.times(process + " delete va")[0] - began).Seconds(), 1)
			})
		})
	}
}

func TestARecoveredNodeCancelsTheForceDetach(t *testing.T) {
	run(t, func(c *cluster) {
		c.leaveInUse()
		c.setReady("a", v1.ConditionFalse)
		c.Advance(time.Minute)
		c.setReady("a", v1.ConditionTrue)
		c.Settle()
		assert.Less(t, c.Now(), 2*time.Minute)
		c.assertAttached("disk@a")
	})
}

func TestOutOfServiceDetachesAtOnce(t *testing.T) {
	run(t, func(c *cluster) {
		c.leaveInUse()
		c.patchNode("a", `{"spec":{"taints":[{"key":"node.kubernetes.io/out-of-service","effect":"NoExecute"}]}}`)
		c.Advance(time.Second)
		c.assertAttached()
	})
}

func TestDetachAsksTheServerAboutVolumesInUse(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.Hold(c.step(process + " watch node"))
		c.mount("a")
		c.removePod("first")
		c.Settle()
		assert.Equal(t, []string{"patch-status node"}, c.writes())
		c.ReleaseAll()
		c.unmount("a")
		c.Settle()
		c.assertAttached()
	})
}

func TestNoDetachUntilTheNodeIsTold(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.fail(process+" patch-status node", "InternalError", 0)
		c.removePod("first")
		c.Advance(time.Minute)
		c.addPod("second", "a", "disk")
		c.Advance(time.Second)
		c.ReleaseAll()
		c.Settle()
		assert.Empty(t, c.writes())
		c.assertAttached("disk@a")
	})
}

func TestANodeThatRegistersAgainIsToldAgain(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		assert.NoError(t, c.core.Nodes().Delete(ctx, "a", metav1.DeleteOptions{}))
		c.registerNode("a", nil)
		c.Settle()
		c.assertAttached("disk@a")
	})
}

func TestEveryCallCanFail(t *testing.T) {
	for _, call := range []string{"create va", "patch-status node", "get node", "delete va"} {
		for _, step := range []string{call, call + " --reply"} {
			for _, skip := range []int{0, 1} {
				t.Run(step, func(t *testing.T) {
					run(t, func(c *cluster) {
						rule := c.fail(process+" "+step, "InternalError", 2)
						rule.Skip = skip
						for range 2 {
							c.attachFirst()
							c.removePod("first")
							c.Settle()
							c.assertAttached()
						}
						assert.Positive(t, rule.Fired())
					})
				})
			}
		}
	}
}

// Kubernetes still does this: https://github.com/kubernetes/kubernetes/pull/124334
func TestAnUncertainAttachmentDoesNotPreventAnother(t *testing.T) {
	run(t, func(c *cluster) {
		c.fail("attacher ControllerPublishVolume --reply", "DeadlineExceeded", 0)
		c.fail("attacher ControllerUnpublishVolume", "Unavailable", 0)
		c.addPod("first", "a", "disk")
		c.Advance(time.Second)
		assert.Len(t, c.backend.Attachments(), 1)
		assert.Empty(t, c.reported())
		c.removePod("first")
		c.addPod("second", "b", "disk")
		c.Settle()
		assert.ElementsMatch(t, []string{"disk@a", "disk@b"}, c.attachments())

		// The first attachment counts as in use until the kubelet's periodic report.
		c.ReleaseAll()
		c.Advance(12 * time.Minute)
		c.assertAttached("disk@b")
	})
}

// https://github.com/kubernetes/kubernetes/issues/120571
func TestAFailedDetachIsNotTakenForAttached(t *testing.T) {
	for _, restart := range []bool{false, true} {
		run(t, func(c *cluster) {
			c.attachFirst()
			c.fail("attacher ControllerUnpublishVolume", "DeadlineExceeded", 0)
			c.removePod("first")
			c.Advance(5 * time.Second)
			if restart {
				c.restart()
				c.Advance(5 * time.Second)
			}
			c.addPod("second", "a", "disk")
			c.Advance(5 * time.Second)
			assert.Empty(t, c.reported())
			assert.Contains(t, c.events("second"), failed+"volume attachment is being deleted")

			c.ReleaseAll()
			c.Settle()
			c.assertAttached("disk@a")
			assert.Contains(t, c.events("second"), succeeded)
		})
	}
}

// https://github.com/kubernetes/kubernetes/issues/77324
func TestARestartAdoptsUnreportedAttachments(t *testing.T) {
	run(t, func(c *cluster) {
		c.addPod("first", "a", "disk")
		c.Advance(200 * time.Millisecond)
		c.Crash(process)
		assert.Len(t, c.backend.Attachments(), 1)
		assert.Empty(t, c.reported())
		c.removePod("first")
		c.Start(process)
		c.Settle()
		c.assertAttached()
	})
}

func TestARestartTrustsNodeStatus(t *testing.T) {
	run(t, func(c *cluster) {
		c.attachFirst()
		c.addPod("second", "b", "disk")
		c.restart()
		c.Settle()
		assert.Empty(t, c.writes())
		assert.Equal(t, []string{succeeded}, c.events("first"))

		c.Crash(process)
		c.removePod("first")
		c.Start(process)
		c.Settle()
		c.assertAttached("disk@b")
	})
}

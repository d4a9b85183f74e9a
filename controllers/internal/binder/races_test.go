package binder_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// The guard against kubernetes/kubernetes#67062.
func TestVolumeOfAClaimMissingFromTheCacheIsNotReleased(t *testing.T) {
	run(t, func(c *cluster) {
		c.Hold(c.step("binder watch pvc"))
		c.addVolume(provisioned("disk", c.addClaim(newClaim("data", "", "1Gi"))))
		c.Settle()
		assert.Equal(t, v1.VolumePending, c.volume("disk").Status.Phase)
		assert.Positive(t, c.requests("get pvc/data"))

		c.ReleaseAll()
		c.Settle()
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

// The guard against kubernetes/kubernetes#105131.
func TestVolumeOfARecreatedClaimIsNotReleased(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim(newClaim("data", "", "1Gi"))
		c.Settle()
		c.Hold(c.step("binder watch pvc"))
		c.removeClaim()
		c.addVolume(provisioned("disk", c.addClaim(newClaim("data", "", "1Gi"))))
		c.Settle()
		assert.Equal(t, v1.VolumePending, c.volume("disk").Status.Phase)
		assert.Positive(t, c.requests("get pvc/data"))

		c.ReleaseAll()
		c.Settle()
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestVolumeIsNotReleasedWhileItsClaimCannotBeRead(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBoundPair(newVolume("disk", "", "1Gi"))
		c.AddRule(&sim.Rule{Selector: c.step("binder get pvc"), Failure: &trace.Failure{}})
		c.removeClaim()
		c.Settle()
		assert.Equal(t, v1.VolumeBound, c.volume("disk").Status.Phase)

		c.ReleaseAll()
		c.Settle()
		assert.Equal(t, v1.VolumeReleased, c.volume("disk").Status.Phase)
	})
}

func TestOwnWritesCountBeforeTheWatchReportsThem(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(newVolume("small", "", "1Gi"))
		c.addVolume(newVolume("large", "", "2Gi"))
		c.Settle()
		c.Hold(c.step("binder watch pv"))
		c.addClaim(newClaim("first", "", "1Gi"))
		c.addClaim(newClaim("second", "", "1Gi"))
		c.Advance(time.Minute)
		assert.Equal(t, "Bound small", c.claimState("first"))
		assert.Equal(t, "Bound large", c.claimState("second"))
		assert.Equal(t, 2, c.requests("update pv"), "a resync must not bring back the informer's older versions")
	})
}

func TestFailedWriteWaitsForTheResync(t *testing.T) {
	run(t, func(c *cluster) {
		c.AddRule(&sim.Rule{Selector: c.step("binder update-status pv"), Times: 1, Failure: &trace.Failure{}})
		c.addVolume(newVolume("disk", "", "1Gi"))
		c.Advance(14 * time.Second)
		assert.Equal(t, v1.VolumePending, c.volume("disk").Status.Phase)
		c.Settle()
		assert.Equal(t, v1.VolumeAvailable, c.volume("disk").Status.Phase)
	})
}

func TestFailedRequestForAVolumeIsReportedAndRepeated(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClass(newClass("fast"))
		c.Settle()
		c.AddRule(&sim.Rule{Selector: c.step("binder update pvc"), Times: 1, Failure: &trace.Failure{Message: "no leader"}})
		c.addClaim(newClaim("data", "fast", "1Gi"))
		c.Settle()
		assert.Equal(t, []string{"Warning ProvisioningFailed: Error saving claim: no leader", waiting},
			c.distinctEvents("pvc/data"))
	})
}

func TestBindingSurvivesACrashAfterEachWrite(t *testing.T) {
	for _, write := range []string{"update pv", "update-status pv", "update pvc", "update-status pvc"} {
		run(t, func(c *cluster) {
			c.addVolume(newVolume("disk", "", "2Gi"))
			c.Settle()
			c.Hold(c.step("binder " + write + " --reply"))
			c.addClaim(newClaim("data", "", "1Gi"))
			c.Advance(time.Second)
			c.Crash("binder")
			c.ReleaseAll()
			c.Start("binder")
			c.Settle()
			assert.Equal(t, "Bound disk", c.claimState("data"), write)
			assert.Len(t, c.writes(), 5, "Available, and each of the four writes once")
			assert.Empty(t, c.events("pvc/data"), write)
		})
	}
}

func TestVolumeOfAClaimDeletedBeforeBindingIsReleasedAtTheResync(t *testing.T) {
	run(t, func(c *cluster) {
		claim := newClaim("data", "", "2Gi") // more than the volume has, so that it stays unbound
		c.addVolume(provisioned("disk", c.addClaim(claim)))
		c.Advance(time.Second)
		c.removeClaim()
		c.Advance(13 * time.Second)
		assert.Equal(t, v1.VolumePending, c.volume("disk").Status.Phase)
		c.Settle()
		assert.Equal(t, v1.VolumeReleased, c.volume("disk").Status.Phase)
	})
}

// The flaw of kubernetes/kubernetes#124224, which the model keeps.
func TestLateReplyBringsBackADeletedClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClass(newClass("fast"))
		c.Settle()
		c.Hold(c.step("binder update pvc --reply"))
		claim := c.addClaim(newClaim("data", "fast", "1Gi"))
		c.Advance(time.Second)
		c.removeClaim()
		c.Advance(time.Second)
		c.ReleaseAll()
		c.Advance(time.Second)

		// The deleted claim in the cache keeps the volume from being released once. The volume's sync then queues
		// that claim, which removes it from the cache.
		c.addVolume(provisioned("disk", claim))
		c.Advance(time.Second)
		assert.Equal(t, v1.VolumePending, c.volume("disk").Status.Phase)
		c.Settle()
		assert.Equal(t, v1.VolumeReleased, c.volume("disk").Status.Phase)
	})
}

package binder_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestBindingWritesTheVolumeFirst(t *testing.T) {
	run(t, func(c *cluster) {
		volume := newVolume("disk", "manual", "3Gi", v1.ReadWriteOnce, v1.ReadWriteMany)
		volume.Spec.VolumeAttributesClassName = ptr.To("fast")
		c.addVolume(volume)
		c.Settle()
		assert.Equal(t, v1.VolumeAvailable, c.volume("disk").Status.Phase)
		c.writes()

		claim := newClaim("data", "manual", "2Gi")
		claim.Spec.VolumeAttributesClassName = ptr.To("fast")
		c.addClaim(claim)
		c.Settle()
		assert.Equal(t, []string{"update pv/disk", "update-status pv/disk", "update pvc/data",
			"update-status pvc/data"}, c.writes())
		claim, volume = c.claim("data"), c.volume("disk")
		assert.Equal(t, claim.UID, volume.Spec.ClaimRef.UID)
		assert.Equal(t, map[string]string{"pv.kubernetes.io/bound-by-controller": "yes"}, volume.Annotations)
		assert.Equal(t, map[string]string{"pv.kubernetes.io/bound-by-controller": "yes",
			"pv.kubernetes.io/bind-completed": "yes"}, claim.Annotations)
		assert.Equal(t, "3Gi", claim.Status.Capacity.Storage().String())
		assert.Equal(t, volume.Spec.AccessModes, claim.Status.AccessModes)
		assert.Equal(t, ptr.To("fast"), claim.Status.CurrentVolumeAttributesClassName)

		// The binder does not copy a later change of the volume's size to the claim.
		c.patchVolume("disk", `{"spec":{"capacity":{"storage":"9Gi"}}}`)
		c.Advance(time.Minute)
		assert.Empty(t, c.writes())
	})
}

func TestFewestAccessModesThenSmallestSize(t *testing.T) {
	run(t, func(c *cluster) {
		for _, size := range []string{"1", "10", "5", "3"} {
			c.addVolume(newVolume("pv-"+size, "manual", size+"Gi"))
		}
		c.addVolume(newVolume("multi", "manual", "2Gi", v1.ReadWriteOnce, v1.ReadWriteMany))
		c.addVolume(newVolume("other", "other", "2Gi"))
		gold := newVolume("gold", "manual", "20Gi")
		gold.Labels = map[string]string{"tier": "gold"}
		c.addVolume(gold)
		c.Settle()

		c.addClaim(newClaim("want-2g", "manual", "2Gi"))
		wantGold := newClaim("want-gold", "manual", "1Gi")
		wantGold.Spec.Selector = &metav1.LabelSelector{MatchLabels: gold.Labels}
		c.addClaim(wantGold)
		c.addClaim(newClaim("want-rwx", "manual", "1Gi", v1.ReadWriteMany))
		c.addClaim(newClaim("want-50g", "manual", "50Gi"))
		c.addClaim(newClaim("want-no-class", "", "1Gi"))
		c.Settle()

		assert.Equal(t, "Bound pv-3", c.claimState("want-2g"))
		assert.Equal(t, "Bound gold", c.claimState("want-gold"))
		assert.Equal(t, "Bound multi", c.claimState("want-rwx"))
		assert.Equal(t, []string{`Warning ProvisioningFailed: storageclass.storage.k8s.io "manual" not found`},
			c.distinctEvents("pvc/want-50g"))
		assert.Equal(t, []string{"Normal FailedBinding: no persistent volumes available for this claim and no storage class is set"},
			c.distinctEvents("pvc/want-no-class"))
	})
}

func TestTheOnlyMatchIsFoundAmongManyVolumes(t *testing.T) {
	run(t, func(c *cluster) {
		for i := 1; i <= 40; i++ {
			volume := newVolume(fmt.Sprint("pv-", i), "", fmt.Sprint(i, "Gi"))
			if i == 37 {
				volume.Spec.VolumeMode = ptr.To(v1.PersistentVolumeBlock)
			}
			c.addVolume(volume)
		}
		c.Settle()
		for _, name := range []string{"first", "second"} {
			claim := newClaim(name, "", "1Gi")
			claim.Spec.VolumeMode = ptr.To(v1.PersistentVolumeBlock)
			c.addClaim(claim)
		}
		c.Settle()
		assert.Equal(t, "Bound pv-37", c.claimState("first"))
		assert.Equal(t, "Pending", c.claimState("second"), "a Block claim never takes a Filesystem volume")
	})
}

func TestLateVolumeWaitsForTheResync(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim(newClaim("data", "", "1Gi"))
		c.Advance(time.Second)
		c.addVolume(newVolume("disk", "", "1Gi"))
		c.Advance(13 * time.Second)
		assert.Equal(t, "Pending", c.claimState("data"))
		c.Settle()
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestPendingClaimIsTriedOncePerResync(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim(newClaim("data", "", "1Gi"))
		c.Advance(50 * time.Second)
		assert.Len(t, c.events("pvc/data"), 4, "at 0, 15, 30 and 45 seconds")
	})
}

func TestPreBinding(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(newVolume("named", "manual", "5Gi"))
		c.addVolume(newVolume("free", "manual", "1Gi"))
		c.addVolume(reserved("by-ref", "", newVolume("reserved", "other", "5Gi")))
		c.Settle()
		assert.Equal(t, v1.VolumeAvailable, c.volume("reserved").Status.Phase)

		c.addClaim(naming("named", newClaim("by-name", "manual", "1Gi")))
		c.addClaim(newClaim("by-ref", "manual", "1Gi"))
		c.addClaim(naming("named", newClaim("taken", "manual", "1Gi")))
		c.addClaim(naming("absent", newClaim("hopeful", "manual", "1Gi")))
		c.Settle()

		assert.Equal(t, "Bound named", c.claimState("by-name"))
		assert.Equal(t, map[string]string{"pv.kubernetes.io/bind-completed": "yes"}, c.claim("by-name").Annotations)
		assert.Equal(t, "Bound reserved", c.claimState("by-ref"), "a reservation beats size and class")
		assert.Empty(t, c.volume("reserved").Annotations)
		assert.Equal(t, "Pending named", c.claimState("taken"))
		assert.Equal(t, []string{`Warning FailedBinding: volume "named" already bound to a different claim.`},
			c.distinctEvents("pvc/taken"))
		assert.Equal(t, "Pending absent", c.claimState("hopeful"))
		assert.Empty(t, c.events("pvc/hopeful"))
	})
}

func TestNamedVolumeMustFit(t *testing.T) {
	for reason, change := range map[string]func(*v1.PersistentVolumeSpec){
		"requested PV is too small":                func(s *v1.PersistentVolumeSpec) { *s = newVolume("disk", "", "500Mi").Spec },
		"storageClassName does not match":          func(s *v1.PersistentVolumeSpec) { s.StorageClassName = "other" },
		"volumeAttributesClassName does not match": func(s *v1.PersistentVolumeSpec) { s.VolumeAttributesClassName = ptr.To("fast") },
		"incompatible volumeMode":                  func(s *v1.PersistentVolumeSpec) { s.VolumeMode = ptr.To(v1.PersistentVolumeBlock) },
		"incompatible accessMode":                  func(s *v1.PersistentVolumeSpec) { s.AccessModes[0] = v1.ReadOnlyMany },
	} {
		run(t, func(c *cluster) {
			volume := newVolume("disk", "", "1Gi")
			change(&volume.Spec)
			c.addVolume(volume)
			c.Settle()
			c.addClaim(naming("disk", newClaim("data", "", "1Gi")))
			c.Settle()
			assert.Equal(t, "Pending disk", c.claimState("data"), reason)
			assert.Equal(t, []string{`Warning VolumeMismatch: Cannot bind to requested volume "disk": ` + reason},
				c.distinctEvents("pvc/data"))
		})
	}
}

func TestClaimGetsTheSizeOfAFileSystemThatHasNotGrown(t *testing.T) {
	run(t, func(c *cluster) {
		volume := newVolume("disk", "", "5Gi")
		volume.Annotations = map[string]string{"volume.alpha.kubernetes.io/pre-resize-capacity": "2Gi"}
		c.addBoundPair(volume)
		assert.Equal(t, "2Gi", c.claim("data").Status.Capacity.Storage().String())
	})
}

func BenchmarkBind5000Claims(b *testing.B) {
	const count = 5000
	for b.Loop() {
		run(b, func(c *cluster) {
			for i := range count {
				c.addVolume(newVolume(fmt.Sprint("pv-", i), "", "1Gi"))
			}
			c.Settle()
			for i := range count {
				c.addClaim(newClaim(fmt.Sprint("claim-", i), "", "1Gi"))
			}
			c.Settle()
			assert.Len(b, c.writes(), 5*count)
		})
	}
}

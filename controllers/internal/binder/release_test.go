package binder_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func TestReclaimPolicies(t *testing.T) {
	csi := newVolume("disk", "", "1Gi").Spec.PersistentVolumeSource
	nfs := v1.PersistentVolumeSource{NFS: &v1.NFSVolumeSource{Server: "files", Path: "/data"}}
	iscsi := v1.PersistentVolumeSource{
		ISCSI: &v1.ISCSIPersistentVolumeSource{TargetPortal: "disks", IQN: "iqn.2001-04.com.example:a"},
	}
	hostPath := func(path string) v1.PersistentVolumeSource {
		return v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: path}}
	}
	for _, test := range []struct {
		name    string
		source  v1.PersistentVolumeSource
		policy  v1.PersistentVolumeReclaimPolicy
		phase   v1.PersistentVolumePhase
		deleted bool
		events  []string
	}{
		{name: "retain", source: hostPath("/tmp/a"), policy: "Retain", phase: "Released"},
		{name: "delete CSI", source: csi, policy: "Delete", phase: "Released"},
		{name: "delete scratch directory", source: hostPath("/tmp/a"), policy: "Delete", phase: "Released", deleted: true},
		{name: "delete other directory", source: hostPath("/data"), policy: "Delete", phase: "Failed", events: []string{
			"Warning VolumeFailedDelete: host_path deleter only supports /tmp/.+ but received provided /data"}},
		{name: "delete NFS", source: nfs, policy: "Delete", phase: "Failed", events: []string{
			`Warning VolumeFailedDelete: error getting deleter volume plugin for volume "disk": no deletable volume plugin matched`}},
		{name: "delete iSCSI", source: iscsi, policy: "Delete", phase: "Failed", events: []string{
			`Warning VolumeFailedDelete: error getting deleter volume plugin for volume "disk": no volume plugin matched`}},
		{name: "recycle CSI", source: csi, policy: "Recycle", phase: "Failed", events: []string{
			"Warning VolumeFailedRecycle: No recycler plugin found for the volume!"}},
		{name: "recycle NFS", source: nfs, policy: "Recycle", phase: "Available",
			events: []string{"Normal VolumeRecycled: Volume recycled"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			run(t, func(c *cluster) {
				volume := newVolume("disk", "", "1Gi")
				volume.Spec.PersistentVolumeSource, volume.Spec.PersistentVolumeReclaimPolicy = test.source, test.policy
				c.addBoundPair(volume)
				c.removeClaim()
				c.Advance(time.Second)
				volume = c.volume("disk")
				assert.Equal(t, test.phase, volume.Status.Phase)
				assert.Equal(t, test.deleted, volume.DeletionTimestamp != nil)
				c.Advance(time.Minute)
				assert.Equal(t, test.events, c.events("pv/disk"))
			})
		})
	}
}

func TestReleasedVolumeIsKeptFromANewClaimOfTheSameName(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBoundPair(newVolume("disk", "", "1Gi"))
		c.removeClaim()
		c.addClaim(newClaim("data", "", "1Gi"))
		c.Settle()
		assert.Equal(t, v1.VolumeReleased, c.volume("disk").Status.Phase)
		assert.Equal(t, "Pending", c.claimState("data"))

		c.patchVolume("disk", `{"spec":{"claimRef":null}}`)
		c.Settle()
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestClaimIsLostWithoutItsVolumeAndBoundWhenItReturns(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBoundPair(newVolume("disk", "", "1Gi"))
		c.removeVolume("disk")
		c.Advance(time.Second)
		assert.Equal(t, v1.PersistentVolumeClaimStatus{Phase: v1.ClaimLost}, c.claim("data").Status)

		c.addVolume(newVolume("another", "", "1Gi"))
		c.Settle()
		assert.Equal(t, "Lost disk", c.claimState("data"))
		assert.Equal(t, []string{"Warning ClaimLost: Bound claim has lost its PersistentVolume. Data on the volume is lost!"}, c.events("pvc/data"))

		c.addVolume(newVolume("disk", "", "1Gi"))
		c.Settle()
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestClaimWhoseVolumePointsElsewhereIsMisbound(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBoundPair(newVolume("disk", "", "1Gi"))
		c.patchVolume("disk", `{"spec":{"claimRef":{"name":"other","uid":null}}}`)
		c.Settle()
		assert.Equal(t, "Lost disk", c.claimState("data"))
		assert.Equal(t, []string{"Warning ClaimMisbound: Two claims are bound to the same volume, this one is bound incorrectly"}, c.events("pvc/data"))
	})
}

func TestVolumesOfAClaimThatIsBoundElsewhere(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBoundPair(newVolume("disk", "", "1Gi"))
		claim := c.claim("data")
		c.addVolume(provisioned("provisioned", claim))
		c.addVolume(reserved("data", claim.UID, newVolume("by-user", "", "1Gi")))
		byController := reserved("data", claim.UID, newVolume("by-controller", "", "1Gi"))
		byController.Annotations = map[string]string{"pv.kubernetes.io/bound-by-controller": "yes"}
		c.addVolume(byController)
		c.Settle()

		assert.Equal(t, v1.VolumeReleased, c.volume("provisioned").Status.Phase)
		assert.Equal(t, &v1.ObjectReference{Namespace: "default", Name: "data"}, c.volume("by-user").Spec.ClaimRef)
		byController = c.volume("by-controller")
		assert.Nil(t, byController.Spec.ClaimRef)
		assert.Empty(t, byController.Annotations)
		assert.Equal(t, v1.VolumeAvailable, byController.Status.Phase)
	})
}

package binder_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

func TestProvisionedVolumeIsBoundAtOnce(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClass(newClass("fast"))
		c.Settle()
		claim := c.addClaim(newClaim("data", "fast", "1Gi"))
		c.Advance(time.Second)
		assert.Equal(t, []string{"update pvc/data"}, c.writes())
		assert.Equal(t, map[string]string{
			"volume.beta.kubernetes.io/storage-provisioner": driver,
			"volume.kubernetes.io/storage-provisioner":      driver,
		}, c.claim("data").Annotations)
		assert.Equal(t, []string{waiting}, c.distinctEvents("pvc/data"))

		c.addVolume(provisioned("disk", claim))
		c.Settle()
		assert.Less(t, c.Now(), 2*time.Second, "nothing is left for the resync")
		assert.Equal(t, []string{"update-status pv/disk", "update pvc/data", "update-status pvc/data"}, c.writes())
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestLateClassWaitsForTheResync(t *testing.T) {
	run(t, func(c *cluster) {
		c.addClaim(newClaim("data", "fast", "1Gi"))
		c.Advance(time.Second)
		c.addClass(newClass("fast"))
		c.Advance(13 * time.Second)
		assert.Empty(t, c.writes())
		c.Settle()
		assert.Equal(t, []string{`Warning ProvisioningFailed: storageclass.storage.k8s.io "fast" not found`, waiting},
			c.distinctEvents("pvc/data"))
	})
}

func TestNewestDefaultClassIsAssignedRetroactively(t *testing.T) {
	run(t, func(c *cluster) {
		unset := newClaim("unset", "", "1Gi")
		unset.Spec.StorageClassName = nil
		c.addClaim(unset)
		c.addClaim(newClaim("empty", "", "1Gi"))
		for _, name := range []string{"first", "second", "ordinary"} {
			c.Advance(2 * time.Second)
			class := newClass(name)
			if name != "ordinary" {
				class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
			}
			c.addClass(class)
		}
		c.Settle()
		assert.Equal(t, ptr.To("second"), c.claim("unset").Spec.StorageClassName)
		assert.Contains(t, c.events("pvc/unset"), waiting)
		assert.Equal(t, ptr.To(""), c.claim("empty").Spec.StorageClassName)
	})
}

func addLateBindingClass(c *cluster) {
	class := newClass("late")
	class.VolumeBindingMode = ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)
	c.addClass(class)
	c.Settle()
}

func TestProvisioningWaitsForASelectedNode(t *testing.T) {
	run(t, func(c *cluster) {
		addLateBindingClass(c)
		c.addClaim(newClaim("data", "late", "1Gi"))
		c.Settle()
		c.addPod("one", "data")
		c.Settle()
		c.addPod("two", "data")
		c.Settle()
		assert.Empty(t, c.writes())

		c.patchClaim("data", `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"node-1"}}}`)
		c.Settle()
		assert.Equal(t, []string{
			"Normal WaitForFirstConsumer: waiting for first consumer to be created before binding",
			"Normal WaitForPodScheduled: waiting for pod one to be scheduled",
			"Normal WaitForPodScheduled: waiting for pods one,two to be scheduled",
			waiting,
		}, c.distinctEvents("pvc/data"))
	})
}

func TestStaticVolumeWaitsForTheSchedulersChoice(t *testing.T) {
	run(t, func(c *cluster) {
		addLateBindingClass(c)
		c.addVolume(newVolume("disk", "late", "1Gi"))
		claim := c.addClaim(newClaim("data", "late", "1Gi"))
		c.Settle()
		assert.Equal(t, "Pending", c.claimState("data"))

		c.patchVolume("disk", `{"spec":{"claimRef":{"namespace":"default","name":"data","uid":"`+string(claim.UID)+`"}}}`)
		c.Advance(time.Second)
		assert.Equal(t, "Bound disk", c.claimState("data"))
	})
}

func TestReservationDoesNotOverrideVolumeMode(t *testing.T) {
	run(t, func(c *cluster) {
		claim := newClaim("data", "", "1Gi")
		claim.Spec.VolumeMode = ptr.To(v1.PersistentVolumeBlock)
		c.addVolume(provisioned("disk", c.addClaim(claim)))
		c.Settle()
		assert.Equal(t, "Pending", c.claimState("data"))
		assert.Contains(t, c.events("pvc/data"),
			`Warning VolumeMismatch: Cannot bind PersistentVolume "disk" to requested PersistentVolumeClaim due to incompatible volumeMode.`)
		assert.Contains(t, c.events("pv/disk"),
			`Warning VolumeMismatch: Cannot bind PersistentVolume to requested PersistentVolumeClaim "data" due to incompatible volumeMode.`)
	})
}

func TestInTreeProvisioners(t *testing.T) {
	run(t, func(c *cluster) {
		for _, name := range []string{"no-provisioner", "aws-ebs"} {
			class := newClass(name)
			class.Provisioner = "kubernetes.io/" + name
			c.addClass(class)
			c.Settle()
			c.addClaim(newClaim(name, name, "1Gi"))
		}
		old := newVolume("old", "", "1Gi")
		old.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": "kubernetes.io/aws-ebs"}
		c.addVolume(old)
		c.Settle()
		assert.Equal(t, []string{"Warning ProvisioningFailed: no volume plugin matched name: kubernetes.io/no-provisioner"},
			c.distinctEvents("pvc/no-provisioner"))
		assert.Equal(t, "ebs.csi.aws.com", c.claim("aws-ebs").Annotations["volume.kubernetes.io/storage-provisioner"])
		assert.Equal(t, "ebs.csi.aws.com", c.volume("old").Annotations["pv.kubernetes.io/migrated-to"])
	})
}

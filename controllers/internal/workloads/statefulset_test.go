package workloads_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	orphan     = metav1.DeletePropagationOrphan
)

func retaining(
	whenDeleted, whenScaled appsv1.PersistentVolumeClaimRetentionPolicyType, set *appsv1.StatefulSet,
) *appsv1.StatefulSet {
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenDeleted: whenDeleted, WhenScaled: whenScaled,
	}
	return set
}

func TestStatefulSetScalesInOrder(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newStatefulSet(3))
		c.Settle()
		assert.Equal(t, []string{"create pvc/data-db-0", "create pod/db-0"}, c.writes("pod", "pvc"))
		assert.Equal(t, []string{
			"SuccessfulCreate: create Claim data-db-0 Pod db-0 in StatefulSet db success",
			"SuccessfulCreate: create Pod db-0 in StatefulSet db successful",
		}, c.events())
		assert.Equal(t, "data-db-0", c.get("pod/db-0").(*v1.Pod).Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
		c.converge()
		assert.EqualValues(t, 3, c.get("sts/db").(*appsv1.StatefulSet).Status.AvailableReplicas)

		c.patch("sts/db", `{"spec":{"replicas":1}}`)
		c.Settle()
		assert.Equal(t, []string{"db-0", "db-1", "db-2!"}, c.names("pod"))
		c.converge()
		assert.Equal(t, []string{"db-0"}, c.names("pod"))
		assert.Less(t, c.Now(), time.Second)
	})
}

func TestParallelStatefulSetWithAStartOrdinal(t *testing.T) {
	run(t, func(c *cluster) {
		set := newStatefulSet(2)
		set.Spec.PodManagementPolicy, set.Spec.Ordinals = appsv1.ParallelPodManagement, &appsv1.StatefulSetOrdinals{Start: 5}
		c.create(set)
		c.Settle()
		assert.Equal(t, []string{"db-5", "db-6"}, c.names("pod"))
		c.converge()
		c.patch("sts/db", `{"spec":{"replicas":0}}`)
		c.Settle()
		assert.Equal(t, []string{"db-5!", "db-6!"}, c.names("pod"))
	})
}

func TestStatefulSetReplacesAPodOnlyOnceItIsGone(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newStatefulSet(1))
		c.converge()
		c.writes()
		c.delete("pod/db-0", background)
		c.Advance(time.Hour)
		assert.Empty(t, c.writes("pod", "pvc"))
		c.converge()
		assert.Equal(t, []string{"create pod/db-0"}, c.writes("pod", "pvc"))

		c.setPhase("db-0", v1.PodFailed)
		c.Settle()
		assert.Equal(t, []string{"delete pod/db-0", "create pod/db-0"}, c.writes("pod", "pvc"))
	})
}

func TestStatefulSetWaitsOutADeletedClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newStatefulSet(1))
		c.converge()
		c.writes()
		c.delete("pvc/data-db-0", background)
		c.Settle()
		c.setPhase("db-0", v1.PodFailed)
		c.Settle()
		assert.Contains(t, c.events(), "FailedCreate: create Pod db-0 in StatefulSet db failed error: pvc data-db-0 is being deleted")
		before := c.Now()
		c.actAsOtherControllers()
		c.converge()
		assert.Equal(t, []string{"delete pod/db-0", "create pvc/data-db-0", "create pod/db-0"}, c.writes("pod", "pvc"))
		assert.Less(t, c.Now()-before, time.Second, "the back-off is called off")
	})
}

func TestClaimRetention(t *testing.T) {
	both, first := []string{"data-db-0", "data-db-1"}, []string{"data-db-0"}
	for _, test := range []struct {
		whenDeleted, whenScaled appsv1.PersistentVolumeClaimRetentionPolicyType
		scaled, deleted         []string
	}{
		{"Retain", "Retain", both, both},
		{"Retain", "Delete", first, first},
		{"Delete", "Retain", both, nil},
		{"Delete", "Delete", first, nil},
	} {
		run(t, func(c *cluster) {
			c.create(retaining(test.whenDeleted, test.whenScaled, newStatefulSet(2)))
			c.converge()
			c.delete("pod/db-1", background)
			c.converge()
			assert.NotContains(t, c.writes("pvc"), "delete pvc/data-db-1", "a pod that is only replaced keeps its claim")
			c.patch("sts/db", `{"spec":{"replicas":1}}`)
			c.converge()
			assert.Equal(t, test.scaled, c.names("pvc"), test)
			c.delete("sts/db", background)
			c.converge()
			assert.Equal(t, test.deleted, c.names("pvc"), test)
			assert.Empty(t, c.names("pod"))
			assert.Empty(t, c.names("controllerrevision"))
		})
	}
}

func TestScalingUpDoesNotReuseACondemnedClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(retaining("Retain", "Delete", newStatefulSet(1)))
		c.converge()
		c.Hold(tracedata.Selector{Process: process, Verb: "delete", Object: trace.Ref{Kind: "pvc"}})
		c.patch("sts/db", `{"spec":{"replicas":0}}`)
		c.converge()
		c.patch("sts/db", `{"spec":{"replicas":1}}`)
		c.converge()
		assert.Empty(t, c.names("pod"))
		c.writes()
		c.ReleaseAll()
		c.converge()
		assert.Equal(t, []string{"delete pvc/data-db-0", "create pvc/data-db-0", "create pod/db-0"}, c.writes("pod", "pvc"))
	})
}

func TestStatefulSetRollsDownToThePartition(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newStatefulSet(3))
		c.converge()
		c.writes()
		c.patch("sts/db", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}`)
		c.setImage("sts/db", "two")
		c.converge()
		assert.Equal(t, []string{"delete pod/db-2", "create pod/db-2", "delete pod/db-1", "create pod/db-1"}, c.writes("pod"))
		c.delete("pod/db-0", background)
		c.converge()
		assert.Equal(t, []string{"one", "two", "two"}, c.images())

		c.patch("sts/db", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
		c.converge()
		assert.Equal(t, []string{"two", "two", "two"}, c.images())
		status := c.get("sts/db").(*appsv1.StatefulSet).Status
		assert.Equal(t, status.UpdateRevision, status.CurrentRevision)
		assert.EqualValues(t, 3, status.UpdatedReplicas)
	})
}

func TestOnDeleteUpdatesOnlyDeletedPods(t *testing.T) {
	run(t, func(c *cluster) {
		set := newStatefulSet(2)
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		c.create(set)
		c.converge()
		c.setImage("sts/db", "two")
		c.Settle()
		c.delete("pod/db-0", background)
		c.converge()
		assert.Equal(t, []string{"two", "one"}, c.images())
	})
}

// This is how people change a claim template.
func TestRecreatedStatefulSetAdoptsItsOrphans(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(retaining("Delete", "Retain", newStatefulSet(1)))
		c.converge()
		c.delete("sts/db", orphan)
		c.converge()
		assert.Empty(t, c.names("sts"))
		c.writes()
		owner := c.create(retaining("Delete", "Retain", newStatefulSet(1)))
		c.converge()
		assert.Equal(t, []string{"patch pod/db-0", "update pvc/data-db-0"}, c.writes("pod", "pvc"))
		assert.Equal(t, owner.UID, metav1.GetControllerOf(c.list("pod")[0]).UID)
	})
}

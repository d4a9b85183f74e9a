package scheduler_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestNodeAffinityOfABoundVolume(t *testing.T) {
	const nowhere = "0/2 nodes are available: 2 node(s) didn't match PersistentVolume's node affinity." + hopeless
	for name, test := range map[string]struct {
		terms []v1.NodeSelectorTerm
		want  string
	}{
		"terms are ORed":                {[]v1.NodeSelectorTerm{term(zone, "c"), term(zone, "b")}, "node-2"},
		"all expressions hold":          {[]v1.NodeSelectorTerm{term(zone, "b", host, "node-2")}, "node-2"},
		"expressions are ANDed":         {[]v1.NodeSelectorTerm{term(zone, "a", host, "node-2")}, nowhere},
		"an empty term matches nothing": {[]v1.NodeSelectorTerm{{}}, nowhere},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.addBound(newVolume("data", "", "1Gi", test.terms...))
				assert.Equal(t, test.want, c.schedule(newPod("pod", "data")))
			})
		})
	}
}

func TestZoneLabels(t *testing.T) {
	for zones, want := range map[string]string{
		"b__c": "node-2",
		"c":    "0/2 nodes are available: 2 node(s) had no available volume zone." + hopeless,
	} {
		run(t, func(c *cluster) {
			volume := newVolume("data", "", "1Gi")
			volume.Labels = map[string]string{v1.LabelFailureDomainBetaZone: zones}
			c.addBound(volume)
			assert.Equal(t, want, c.schedule(newPod("pod", "data")))
		})
	}
}

func TestUnusableClaims(t *testing.T) {
	run(t, func(c *cluster) {
		assert.Equal(t, `0/2 nodes are available: persistentvolumeclaim "data" not found. not found`,
			c.schedule(newPod("pod", "data")))
		c.addClaim(newClaim("data", ""))
		assert.Equal(t, "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found", c.settled("pod"))
		c.addVolume(newVolume("disk", "", "1Gi"))
		assert.Equal(t, "node-1", c.settled("pod"))

		assert.NoError(t, c.core.PersistentVolumeClaims("default").Delete(ctx, "data", metav1.DeleteOptions{}))
		assert.Equal(t, `0/2 nodes are available: persistentvolumeclaim "data" is being deleted. not found`,
			c.schedule(newPod("late", "data")))

		assert.NoError(t, c.core.PersistentVolumes().Delete(ctx, "disk", metav1.DeleteOptions{}))
		c.ok(c.core.PersistentVolumes().Patch(ctx, "disk", types.MergePatchType,
			[]byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
		assert.Equal(t, `0/2 nodes are available: persistentvolumeclaim "data" bound to non-existent persistentvolume "disk". not found`, c.settled("late"))
	})
}

func TestAnEphemeralClaimMustBelongToItsPod(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(localVolume("disk", "1Gi", "node-2"))
		pod, claim := newPod("pod"), newClaim("pod-scratch", "local")
		pod.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{
			Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: claim.Spec}},
		}}}
		assert.Contains(t, c.schedule(pod), `waiting for ephemeral volume controller to create the persistentvolumeclaim "pod-scratch"`)
		c.addClaim(claim)
		assert.Contains(t, c.settled("pod"), "PVC default/pod-scratch was not created for pod default/pod (pod is not owner)")

		claim = c.claim("pod-scratch")
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(c.pod("pod"),
			v1.SchemeGroupVersion.WithKind("Pod"))}
		c.ok(c.core.PersistentVolumeClaims("default").Update(ctx, claim, metav1.UpdateOptions{}))
		assert.Equal(t, "node-2", c.settled("pod"))
	})
}

func TestReadWriteOncePod(t *testing.T) {
	run(t, func(c *cluster) {
		volume := newVolume("data", "", "1Gi")
		volume.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteOncePod}
		c.addBound(volume)
		c.Hold(c.step("scheduler create-binding pod"))
		c.addPod(newPod("first", "data"))
		assert.Equal(t, "0/2 nodes are available: 2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "+
			"already in-use by another pod."+noVictims, c.schedule(newPod("second", "data")))
		assert.Empty(t, c.outcome("first"), "it is only assumed")
		c.ReleaseAll()
		assert.Equal(t, "node-1", c.settled("first"))
		c.removePod("first")
		assert.Equal(t, "node-1", c.settled("second"))
	})
}

func TestLocalVolumesBindLateOnTheRightNode(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(localVolume("elsewhere", "1Gi", "node-1"))
		c.addVolume(localVolume("large", "5Gi", "node-2"))
		c.addVolume(localVolume("snug", "2Gi", "node-2"))
		c.addVolume(localVolume("tiny", "1Mi", "node-2"))
		c.addClaim(newClaim("data", "local"))
		c.Settle()
		assert.Equal(t, v1.ClaimPending, c.claim("data").Status.Phase)

		pod := newPod("pod", "data")
		pod.Spec.NodeSelector = map[string]string{zone: "b"}
		assert.Equal(t, "node-2", c.schedule(pod))
		assert.Equal(t, "snug", c.claim("data").Spec.VolumeName)
		assert.Equal(t, []string{"update pv/snug", "create-binding pod/pod"}, c.writes())
	})
}

func TestAllClaimsOfAPodBindOnOneNode(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(localVolume("one", "1Gi", "node-1"))
		c.addVolume(localVolume("two", "1Gi", "node-2"))
		c.addClaim(newClaim("data", "local"))
		c.addClaim(newClaim("log", "local"))
		assert.Equal(t, noVolumes, c.schedule(newPod("pod", "data", "log")))
		c.addVolume(localVolume("three", "1Gi", "node-2"))
		assert.Equal(t, "node-2", c.settled("pod"))
	})
}

func TestABlockClaimNeverTakesAFilesystemVolume(t *testing.T) {
	run(t, func(c *cluster) {
		claim, device := newClaim("data", "local"), localVolume("device", "9Gi", "node-2")
		claim.Spec.VolumeMode, device.Spec.VolumeMode = new(v1.PersistentVolumeBlock), new(v1.PersistentVolumeBlock)
		c.addVolume(localVolume("files", "1Gi", "node-2"))
		c.addClaim(claim)
		assert.Equal(t, noVolumes, c.schedule(newPod("pod", "data")))
		c.addVolume(device)
		assert.Equal(t, "node-2", c.settled("pod"))
		assert.Equal(t, "device", c.claim("data").Spec.VolumeName)
	})
}

func TestAnAssumedVolumeIsNotGivenAwayTwice(t *testing.T) {
	run(t, func(c *cluster) {
		c.addVolume(localVolume("disk", "1Gi", "node-1"))
		c.addClaim(newClaim("first", "local"))
		c.addClaim(newClaim("second", "local"))
		c.Settle()
		c.Hold(c.step("scheduler update pv"))
		c.addPod(newPod("first", "first"))
		assert.Equal(t, noVolumes, c.schedule(newPod("second", "second")))
		c.ReleaseAll()
		assert.Equal(t, "node-1", c.settled("first"))
	})
}

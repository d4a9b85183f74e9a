package workloads_test

import (
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

func newEphemeralPod() *v1.Pod {
	pod := &v1.Pod{ObjectMeta: named("job"), Spec: podSpec()}
	pod.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{
		Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{Spec: claimSpec()}},
	}}}
	return pod
}

func TestEphemeralClaimLivesAsLongAsItsPod(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newEphemeralPod())
		c.converge()
		c.delete("pod/job", background)
		c.Settle()
		assert.Equal(t, []string{"job-scratch"}, c.names("pvc"))
		c.converge()
		assert.Empty(t, c.names("pvc"))
	})
}

func TestEphemeralVolumeRefusesAnotherClaim(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(&v1.PersistentVolumeClaim{ObjectMeta: named("job-scratch"), Spec: claimSpec()})
		c.create(newEphemeralPod())
		c.Settle()
		assert.Contains(t, c.events(), "FailedBinding: ephemeral volume scratch: PVC default/job-scratch was not created for pod default/job (pod is not owner)")
		c.delete("pvc/job-scratch", background)
		c.converge()
		assert.Equal(t, []string{"create pvc/job-scratch"}, c.writes("pvc"))
	})
}

func TestSnapshotsAreCollectedAndWatchedOnlyOnceThereIsOne(t *testing.T) {
	for _, running := range []bool{false, true} {
		run(t, func(c *cluster) {
			if running {
				c.create(newDeployment(0))
				c.Settle()
				for _, step := range c.Trace() {
					assert.NotEqual(t, "vs", step.Object.Kind)
				}
			}
			c.do("vs", apiserver.Request{Verb: apiserver.Create, Object: &snapshotv1.VolumeSnapshot{
				ObjectMeta: named("backup", c.create(&v1.ConfigMap{ObjectMeta: named("owner")})),
				Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
			}})
			c.Settle()
			assert.Equal(t, []string{"backup"}, c.names("vs"))
			c.delete("configmap/owner", background)
			c.Settle()
			assert.Empty(t, c.names("vs"))
		})
	}
}

func TestForegroundDeletionWaitsForPods(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(1))
		c.converge()
		c.delete("deploy/web", foreground)
		c.Settle()
		assert.Equal(t, []string{"web!"}, c.names("deploy"))
		assert.Equal(t, []string{"one!"}, c.images())
		c.converge()
		assert.Empty(t, append(c.names("deploy"), c.names("rs")...))
	})
}

func TestForegroundDeletionOfACycle(t *testing.T) {
	run(t, func(c *cluster) {
		second := c.create(&v1.ConfigMap{ObjectMeta: named("second", c.create(&v1.ConfigMap{ObjectMeta: named("first")}))})
		c.patch("cm/first", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"second","blockOwnerDeletion":true,"uid":"`+string(second.UID)+`"}]}}`)
		c.Settle()
		c.delete("cm/first", foreground)
		c.Settle()
		assert.Empty(t, c.names("cm"))
	})
}

func TestDependentOutlivesAllButItsLastOwner(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(&v1.Secret{ObjectMeta: named("shared", c.create(&v1.ConfigMap{ObjectMeta: named("a")}),
			c.create(&v1.ConfigMap{ObjectMeta: named("b")}))})
		c.create(&v1.Secret{ObjectMeta: named("custom",
			metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Unserved", Name: "x", UID: "x"})})
		c.delete("cm/a", background)
		c.Settle()
		assert.Equal(t, []string{"patch secret/shared"}, c.writes("secret"))
		c.delete("cm/b", background)
		c.create(&v1.ConfigMap{ObjectMeta: named("b")})
		c.Settle()
		assert.Equal(t, []string{"custom"}, c.names("secret"), "a namesake is no owner")
	})
}

func TestOwnerMissingFromTheCacheIsLookedUp(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(newDeployment(0))
		c.Settle()
		c.Hold(tracedata.Selector{Process: process, Verb: "watch", Object: trace.Ref{Kind: "configmap"}})
		c.create(&v1.Secret{ObjectMeta: named("owned", c.create(&v1.ConfigMap{ObjectMeta: named("owner")}))})
		c.Advance(time.Minute)
		assert.Equal(t, []string{"owned"}, c.names("secret"))
	})
}

func TestNotNeededUntilANodeIsRemoved(t *testing.T) {
	run(t, func(c *cluster) {
		c.create(&storagev1.CSINode{ObjectMeta: named("worker", c.create(&v1.Node{ObjectMeta: named("worker")}))})
		c.create(&v1.Namespace{ObjectMeta: named("team")})
		c.create(&v1.Pod{ObjectMeta: named("plain"), Spec: podSpec()})
		c.delete("pod/plain", background)
		c.Settle()
		assert.False(t, c.Running(process))
		c.delete("node/worker", background)
		c.Settle()
		assert.Empty(t, c.names("csinode"))
	})
}

func TestNamespaceDeletionTakesPodsFirst(t *testing.T) {
	run(t, func(c *cluster) {
		c.namespace = "team"
		c.create(&v1.Namespace{ObjectMeta: named("team")})
		c.create(&v1.ServiceAccount{ObjectMeta: named("unwatched")})
		c.create(newStatefulSet(1))
		c.converge()
		c.delete("ns/team", background)
		c.Settle()
		assert.Equal(t, []string{"db-0!", "data-db-0"}, append(c.names("pod"), c.names("pvc")...))
		c.actAsOtherControllers()
		c.Settle()
		assert.Equal(t, []string{"data-db-0!"}, c.names("pvc"))
		assert.Equal(t, "Some content in the namespace has finalizers remaining: kubernetes.io/pvc-protection in 1 resource instances",
			c.get("ns/team").(*v1.Namespace).Status.Conditions[1].Message)
		c.converge()
		assert.NotContains(t, c.names("ns"), "team!")
		assert.Empty(t, append(c.names("sa"), c.names("event")...))
		assert.Equal(t, 5*time.Second, c.Now().Truncate(time.Second))
	})
}

package assertions_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/sim/trace"
)

func TestPassing(t *testing.T) {
	c := newFakeCluster()
	for i, passed := range []bool{
		assertions.Exists(c, "pv/d*"),
		assertions.Gone(c, "pvc/old"),
		assertions.Gone(c, "sc"),
		assertions.Count(c, "pvc", 4),
		assertions.Phase(c, "pvc/stuck", "Pending"),
		assertions.Terminating(c, "pv/disk"),
		assertions.Finalizers(c, "pv/disk", "a", "b"),
		assertions.Finalizers(c, "pvc/data"),
		assertions.Field(c, "pv/disk", "spec.claimRef.name", "data"),
		assertions.Field(c, "va/attachment", "{.status.attached}", "true"),
		assertions.Field(c, "pv/disk", ".spec.csi.volumeHandle", ""),
		assertions.Field(c, "pv/disk", `.metadata.annotations.a\.b/c`, ""),
		assertions.ClaimBound(c, "data"),
		assertions.ClaimBound(c, "default/data"),
		assertions.ClaimPending(c, "pvc/stuck"),
		assertions.PodRunning(c, "shop/web"),
		assertions.Attached(c, "pvc/data", "node-1"),
		assertions.Attached(c, "pv/disk", "node-1"),
		assertions.Event(c, "pvc/stuck", "ProvisioningFailed", "^no sp"),
		assertions.NoEvent(c, "pvc/stuck", "ProvisioningFailed", "quota"),
		assertions.NoEvent(c, "pvc/old", "*", ""),
		assertions.Called(c, "CreateVolume", 2),
		assertions.NotCalled(c, "DeleteVolume"),
		assertions.Happened(c, "provisioner create pv"),
		assertions.Never(c, "attacher patch-status va"),
		assertions.Never(c, "provisioner get secret"),
		assertions.Failed(c, "provisioner CreateVolume", "Aborted"),
		assertions.Failed(c, "provisioner CreateVolume", "DeadlineExceeded"),
		assertions.InOrder(c, "* CreateVolume", "* CreateVolume", "* CreateVolume --reply", "provisioner create pv"),
		assertions.Logged(c, "provisioner", "first", "try"),
		assertions.NotLogged(c, "attacher", "try"),
	} {
		assert.True(t, passed, "assertion %d", i)
	}
	assert.Empty(t, c.failures)
}

func TestFailing(t *testing.T) {
	c := newFakeCluster()
	fails := func(passed bool, want ...string) {
		t.Helper()
		assert.False(t, passed)
		if assert.Len(t, c.failures, 1) {
			for _, text := range want {
				assert.Contains(t, c.failures[0], text)
			}
		}
		c.failures = nil
	}
	fails(assertions.Exists(c, "pvc/old"), "pvc/old does not exist", "pvc/stuck  Pending", "delete pvc/old  gone")
	fails(assertions.Exists(c, "pvc//"), "is not an object")
	fails(assertions.Gone(c, "pv/disk"), "pv/disk is not gone", `Terminating, with the finalizers ["b" "a"]`)
	fails(assertions.Count(c, "pv", 0), "found 1 of pv, want 0", "pv/disk")
	fails(assertions.Phase(c, "va/attachment", "Bound"), "has no phase")
	fails(assertions.Terminating(c, "pvc/data"), "is not Terminating")
	fails(assertions.Finalizers(c, "pv/disk", "a"), `has the finalizers ["b" "a"], want ["a"]`)
	fails(assertions.Field(c, "pvc/data", ".spec.volumeName", "x"), `has .spec.volumeName = "disk", want "x"`)
	fails(assertions.Field(c, "pvc/data", "{.spec[", "x"), "cannot be read at {.spec[")
	fails(assertions.ClaimBound(c, "rival"), "does not point back")
	fails(assertions.ClaimBound(c, "orphan"), "pv/lost does not exist")
	fails(assertions.ClaimPending(c, "data"), "pvc/data is Bound, want Pending")
	fails(assertions.PodRunning(c, "web"), "pod/web does not exist", "pod/shop/web  Running")
	fails(assertions.Attached(c, "pvc/data", "node-2"), "is not attached to node-2: it is attached to node-1")
	fails(assertions.Attached(c, "pvc/orphan", "node-1"), "it has no VolumeAttachment")
	fails(assertions.Event(c, "pvc/stuck", "ProvisioningFailed", "quota"),
		"has no Event ProvisioningFailed matching `quota`", "Warning ProvisioningFailed: no space")
	fails(assertions.Event(c, "pvc/stuck", "*", "("), "missing closing )")
	fails(assertions.NoEvent(c, "pvc/stuck", "*Failed", ""), "has an unwanted Event", "no space")
	fails(assertions.Called(c, "CreateVolume", 1), "CreateVolume was called 2 times, want once", "Aborted", "DeadlineExceeded")
	fails(assertions.Called(c, "DeleteVolume", 1), "DeleteVolume was never called", "last steps:", "create pod/shop/web")
	fails(assertions.NotCalled(c, "CreateVolume"), "called 2 times")
	fails(assertions.Happened(c, "provisioner create pv/other"), "never happened", "found instead", "create pv/disk")
	fails(assertions.Happened(c, "provisioner delete pv"), "last steps of provisioner")
	fails(assertions.Happened(c, "provisioner"), "is not a step")
	fails(assertions.Never(c, "user delete pvc"), "happened once, want never", "delete pvc/old")
	fails(assertions.Failed(c, "provisioner CreateVolume", "Internal"), "never failed with Internal", "Aborted")
	fails(assertions.Failed(c, "provisioner DeleteVolume", "*"), "never happened")
	fails(assertions.InOrder(c, "provisioner create pv", "* CreateVolume"),
		`"* CreateVolume" did not happen after "provisioner create pv" (step 6)`)
	fails(assertions.InOrder(c, "user delete pvc", "user delete pvc"), "did not happen after")
	fails(assertions.Logged(c, "provisioner", "third"), "never logged `third`", "second try")
	fails(assertions.Logged(c, "provisioner", "second", "first"), "did not log `first` after `second`", "it did earlier")
	fails(assertions.NotLogged(c, "provisioner", "third", "try"), "logged `try` 2 times", "first try")

	// These would pass for the wrong reason.
	fails(assertions.Gone(c, "pvc/dta"), `pvc/dta has never existed (did you mean "pvc/data"?)`)
	fails(assertions.NoEvent(c, "pvc/stuk", "*", ""), "has never existed")
	fails(assertions.Field(c, "pvc/data", ".spec.volumName", ""), `did you mean "volumeName"?`)
	fails(assertions.Field(c, "pvc/data", ".finalizers", ""), `has no field "finalizers"`)
	fails(assertions.NotCalled(c, "DeleteVolumes"), `not a CSI method (did you mean "DeleteVolume"?)`)
	fails(assertions.Never(c, "atacher patch pv"), `no process "atacher" has run (did you mean "attacher"?)`)
	fails(assertions.Never(c, "attacher pach pv"), `did you mean "patch"?`)
	fails(assertions.Never(c, "attacher patch pvs"), `no step is about the kind "pvs"`)
	fails(assertions.Never(c, "attacher patch persistentvolume"), `"pv"`)
	fails(assertions.Never(c, "provisioner DeleteVolume pv/disk"), "a CSI call is about volume/ID")
	fails(assertions.NotLogged(c, "resizer", "x"), `no process "resizer" has run`)
	fails(assertions.NotLogged(c, "attacher"), "no log lines to look for")
	fails(assertions.InOrder(c), "no steps to look for")
}

func TestFailureTellsOnlyTheObjectsStory(t *testing.T) {
	c := newFakeCluster()
	assertions.ClaimBound(c, "stuck")
	assert.Equal(t, []string{`pvc/stuck is Pending, want Bound
last steps about pvc/stuck:
  0.002s  user         create pvc/stuck    Pending
  0.002s  provisioner  event on pvc/stuck  Warning ProvisioningFailed: no space`}, c.failures)
}

func TestGettersReturnCopies(t *testing.T) {
	c := newFakeCluster()
	assertions.Get[corev1.PersistentVolumeClaim](c, "pvc/data").Spec.VolumeName = "changed"
	assert.Equal(t, "disk", assertions.Get[corev1.PersistentVolumeClaim](c, "pvc/data").Spec.VolumeName)

	requests := assertions.Requests[*csi.CreateVolumeRequest](c)
	require.Len(t, requests, 2)
	requests[0].Name = "changed"
	assert.Equal(t, "disk", requests[1].GetName())
	assert.Empty(t, c.failures)
}

func TestGetFails(t *testing.T) {
	c := newFakeCluster()
	assert.Equal(t, &corev1.Pod{}, assertions.Get[corev1.Pod](c, "pod/absent"))
	assert.Equal(t, &corev1.Pod{}, assertions.Get[corev1.Pod](c, "pv/disk"))
	require.Len(t, c.failures, 2)
	assert.Contains(t, c.failures[0], "pod/absent does not exist")
	assert.Equal(t, "pv/disk is a *v1.PersistentVolume, not a *v1.Pod", c.failures[1])
}

func TestKubectlShortNames(t *testing.T) {
	c := newFakeCluster()
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}}
	c.write("user", "create", "configmap", nil, settings)
	c.write("user", "delete", "configmap", settings, nil)
	assert.True(t, assertions.Gone(c, "cm/x") && assertions.Happened(c, "user delete cm/x") &&
		assertions.Never(c, "user create vsc"), "%v", c.failures)
	assert.False(t, assertions.Gone(c, "cm/y"))
}

func TestAuditAndUncheckedNeedOnlyATrace(t *testing.T) {
	c := &fakeCluster{}
	c.add(trace.Step{Kind: trace.CSIRequest, Peer: "driver",
		Verb: "DeleteVolume", Request: &csi.DeleteVolumeRequest{VolumeId: "1"}})
	c.add(trace.Step{Kind: trace.Crash, Process: "driver", Failure: &trace.Failure{Code: "Panic", Message: "panic: no"}})

	findings := assertions.Audit(c.steps, true)
	require.Len(t, findings, 1)
	assert.Equal(t, "panic/driver/a panic", findings[0].Group())
	assert.Contains(t, assertions.Unchecked(c.steps)["mount-leak"], "got no Node calls")
}

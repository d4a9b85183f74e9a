package replay

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
)

func TestNamesCarryOverBetweenSides(t *testing.T) {
	real, simulated := newView(), newView()
	for _, meta := range []metav1.ObjectMeta{{Namespace: "default", Name: "data", UID: "real-first"},
		{Namespace: "default", Name: "data", UID: "real-second"}} {
		real.learn(&corev1.PersistentVolumeClaim{ObjectMeta: meta})
		meta.UID = "other-" + meta.UID
		simulated.learn(&corev1.PersistentVolumeClaim{ObjectMeta: meta})
	}
	shared := simulated.shared("pv/pvc-other-real-second")
	assert.Equal(t, "pv/pvc-<data#2>", shared)
	assert.Equal(t, "pv/pvc-real-second", real.local(shared))
}

func TestLifecycleIsSplitWhereItSettles(t *testing.T) {
	plan, _, err := planScript("../../../../scenarios/bundled/lifecycle.txtar")
	require.NoError(t, err)
	assert.Equal(t, []string{"node-1", "node-2"}, plan.nodes)

	running, last := plan.rounds[0], plan.rounds[len(plan.rounds)-1]
	assert.Equal(t, "create pvc/data", running.writes[1].summary)
	assert.Equal(t, "Running", running.facts["pod/web.status.phase"])
	assert.Equal(t, "pvc-<data#1>", running.facts["pvc/data.spec.volumeName"])
	assert.Contains(t, running.facts, "backend volume <id of pvc-<data#1>>")
	staged := "/var/lib/kubelet/plugins/kubernetes.io/csi/mock.csi.io/<hash of <id of pvc-<data#1>>>/globalmount"
	assert.Equal(t, staged, running.facts["call NodeStageVolume <id of pvc-<data#1>> node-1 OK.stagingTargetPath"])
	assert.NotContains(t, last.facts, "backend volume <id of pvc-<data#1>>")
	assert.Contains(t, last.facts, "call DeleteVolume <id of pvc-<data#1>> OK.volumeId")
}

func TestRandomPlansRepeat(t *testing.T) {
	first, err := randomPlan(7, 12)
	require.NoError(t, err)
	second, err := randomPlan(7, 12)
	require.NoError(t, err)
	assert.Len(t, first.rounds, 12)
	assert.Equal(t, first, second)
}

func TestSimplify(t *testing.T) {
	plain, settings, err := simplify("driver --local --capacity 1Ki\ndriver b.io\nreplicas b.io/attacher 2\nsidecar b.io/attacher --timeout=1s\nwait pv --for=delete\nexpect gone pv\n-- a --\nhold")
	require.NoError(t, err)
	assert.Contains(t, plain, "--timeout=1s\nsettle\n\n-- a --\nhold")
	assert.Equal(t, []driverSetup{
		{driver.MockConfig{Local: true, Capacity: 1024}, map[names.Role][]string{}, map[names.Role]int{}},
		{driver.MockConfig{Name: "b.io"}, map[names.Role][]string{"attacher": {"--timeout=1s"}}, map[names.Role]int{"attacher": 2}},
	}, settings)

	_, _, err = simplify("settle\nhold provisioner create pv")
	assert.Equal(t, notReplayable(`a real cluster cannot follow line 2, "hold provisioner create pv"`), err)
}

func TestFailoverIsSplitAtTheCrashAndTheStart(t *testing.T) {
	plan, settings, err := planScript("../../../../scenarios/bundled/leader-failover.txtar")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"provisioner", "attacher"}, plan.sidecars)
	assert.Equal(t, 2, settings[0].replicas["provisioner"])

	rounds := plan.rounds[len(plan.rounds)-2:]
	assert.Equal(t, write{method: "crash", process: "provisioner", summary: "crash provisioner"}, rounds[0].writes[0])
	assert.Equal(t, "provisioner-2", rounds[0].facts["lease/mock-csi-io.spec.holderIdentity"])
	assert.Equal(t, "start provisioner", rounds[1].writes[0].summary)

	_, _, err = simplify("crash kubelet@node-1")
	assert.Equal(t, notReplayable(`a real cluster cannot follow line 1, "crash kubelet@node-1"`), err)
}

func TestSnapshotsAreComparedUnderSharedNames(t *testing.T) {
	plan, _, err := planScript("../../../../scenarios/bundled/snapshot-restore.txtar")
	require.NoError(t, err)
	assert.Subset(t, plan.sidecars, []string{"snapshotter", "snapshot-controller"})

	const id, data = "<id of snapshot-<vs backup#1>>", "<id of pvc-<data#1>>"
	taken, last := plan.rounds[1].facts, plan.rounds[len(plan.rounds)-1].facts
	assert.Equal(t, id, taken["vsc/snapcontent-<vs backup#1>.status.snapshotHandle"])
	assert.Equal(t, data, taken["backend snapshot "+id+" content"])
	assert.Contains(t, taken, "event vs/backup Normal SnapshotReady")
	assert.Contains(t, last, "call DeleteSnapshot "+id+" OK.snapshotId")
	assert.Equal(t, data, last["backend volume <id of pvc-<restored#1>> content"])
}

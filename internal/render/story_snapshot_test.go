package render_test

import (
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

var snapshotRef = trace.Ref{Kind: "vs", Namespace: "default", Name: "backup"}

// backedUp goes on from lifecycle: the volume is copied and expanded, and the leader changes.
func backedUp() trace.Trace {
	r := run{Trace: lifecycle(), now: time.Minute}
	r.write("user", "create", snapshotRef, nil, &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "backup", UID: "u"},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
	})
	effect := trace.Effect{Op: trace.SnapshotCut, Volume: "4", Snapshot: "s1", Name: "snapshot-u", Bytes: 1 << 30, Content: "4"}
	r.call(trace.Step{
		Kind: trace.CSIRequest, Process: "snapshotter", Peer: "driver", Verb: "CreateSnapshot", Object: trace.Ref{Kind: "snapshot", Name: "snapshot-u"},
		Request: &csi.CreateSnapshotRequest{Name: "snapshot-u"}, Effects: []trace.Effect{effect},
	}, trace.Served{Response: &csi.CreateSnapshotResponse{Snapshot: &csi.Snapshot{SnapshotId: "s1", SizeBytes: 1 << 30}}})
	effect.Op = trace.SnapshotReady
	r.call(trace.Step{
		Kind: trace.CSIRequest, Process: "resizer", Peer: "driver", Verb: "ControllerExpandVolume", Object: diskRef,
		Effects: []trace.Effect{{Op: trace.Expanded, Volume: "4", Bytes: 2 << 30}, effect},
	}, trace.Served{Response: &csi.ControllerExpandVolumeResponse{CapacityBytes: 2 << 30, NodeExpansionRequired: true}})

	lease := func(holder string) *coordinationv1.Lease {
		return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NewMicroTime(tracedata.Epoch.Add(r.now)))}}
	}
	lock, first := trace.Ref{Kind: "lease", Name: "lock"}, lease("resizer")
	r.write("resizer", "create", lock, nil, first)
	second := lease("resizer")
	r.write("resizer", "update", lock, first, second)
	r.add(trace.Step{Kind: trace.Freeze, Process: "resizer", Verb: "freeze", Fault: true})
	r.write("resizer-2", "update", lock, second, lease("resizer-2"))
	r.add(trace.Step{Kind: trace.Thaw, Process: "resizer", Verb: "thaw"})
	return r.Trace
}

func storyLines(t *testing.T, steps trace.Trace, verbose bool) (lines []string) {
	var text strings.Builder
	require.NoError(t, steps.WriteStory(&text, verbose))
	for line := range strings.Lines(text.String()) {
		if words := strings.Fields(line); len(words) > 1 {
			lines = append(lines, strings.Join(words[1:], " "))
		}
	}
	return lines
}

func TestStoryOfSnapshotsSizesAndLeases(t *testing.T) {
	steps := backedUp()[len(lifecycle()):]
	assert.Equal(t, []string{
		"user create vs/backup of pvc/data",
		"snapshotter CreateSnapshot snapshot/snapshot-u cut snapshot/s1 of volume/4, 1Gi, not ready",
		"resizer ControllerExpandVolume volume/4 expanded to 2Gi, the node must follow",
		"backend snapshot/s1 is ready",
		"resizer create lease/lock held by resizer",
		"resizer freezes",
		"resizer-2 update lease/lock held by resizer-2, taken from resizer",
		"resizer thaws",
	}, storyLines(t, steps, false))
	assert.Contains(t, strings.Join(storyLines(t, steps, true), "\n"), "resizer update lease/lock renewed")
}

func TestATraceReadFromJSONGivesTheSameStory(t *testing.T) {
	var first, second strings.Builder
	require.NoError(t, backedUp().WriteJSON(&first))
	read, err := trace.ReadJSON(strings.NewReader(first.String()))
	require.NoError(t, err)
	require.NoError(t, read.WriteJSON(&second))
	assert.Equal(t, first.String(), second.String())
	assert.Equal(t, story(t, backedUp(), true), story(t, read, true))
}

func TestAClaimIsRelatedToItsSnapshots(t *testing.T) {
	about := strings.Join(storyLines(t, backedUp().About(claimRef), false), "\n")
	assert.Contains(t, about, "create vs/backup")
	assert.Contains(t, about, "CreateSnapshot")
	assert.NotContains(t, about, "lease")
}

func TestStoryShowsAWriteToAVolume(t *testing.T) {
	steps := trace.Trace{{N: 1, Kind: trace.Time, Effects: []trace.Effect{{Op: trace.Written, Volume: "4", Content: "new data"}}}}
	assert.Equal(t, []string{`backend wrote "new data" to volume/4`}, storyLines(t, steps, false))
}

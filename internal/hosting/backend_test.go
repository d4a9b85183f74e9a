package hosting

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

func TestStatesBecomeEffects(t *testing.T) {
	var state driver.State
	b := &backend{state: func() driver.State { return state }}
	b.volumeName.Store(new("data"))
	b.snapshotName.Store(new("backup"))

	state.Volumes = []driver.Volume{{ID: "1", Bytes: 10, Content: "a"}}
	assert.Equal(t, []trace.Effect{{Op: trace.Created, Volume: "1", Name: "data", Bytes: 10, Content: "a"}}, b.changes())
	state.Volumes[0].Bytes, state.Volumes[0].Content = 20, "b"
	assert.Equal(t, []trace.Effect{
		{Op: trace.Expanded, Volume: "1", Bytes: 20}, {Op: trace.Written, Volume: "1", Content: "b"},
	}, b.changes())

	of := func(op trace.Op, id string) trace.Effect {
		return trace.Effect{Op: op, Snapshot: id, Volume: "1", Name: "backup"}
	}
	state.Snapshots = []driver.Snapshot{{ID: "1", Volume: "1", Pending: true}, {ID: "2", Volume: "1"}}
	assert.Equal(t, []trace.Effect{
		of(trace.SnapshotCut, "1"), of(trace.SnapshotCut, "2"), of(trace.SnapshotReady, "2"),
	}, b.changes())
	b.snapshotName.Store(new("later"))
	state.Snapshots[0].Pending = false
	assert.Equal(t, []trace.Effect{of(trace.SnapshotReady, "1")}, b.changes())
	assert.Empty(t, b.changes())

	state = driver.State{Snapshots: []driver.Snapshot{{ID: "1"}}}
	assert.Equal(t, []trace.Effect{
		{Op: trace.SnapshotDeleted, Snapshot: "2", Volume: "1"}, {Op: trace.Deleted, Volume: "1"},
	}, b.changes())
}

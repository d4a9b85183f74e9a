package controllers

import (
	"github.com/csisim/csisim/controllers/internal/resizer"
	"github.com/csisim/csisim/controllers/internal/snapshotter"
	"github.com/csisim/csisim/controllers/internal/workloads"
	"github.com/csisim/csisim/sim/trace"
)

// Needs says which processes have been given something to do. The others can stay down, because
// each finds all its work in its first lists.
type Needs struct{ Workloads, Resizer, AttributesClassProtection, Snapshots bool }

// Note takes a write into account.
func (n *Needs) Note(change trace.Change) {
	n.Workloads = n.Workloads || workloads.Needed(change)
	n.Resizer = n.Resizer || resizer.Needed(change)
	n.AttributesClassProtection = n.AttributesClassProtection || change.Object.Kind == "vac"
	n.Snapshots = n.Snapshots || snapshotter.Needed(change)
}

package audit

import (
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/sim/trace"
)

var attachLimit = invariant{
	Check:  Check{Name: "attach-limit", Rule: "D5", Summary: "A node is not given more attachments than its driver advertises."},
	noCase: "nothing was attached to a node that has a limit",
	step: func(l *ledger, step *trace.Step) {
		for _, change := range step.Changes {
			switch object := change.After.(type) {
			case *storagev1.VolumeAttachment:
				if change.Before == nil {
					withinLimit(l, object.Spec.Attacher, object.Spec.NodeName)
				}
			case *storagev1.CSINode:
				for _, entry := range object.Spec.Drivers {
					withinLimit(l, entry.Name, object.Name)
				}
			}
		}
	},
}

// limitIn is zero for a driver with no limit, and negative for one that has not registered.
func limitIn(node *storagev1.CSINode, driver string) int {
	if node == nil {
		return -1
	}
	at := slices.IndexFunc(node.Spec.Drivers, func(entry storagev1.CSINodeDriver) bool { return entry.Name == driver })
	if at < 0 {
		return -1
	}
	if allocatable := node.Spec.Drivers[at].Allocatable; allocatable != nil && allocatable.Count != nil {
		return int(*allocatable.Count)
	}
	return 0
}

func withinLimit(l *ledger, driver, node string) {
	limit := limitIn(l.node(node).csiNode, driver)
	if limit <= 0 {
		return
	}
	var held []*attachmentRecord
	for _, a := range l.node(node).attachments {
		if a.removed == 0 && a.Spec.Attacher == driver && !l.byUser(a.created) {
			held = append(held, a)
		}
	}
	if len(held) > 0 {
		l.judged()
	}
	if len(held) <= limit {
		return
	}
	// The scheduler answers neither for a limit that has shrunk, nor for pods that came with their node.
	registered, highest := l.registration(driver, node)
	if highest != limit || slices.ContainsFunc(l.node(node).pods, func(p *podRecord) bool { return p.placed == p.created }) {
		return
	}
	i := incident{
		blame: blameKubernetes, cause: "more pods were placed than the node can attach", object: driver + "@" + node, steps: []int{l.now.N},
		message:    fmt.Sprintf("Node %s has %d VolumeAttachments of %s, whose limit there is %d.", node, len(held), driver, limit),
		registered: registered, node: node,
	}
	for _, a := range held {
		i.steps = append(i.steps, a.created)
		if a.slot != nil && !l.wantedOn(node, a.slot.disk) {
			i.cause = "a volume whose pod had left was not counted"
		}
	}
	for _, p := range l.node(node).pods {
		if p.removed == 0 {
			i.steps = append(i.steps, p.placed)
		}
	}
	if !l.at(registered).Setup {
		i.steps = append(i.steps, registered)
	}
	l.file(i)
}

// registration gives the step at which a driver last came into a CSINode, and the highest
// limit that it has had there. No limit, which is zero, is the highest of all.
func (l *ledger) registration(driver, node string) (step, highest int) {
	highest = -1
	for n := 1; n <= l.now.N; n++ {
		for _, change := range l.at(n).Changes {
			after, ok := change.After.(*storagev1.CSINode)
			if !ok || after.Name != node {
				continue
			}
			limit := limitIn(after, driver)
			if before, _ := change.Before.(*storagev1.CSINode); limit >= 0 && limitIn(before, driver) < 0 {
				step = n
			}
			if highest != 0 && (limit == 0 || limit > highest) {
				highest = limit
			}
		}
	}
	return step, highest
}

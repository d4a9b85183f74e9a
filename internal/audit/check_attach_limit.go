package audit

import (
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var attachLimit = invariant{
	Check: Check{Name: "attach-limit", Rule: "D5",
		Summary: "A node is not given more attachments than its driver advertises."},
	noCase: "nothing was attached to a node that has a limit",
	step: func(au *auditor, step *trace.Step) {
		for _, change := range step.Changes {
			switch object := change.After.(type) {
			case *storagev1.VolumeAttachment:
				if change.Before == nil {
					withinLimit(au, object.Spec.Attacher, object.Spec.NodeName)
				}
			case *storagev1.CSINode:
				for _, entry := range object.Spec.Drivers {
					withinLimit(au, entry.Name, object.Name)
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

func withinLimit(au *auditor, driver, node string) {
	limit := limitIn(au.Node(node).CSINode(), driver)
	if limit <= 0 {
		return
	}
	var held []*state.Attachment
	for a := range au.Node(node).Attachments().All() {
		if a.RemovedAt() == 0 && a.Spec.Attacher == driver && !au.UserTook(a.CreatedAt()) {
			held = append(held, a)
		}
	}
	if len(held) > 0 {
		au.countCase()
	}
	if len(held) <= limit {
		return
	}
	// The scheduler is not at fault if the limit has shrunk, or if pods were created with a nodeName.
	registered, highest := au.registration(driver, node)
	if highest != limit || au.Node(node).Pods().Any(func(p *state.Pod) bool { return p.ScheduledAt() == p.CreatedAt() }) {
		return
	}
	found := violation{
		blame: names.BlameKubernetes, cause: "more pods were placed than the node can attach",
		object: driver + "@" + node, steps: []int{au.Current().N},
		message: fmt.Sprintf("Node %s has %d VolumeAttachments of %s, whose limit there is %d.",
			node, len(held), driver, limit),
		registeredAt: registered, node: node,
	}
	for _, a := range held {
		found.steps = append(found.steps, a.CreatedAt())
		if a.Resource() != nil && !au.NeededOn(node, a.Resource().Disk()) {
			found.cause = "a volume whose pod had left was not counted"
		}
	}
	for p := range au.Node(node).Pods().All() {
		if p.RemovedAt() == 0 {
			found.steps = append(found.steps, p.ScheduledAt())
		}
	}
	if !au.Step(registered).Setup {
		found.steps = append(found.steps, registered)
	}
	au.report(found)
}

// registration returns the step at which a driver last came into a CSINode, and the highest
// limit that it has had there. No limit, which is zero, is the highest of all.
func (au *auditor) registration(driver, node string) (step, highest int) {
	highest = -1
	for n := 1; n <= au.Current().N; n++ {
		for _, change := range au.Step(n).Changes {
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

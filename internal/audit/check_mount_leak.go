package audit

import (
	"fmt"
	"strings"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var mountLeak = invariant{
	Check:  Check{Name: "mount-leak", Rule: "O5", Summary: "Nothing is staged or published on a node that has no pod for it."},
	noCase: "nothing was mounted on a node that is still running",
	rest: func(au *auditor) {
		for d := range au.Drivers().All() {
			for disk := range d.Disks().All() {
				for res := range disk.Resources().All() {
					if res.Operation()&state.AnyMount == 0 || res.ChangedAt() == 0 ||
						!au.Node(res.Node()).KubeletRuns() || au.HasRunningCall(disk.CSIName()) {
						continue
					}
					au.countCase()
					if res.IsPresent() {
						findMountLeak(au, res)
					}
				}
			}
		}
	},
	undecided: func(d *state.Driver) string {
		if d.HasFakeNodePlugin() {
			return "has no node plugin"
		}
		return needsDistinctNodeIDs(d)
	},
	unreached: func(d *state.Driver) string {
		if d.Requested() != 0 && d.Requested()&state.AnyMount == 0 {
			return "got no Node calls"
		}
		return ""
	},
}

func findMountLeak(au *auditor, res *state.Resource) {
	disk := res.Disk()
	if res.Operation() == state.Publish {
		// The kubelet puts the pod's UID into every target path.
		if au.Node(res.Node()).Pods().Any(func(p *state.Pod) bool {
			return p.RemovedAt() == 0 && strings.Contains(res.Path(), string(p.UID))
		}) {
			return
		}
	} else if au.NeededOn(res.Node(), disk) ||
		disk.Find(state.Publish, func(t *state.Resource) bool { return t.Node() == res.Node() && t.IsPresent() }) != nil {
		return
	}
	undo := "NodeUnstageVolume"
	if res.Operation() == state.Publish {
		undo = "NodeUnpublishVolume"
	}
	found := violation{
		blame: names.BlameKubernetes, cause: "the kubelet never finished " + undo,
		object: res.Key(), csiName: disk.CSIName(), resource: res, causedBy: res.Operation(),
		message: fmt.Sprintf("No pod there needs it, but %s, at %s.", res, res.Path()),
		steps:   []int{res.PresentSince(), lastAttempt(res)},
	}
	for p := range au.Node(res.Node()).Pods().All() {
		if au.MayUse(p, disk) || strings.Contains(res.Path(), string(p.UID)) {
			found.steps = append(found.steps, p.RemovedAt())
		}
	}
	if c := au.repeatedFailure(res, true); c != nil {
		found.blame, found.cause, found.causedBy = names.Driver, undo+" keeps failing with "+c.Failure().Code, 0
		found.message += " " + describeRepeatedFailure(c)
		found.steps = append(found.steps, c.Steps()...)
	} else if crash := au.CrashAfter(lastAttempt(res), names.KubeletOf(res.Node())); crash > 0 {
		found.cause += " after a restart"
		found.steps = append(found.steps, crash)
	}
	au.report(found)
}

// lastAttempt returns the latest request to create a resource.
func lastAttempt(res *state.Resource) int {
	if c := res.LastAttemptSince(0); c != nil {
		return c.SentAt()
	}
	return res.PresentSince()
}

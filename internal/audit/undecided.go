package audit

import "github.com/csisim/csisim/internal/audit/state"

// needsBackendReports is the undecided hook of checks that compare the driver's answers with what its backend reports.
func needsBackendReports(d *state.Driver) string {
	switch silent := d.Succeeded() &^ d.Reported(); {
	case silent&state.Provision != 0:
		return "does not report what its backend does to volumes"
	case silent&state.Attach != 0:
		return "does not report its backend's attachments"
	case silent&state.AnyMount != 0:
		return "does not report its mounts"
	case d.Snapshots().Succeeded()&^d.Snapshots().Reported() != 0:
		return "does not report its snapshots"
	case d.OmitsSizes():
		return needsSizes(d)
	}
	return needsDistinctNodeIDs(d)
}

// needsDistinctNodeIDs is the undecided hook of checks that follow a volume from node to node.
func needsDistinctNodeIDs(d *state.Driver) string {
	if d.SharesNodeIDs() {
		return "gives several nodes one id"
	}
	return ""
}

// needsSizes is the undecided hook of checks that compare sizes with what the backend reports.
func needsSizes(d *state.Driver) string {
	if d.OmitsSizes() {
		return "does not report its volumes' sizes"
	}
	return ""
}

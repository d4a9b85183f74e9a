package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/release"
)

// fixedBy has the change of Kubernetes that mends a known bug.
var fixedBy = map[string]release.Change{
	"kubelet-deletes-volume-data": release.ReconstructedVolumeKeepsData,
	"kubelet-volume-named-twice":  release.OneVolumeUnderTwoNames,
}

// whyNotInRelease returns why the bug cannot excuse a finding in a run of that release, or "" if it can.
func (bug knownBug) whyNotInRelease(r release.Release) string {
	if fix, fixed := fixedBy[bug.name]; fixed && r.Has(fix) {
		return fmt.Sprintf("Kubernetes %s no longer has that bug", r.OrDefault())
	}
	return ""
}

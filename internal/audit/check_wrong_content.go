package audit

import (
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var wrongContent = invariant{
	Check: Check{Name: "wrong-content", Rule: "D16",
		Summary: "A clone, a restored volume and a snapshot hold the data of their source."},
	served: checkCopyHasSourceData,
	noCase: "no snapshot, clone or restored volume was made",
	undecided: func(d *state.Driver) string {
		if d.OmitsContent() {
			return "does not report what its volumes and snapshots hold"
		}
		return ""
	},
}

func checkCopyHasSourceData(au *auditor, c *state.Call) {
	disk, source := c.Result(), au.SourceOf(c)
	if disk == nil || source == nil || disk.PresentSince() == 0 || disk.Content() == "" {
		return
	}
	// The copy may be of any moment between the first request and its being ready.
	asked, done := disk.PresentSince(), au.Current().N
	if first := disk.CreatingCall(); first != nil {
		asked = min(asked, first.SentAt())
	}
	if disk.ReadyAt() >= disk.PresentSince() {
		done = disk.ReadyAt()
	}
	held := source.ContentsBetween(asked, done)
	if held[0] == "" {
		return
	}
	au.countCase()
	if slices.Contains(held, disk.Content()) {
		return
	}
	holds := fmt.Sprintf("holds %q", disk.Content())
	if disk.Content() == disk.ID() {
		holds = "is empty"
	}
	au.report(violation{
		blame:  names.Driver,
		cause:  c.Method() + " returned OK for a copy that lacks the data of its " + source.CSIName().Noun(),
		object: c.Key(), csiName: c.CSIName(),
		message: fmt.Sprintf("%s of %s returned OK, but %s %s, while its source, %s, holds %q.",
			c.Method(), c.Subject(), disk, holds, source, held[0]),
		steps: append(c.Steps(), source.PresentSince(), disk.PresentSince()),
	})
}

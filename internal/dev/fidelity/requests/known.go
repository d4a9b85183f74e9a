package requests

import (
	"regexp"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// onlyManagedTimes is added to the description of a request, so that the known difference can be matched to it.
const onlyManagedTimes = "[changes only the times in managedFields]"

var known = []compare.Known{{
	Reason: "a write that changes only the times in managedFields moves the resourceVersion on one side only: " +
		"the times are in whole seconds, and the two servers get each request at different moments",
	Place: regexp.QuoteMeta(onlyManagedTimes), Path: `^body\.metadata\.resourceVersion$`,
}, {
	Reason: "a server-side apply that sets the finalizers of a deleted snapshot kind to null gets that null back from the " +
		"real server: the simulator answers with a Go type, which leaves the field out",
	Place: `PATCH /apis/snapshot\.storage\.k8s\.io/\S+ application/apply-patch`, Path: `^body\.metadata\.finalizers$`,
	Real: `^null$`, Simulated: `^\(absent\)$`,
}}

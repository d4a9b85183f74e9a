package requests

import (
	"regexp"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// These are added to the description of a request, so that a known difference can be matched to it.
const (
	onlyManagedTimes = "[changes only the times in managedFields]"
	notFound         = "[not found]"
)

var known = []compare.Known{{
	Reason: "a write that changes only the times in managedFields moves the resourceVersion on one side only: " +
		"the times are in whole seconds, and the two servers get each request at different moments",
	Place: regexp.QuoteMeta(onlyManagedTimes), Path: `^body\.metadata\.resourceVersion$`,
}, {
	Reason: "a patch of an object that has just been removed can get a warning besides NotFound: " +
		"the real server first tries the patch on the copy in its watch cache, which may lag",
	Place: `: PATCH .*` + regexp.QuoteMeta(notFound), Path: `^warnings$`, Real: `unknown field`, Simulated: `^\(absent\)$`,
}, {
	Reason: "a server-side apply that sets the finalizers of a deleted snapshot kind to null gets that null back from the " +
		"real server: the simulator answers with a Go type, which leaves the field out",
	Place: `PATCH /apis/snapshot\.storage\.k8s\.io/\S+ application/apply-patch`, Path: `^body\.metadata\.finalizers$`,
	Real: `^null$`, Simulated: `^\(absent\)$`,
}}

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
}}

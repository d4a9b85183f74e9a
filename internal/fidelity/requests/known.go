package requests

import (
	"regexp"

	"github.com/csisim/csisim/internal/fidelity/compare"
)

const onlyOwners = "[changes only managedFields]"

var known = []compare.Known{{
	Reason: "a write that changes only managedFields or their times moves the resourceVersion on one side only: " +
		"the simulator keeps managedFields only for applied objects, and the times are in whole seconds",
	Place: regexp.QuoteMeta(onlyOwners), Path: `^body\.metadata\.resourceVersion$`,
}}

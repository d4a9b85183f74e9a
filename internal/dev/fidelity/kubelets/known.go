package kubelets

import "github.com/csisim/csisim/internal/dev/fidelity/compare"

var known = []compare.Known{
	{
		Reason: "a real kubelet tries to expand a shared volume through its pods in map order, and warns if it meets a read-only one",
		Place:  `:ro`, Path: `^event of .*FileSystemResizeFailed: .*read-only`, Real: "recorded",
	},
	{
		Reason: "a real kubelet takes the pods of a shared volume in map order, so it may expand for one before it publishes again for another",
		Place:  `pod \w.*pod \w.*, expand v\d`, Path: "^calls for v",
		Real:      `NodeExpandVolume OK, NodeExpandVolume OK, NodePublishVolume \w OK$`,
		Simulated: `NodeExpandVolume OK, NodePublishVolume \w OK, NodeExpandVolume OK$`,
	},
}

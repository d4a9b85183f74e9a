package kubelets

import "github.com/csisim/csisim/internal/dev/fidelity/compare"

var known = []compare.Known{
	{
		Reason: "a real kubelet tries to expand a shared volume through its pods in map order, and warns if it meets a read-only one",
		Place:  `:ro`, Path: `^event of .*FileSystemResizeFailed: .*read-only`, Real: "recorded",
	},
}

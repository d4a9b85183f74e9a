// Package assertions checks a simulated cluster, in the manner of testify's assert: a
// helper reports a failure through Errorf, lets the test go on, and returns whether it passed.
//
//	assertions.ClaimBound(c, "data")
//	assertions.Called(c, "CreateVolume", 1)
//	assertions.InOrder(c, "provisioner CreateVolume", "provisioner create pv")
//
// Helpers on objects look at the cluster as it is now. They take a reference such as "pvc/data", "pvc/NAMESPACE/data"
// or "pv/pvc-*". Helpers on Events, steps and logs look at the whole run so far. They pick steps with a selector,
// "PROCESS VERB [OBJECT] [--reply]", as in "attacher watch pv/pvc-*". Every word of it may hold the wildcards * and ?.
package assertions

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// Cluster is what the helpers look at, and where they report.
type Cluster interface {
	Errorf(format string, args ...any)
	Helper()
	// Trace returns the steps so far.
	Trace() trace.Trace
	// Object returns the one object that ref names, or nil if there is none. The name may
	// be a glob. A bad or ambiguous reference is an error.
	Object(ref string) (runtime.Object, error)
	// Objects returns the objects of a kind, such as "pv", or those that a name or glob matches.
	Objects(ref string) ([]runtime.Object, error)
}

package audit

import (
	"fmt"

	"github.com/csisim/csisim/sim/trace"
)

var cacheMutated = invariant{
	Check: Check{Name: "cache-mutated", Summary: "No process changes an object in its informer's cache."},
	count: countSteps(trace.Watch), noCase: "no object reached a cache",
	step: func(au *auditor, step *trace.Step) {
		for _, mutation := range step.Mutations {
			var arrived int
			for n := step.N; n > 0 && arrived == 0; n-- {
				if s := au.Step(n); s.Kind == trace.Watch && s.Process == mutation.Process && s.Object == mutation.Object {
					arrived = n
				}
			}
			au.report(violation{
				blame: blameOf(mutation.Process), cause: "a cached " + mutation.Object.Kind + " was changed in place",
				object: mutation.Object.String(), ref: mutation.Object,
				message: fmt.Sprintf("%s changed %s in its informer's cache, "+
					"which its other workers read. It must change a DeepCopy.",
					mutation.Process, mutation.Object),
				steps: []int{arrived, step.N},
			})
		}
	},
}

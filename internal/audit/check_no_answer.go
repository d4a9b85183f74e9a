package audit

import (
	"fmt"
	"time"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// hangTimeout is how long a handler may run before it counts as hung. It is far beyond any caller's deadline.
const hangTimeout = 15 * time.Minute

var noAnswer = invariant{
	Check:  Check{Name: "no-answer", Summary: "Every handler of a driver returns."},
	noCase: "the driver was asked nothing about a volume",
	served: func(au *auditor, _ *state.Call) { au.countCase() },
	incomplete: func(au *auditor) string {
		if au.RunningCalls().Len() > 0 {
			return au.RunningCalls().At(0).Method() + " was still running when the run ended"
		}
		return ""
	},
	rest: func(au *auditor) {
		end := au.Step(len(au.Steps())).Time
		if end < hangTimeout {
			return
		}
		answered := map[int]bool{}
		for i := range au.Steps() {
			for _, served := range au.Steps()[i].Served {
				answered[served.Call] = true
			}
		}
		for i := range au.Steps() {
			request := &au.Steps()[i]
			if request.Kind != trace.CSIRequest || request.Failure != nil || answered[request.N] ||
				end-request.Time < hangTimeout || au.CrashAfter(request.N-1, request.Peer) > 0 {
				continue
			}
			au.report(violation{
				blame: names.Driver, cause: request.Verb + " never returned", object: request.Peer, steps: []int{request.N},
				message: fmt.Sprintf("%s never returned, though its caller gave up long ago. "+
					"Whatever a handler waits for, it must also wait for ctx.Done(). "+
					"If it waits for a goroutine that was started outside the scenario, start that in the driver's factory.",
					request.Verb),
			})
		}
	},
}

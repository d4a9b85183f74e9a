package audit

import (
	"fmt"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// hung is far beyond any caller's deadline.
const hung = 15 * time.Minute

var noAnswer = invariant{
	Check:  Check{Name: "no-answer", Summary: "Every handler of a driver returns."},
	noCase: "the driver was asked nothing about a volume",
	served: func(l *ledger, _ *call) { l.judged() },
	incomplete: func(l *ledger) string {
		if len(l.open) > 0 {
			return l.open[0].verb() + " was still running when the run ended"
		}
		return ""
	},
	rest: func(l *ledger) {
		end := l.at(len(l.steps)).Time
		if end < hung {
			return
		}
		answered := map[int]bool{}
		for i := range l.steps {
			for _, served := range l.steps[i].Served {
				answered[served.Call] = true
			}
		}
		for i := range l.steps {
			request := &l.steps[i]
			if request.Kind != trace.CSIRequest || request.Failure != nil || answered[request.N] || end-request.Time < hung || l.crashAfter(request.N-1, request.Peer) > 0 {
				continue
			}
			l.file(incident{
				blame: blameDriver, cause: request.Verb + " never returned", object: request.Peer, steps: []int{request.N},
				message: fmt.Sprintf("%s never returned, though its caller gave up long ago. Whatever a handler waits for, it must also "+
					"wait for ctx.Done(). If it waits for a goroutine that was started outside the scenario, start that in the driver's factory.", request.Verb),
			})
		}
	},
}

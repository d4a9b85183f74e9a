package assertions

import (
	"fmt"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// hung is far beyond any caller's deadline.
const hung = 15 * time.Minute

var noAnswer = invariant{
	Check: Check{Name: "no-answer", Summary: "Every handler of a driver returns."},
	rest: func(l *ledger) {
		end := l.at(len(l.steps)).Time
		if end < hung {
			return
		}
		answered, lacking := map[int]bool{}, map[[2]string]bool{}
		for i := range l.steps {
			// gRPC itself answers for a service that the driver lacks, and no handler runs.
			if s := &l.steps[i]; s.Kind == trace.CSIReply && !s.Fault && s.Failure != nil && s.Failure.Code == "Unimplemented" {
				lacking[[2]string{l.at(s.Cause).Peer, l.at(s.Cause).Verb}] = !answered[s.Cause]
			}
			for _, served := range l.steps[i].Served {
				answered[served.Call] = true
			}
		}
		for i := range l.steps {
			request := &l.steps[i]
			if request.Kind != trace.CSIRequest || request.Failure != nil || answered[request.N] || end-request.Time < hung || l.crashAfter(request.N-1, request.Peer) > 0 {
				continue
			}
			if lacking[[2]string{request.Peer, request.Verb}] {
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

package reconstruct

import (
	"slices"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// take takes a step, and fails it if the log says that it failed.
func (rp *replayer) take(step *trace.Step) {
	owner := rp.owners[step]
	rp.World.TakeFree(step, rp.faultOf(step, owner))
	delete(rp.owners, step)
	rp.observe(&owner)
}

// faultOf returns the fault that a step needs in order to end as it did in the log, or nil.
func (rp *replayer) faultOf(step *trace.Step, owner syncKey) *trace.Failure {
	if !rp.isLogged(step) || rp.at == len(rp.messages) {
		return nil
	}
	switch step.Kind {
	case trace.APIRequest, trace.APIReply:
		m := &rp.messages[rp.at]
		late := slices.Contains(rp.perturbations, perturbation{at: rp.at, kind: failReply})
		if m.APIFault != "" && owner == m.key && !rp.faulted[rp.at] && (step.Kind == trace.APIReply || !late) {
			rp.faulted[rp.at] = true
			return &trace.Failure{Code: m.APIFault}
		}
	case trace.CSIRequest, trace.CSIReply:
		// A call that timed out may well have had its effect, so its reply is failed. For other errors the request
		// is.
		if m := rp.outcome(owner, step.Verb); m != nil && m.Code != "OK" &&
			(m.Code == "DeadlineExceeded") == (step.Kind == trace.CSIReply) &&
			slices.Contains(sim.FaultCodes(step.Kind), m.Code) {
			return &trace.Failure{Code: m.Code, Message: printable(m.Reason)}
		}
	}
	return nil
}

// outcome returns the message with the driver's next answer to a method in one sync key. If there is none, it returns
// the last answer.
func (rp *replayer) outcome(owner syncKey, method string) (found *message) {
	for i := range rp.messages {
		if m := &rp.messages[i]; m.key == owner && m.Method == method && m.Code != "" {
			found = m
			if i >= rp.at {
				break
			}
		}
	}
	return found
}

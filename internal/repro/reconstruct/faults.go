package reconstruct

import (
	"slices"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// take takes a step, and fails it if the log says that it failed.
func (d *director) take(step *trace.Step) {
	owner := d.owners[step]
	d.World.TakeFree(step, d.faultOf(step, owner))
	delete(d.owners, step)
	d.listen(&owner)
}

func (d *director) faultOf(step *trace.Step, owner lane) *trace.Failure {
	if !d.speaks(step) || d.at == len(d.messages) {
		return nil
	}
	switch step.Kind {
	case trace.APIRequest, trace.APIReply:
		m := &d.messages[d.at]
		late := slices.Contains(d.nudges, nudge{at: d.at, move: failLate})
		if m.APIFault != "" && owner == m.lane && !d.faulted[d.at] && (step.Kind == trace.APIReply || !late) {
			d.faulted[d.at] = true
			return &trace.Failure{Code: m.APIFault}
		}
	case trace.CSIRequest, trace.CSIReply:
		// A call that timed out may well have had its effect.
		if m := d.outcome(owner, step.Verb); m != nil && m.Code != "OK" && (m.Code == "DeadlineExceeded") == (step.Kind == trace.CSIReply) &&
			slices.Contains(sim.FaultCodes(step.Kind), m.Code) {
			return &trace.Failure{Code: m.Code, Message: printable(m.Reason)}
		}
	}
	return nil
}

// outcome is the message with the driver's next answer to such a call, or else with its last.
func (d *director) outcome(owner lane, method string) (found *message) {
	for i := range d.messages {
		if m := &d.messages[i]; m.lane == owner && m.Method == method && m.Code != "" {
			found = m
			if i >= d.at {
				break
			}
		}
	}
	return found
}

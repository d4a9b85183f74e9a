package schedule

import (
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// sweepFault is one fault at one step of the plain run. Steps count from 1.
type sweepFault struct {
	kind sweepFaultKind
	step int
}

type sweepFaultKind int

const (
	crashProcess sweepFaultKind = iota
	crashPeer
	loseReply
	exceedDeadline
	failBackend
	sweepFaultKinds
)

const (
	// sweepMark, as the first choice of a run, marks it as part of a sweep. A random stream hardly ever starts with
	// it. The next two choices are the kind of fault and its step.
	sweepMark     = 1<<20 - 1
	sweepDowntime = 10 * time.Second
)

// drawSweepFault returns nil unless the choices belong to a sweep.
func drawSweepFault(choices *sim.Choices) *sweepFault {
	if choices.Intn(sweepMark+1) != sweepMark {
		return nil
	}
	return &sweepFault{sweepFaultKind(choices.Intn(int(sweepFaultKinds))), choices.Intn(sweepMark)}
}

// stream returns the choices from which drawSweepFault reads f.
func (f sweepFault) stream() []uint32 { return []uint32{sweepMark, uint32(f.kind), uint32(f.step)} }

// Sweep returns one stream of choices for each single fault that fits the plain run: a crash of the process after
// each step, a crash of the driver after each CSI request, and the loss of each reply.
func Sweep(plain *record.Run) (streams [][]uint32) {
	for i, step := range takenSteps(plain) {
		add := func(fault sweepFaultKind) { streams = append(streams, sweepFault{fault, i + 1}.stream()) }
		add(crashProcess)
		if step.Kind == trace.CSIRequest {
			add(crashPeer)
		}
		if step.Kind == trace.APIReply || step.Kind == trace.CSIReply {
			add(loseReply)
		}
	}
	return streams
}

// SweepCalls is Sweep for testing a driver. It puts each fault that concerns the driver at each pause point and each
// call that is about a volume or a snapshot.
func SweepCalls(plain *record.Run) (streams [][]uint32) {
	faults := map[trace.Kind][]sweepFaultKind{
		trace.CSIRequest: {crashPeer},
		trace.CSIReply:   {loseReply},
		trace.Pause:      {crashProcess, exceedDeadline, failBackend},
	}
	for i, step := range takenSteps(plain) {
		for _, fault := range faults[step.Kind] {
			if step.Object.Name != "" {
				streams = append(streams, sweepFault{fault, i + 1}.stream())
			}
		}
	}
	return streams
}

// SweepWrites is Sweep for testing controllers. For each API write of the processes that swept selects, one run
// crashes the writer after the write, and another loses the reply.
func SweepWrites(plain *record.Run, swept func(process string) bool) (streams [][]uint32) {
	for i, step := range takenSteps(plain) {
		switch {
		case !swept(step.Process):
		case len(step.Changes) > 0:
			streams = append(streams, sweepFault{crashProcess, i + 1}.stream())
		case step.Kind == trace.APIReply && len(plain.Trace[step.Cause-1].Changes) > 0:
			streams = append(streams, sweepFault{loseReply, i + 1}.stream())
		}
	}
	return streams
}

// takeInSweep takes a step, and injects the run's only fault if this is its step.
func (s *stepper) takeInSweep(step *trace.Step) {
	due := s.taken == s.sweep.step
	switch {
	case due && s.sweep.kind == loseReply && step.Kind == trace.APIReply:
		s.failStep("API error after commit", step, "Timeout")
	case due && s.sweep.kind == loseReply && step.Kind == trace.CSIReply:
		s.failStep("CSI reply lost", step, "Unavailable")
	case due && s.sweep.kind == exceedDeadline:
		s.delayStep("deadline passed while the handler went on", step, 125*time.Second)
	case due && s.sweep.kind == failBackend && step.Kind == trace.Pause:
		s.failStep("backend error", step, "Internal")
	default:
		s.World.TakeFree(step, nil)
		if due && s.sweep.kind == crashProcess {
			s.crash(step.Process, sweepDowntime)
		} else if due && s.sweep.kind == crashPeer {
			s.crash(step.Peer, sweepDowntime)
		}
	}
}

package schedule

import (
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// single is one fault at one step of the plain run.
type single struct {
	fault singleFault
	step  int
}

type singleFault int

const (
	crashProcess singleFault = iota
	crashPeer
	loseReply
	outlastDeadline
	failBackend
	singleFaults
)

const (
	// sweepMark is a first choice that a random stream hardly ever makes.
	sweepMark     = 1<<20 - 1
	sweepDowntime = 10 * time.Second
)

func drawSingle(choices *sim.Choices) *single {
	if choices.Intn(sweepMark+1) != sweepMark {
		return nil
	}
	return &single{singleFault(choices.Intn(int(singleFaults))), choices.Intn(sweepMark)}
}

// Sweep gives the choices that put one crash, or one lost reply, at each step of the plain run.
func Sweep(plain *record.Run) (streams [][]uint32) {
	for i, step := range takenSteps(plain) {
		add := func(fault singleFault) { streams = append(streams, []uint32{sweepMark, uint32(fault), uint32(i + 1)}) }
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

// SweepCalls gives the choices that put each fault that concerns a driver at each of its calls
// and pause points in the plain run.
func SweepCalls(plain *record.Run) (streams [][]uint32) {
	faults := map[trace.Kind][]singleFault{
		trace.CSIRequest: {crashPeer}, trace.CSIReply: {loseReply}, trace.Pause: {crashProcess, outlastDeadline, failBackend},
	}
	for i, step := range takenSteps(plain) {
		for _, fault := range faults[step.Kind] {
			if step.Object.Name != "" {
				streams = append(streams, []uint32{sweepMark, uint32(fault), uint32(i + 1)})
			}
		}
	}
	return streams
}

// SweepWrites gives the choices that crash some processes after each of their writes in the plain
// run, or lose its reply.
func SweepWrites(plain *record.Run, swept func(process string) bool) (streams [][]uint32) {
	for i, step := range takenSteps(plain) {
		switch {
		case !swept(step.Process):
		case len(step.Changes) > 0:
			streams = append(streams, []uint32{sweepMark, uint32(crashProcess), uint32(i + 1)})
		case step.Kind == trace.APIReply && len(plain.Trace[step.Cause-1].Changes) > 0:
			streams = append(streams, []uint32{sweepMark, uint32(loseReply), uint32(i + 1)})
		}
	}
	return streams
}

func (d *director) takeSwept(step *trace.Step) {
	due := d.taken == d.single.step
	switch {
	case due && d.single.fault == loseReply && step.Kind == trace.APIReply:
		d.fail("API error after commit", step, "Timeout")
	case due && d.single.fault == loseReply && step.Kind == trace.CSIReply:
		d.fail("CSI reply lost", step, "Unavailable")
	case due && d.single.fault == outlastDeadline:
		d.lag("deadline passed while the handler went on", step, 125*time.Second)
	case due && d.single.fault == failBackend && step.Kind == trace.Pause:
		d.fail("backend error", step, "Internal")
	default:
		d.World.TakeFree(step, nil)
		if due && d.single.fault == crashProcess {
			d.crash(step.Process, sweepDowntime)
		} else if due && d.single.fault == crashPeer {
			d.crash(step.Peer, sweepDowntime)
		}
	}
}

package schedule

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/sim"
)

// sweptFaults makes the runs of a sweep. It describes each by the first step at which it departs from the plain run,
// and checks that it has exactly one fault, which ends.
func sweptFaults(t *testing.T, y toy, plain *toyRun, streams [][]uint32) (faults []string) {
	usual := append(plain.steps(), "the end")
	for _, stream := range streams {
		r := y.search(t, Draw(sim.Replay(stream), Mixed, true))
		require.Equal(t, 1, r.faultCount())
		require.Empty(t, r.unfinished)
		steps, at := r.steps(), 0
		for steps[at] == usual[at] {
			at++
		}
		if r.fired["crash"] > 0 {
			faults = append(faults, steps[at]+" after "+steps[at-1])
		} else {
			faults = append(faults, steps[at])
		}
	}
	return faults
}

func TestSweepPutsAFaultAtEachStep(t *testing.T) {
	y := toy{processes: []process{driverProcess, caller(1), writer("w", 1)}}
	plain := y.search(t, Plain())
	assert.ElementsMatch(t, []string{
		"caller crash after caller DeleteVolume volume/v1",
		"driver crash after caller DeleteVolume volume/v1",
		"driver crash after driver erase volume/v1",
		"caller crash after caller DeleteVolume volume/v1 --reply",
		"caller DeleteVolume volume/v1 --reply Unavailable",
		"w crash after w create configmap/w1",
		"w crash after w create configmap/w1 --reply",
		"w create configmap/w1 --reply Timeout",
	}, sweptFaults(t, y, plain, Sweep(&plain.Run)))
}

func TestSweepCallsPutsEachDriverFaultAtEachCall(t *testing.T) {
	y := toy{processes: []process{driverProcess, caller(2)}}
	plain := y.search(t, Plain())
	var want []string
	for _, volume := range []string{"volume/v1", "volume/v2"} {
		want = append(want,
			"driver crash after caller DeleteVolume "+volume,
			"driver crash after driver erase "+volume,
			"caller DeleteVolume "+volume+" --reply DeadlineExceeded",
			"driver erase "+volume+" Internal",
			"caller DeleteVolume "+volume+" --reply Unavailable")
	}
	assert.Equal(t, want, sweptFaults(t, y, plain, SweepCalls(&plain.Run)))
}

func TestSweepWritesLeavesOutReadsAndOtherProcesses(t *testing.T) {
	controller := process{"controller", func(p *sim.Process) {
		_ = get(p, "x")
		_ = create(p, "x")
	}}
	y := toy{processes: []process{controller, writer("other", 2)}}
	plain := y.search(t, Plain())
	streams := SweepWrites(&plain.Run, func(name string) bool { return name == controller.name })
	assert.Equal(t, []string{
		"controller crash after controller create configmap/x",
		"controller create configmap/x --reply Timeout",
	}, sweptFaults(t, y, plain, streams))
	assert.True(t, slices.Contains(plain.created(), "other2"), "the other process writes too")
}

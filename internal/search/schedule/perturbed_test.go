package schedule

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
)

func (y toy) space(faults bool) perturb.Space {
	return perturb.Space{
		Faults: faults, Tested: func(process string) bool { return process == "driver" },
		Replicated: func(process string) bool { return process == y.replicated },
	}
}

func (y toy) perturbed(t *testing.T, list ...perturb.Perturbation) *toyRun {
	return y.search(t, Draw(sim.Replay(perturb.Run{List: list}.Choices(nil)), Mixed, true))
}

// eachRun calls visit with every run that has up to depth more perturbations than the list.
func (y toy) eachRun(t *testing.T, space perturb.Space, depth int, list []perturb.Perturbation, visit func(*toyRun)) {
	r := y.perturbed(t, list...)
	require.Equal(t, len(list) > 0, r.Perturbed, "%v did not find its step", list)
	require.Empty(t, r.unfinished, "%v", list)
	visit(r)
	if depth > 0 {
		for _, child := range perturb.Expand(&r.Run, list, space).Children {
			y.eachRun(t, space, depth-1, append(slices.Clip(list), child.Perturbation), visit)
		}
	}
}

func TestEveryPerturbationFindsItsStepAndEnds(t *testing.T) {
	kinds := map[string]int{}
	busy.eachRun(t, busy.space(true), 1, nil, func(r *toyRun) { maps.Copy(kinds, r.fired) })
	assert.Subset(t, slices.Collect(maps.Keys(kinds)), []string{
		faultAPIRefused, faultAPIReplyLost, faultCSIRequestLost, faultCSIReplyLost, faultBackend, faultWatchExpired,
		faultCrash, faultFreeze, faultLateWrite, "CSI reply slow", "deadline passed while the handler went on",
	})
	busy.eachRun(t, busy.space(false), 1, nil, func(r *toyRun) { require.Empty(t, r.fired) })
}

// racer reads the object "lock", and creates it and an object of its own if it is missing.
func racer(name string) process {
	return process{name, func(p *sim.Process) {
		if get(p, "lock") != nil && create(p, "lock") == nil {
			_ = create(p, name)
		}
	}}
}

func TestPruningKeepsEveryOutcome(t *testing.T) {
	y := toy{processes: []process{racer("a"), racer("b"), writer("w", 1)}, actions: []string{"apply configmap/first"}}
	outcomes := func(space perturb.Space, depth int) (found []string, runs int) {
		y.eachRun(t, space, depth, nil, func(r *toyRun) {
			found = append(found, strings.Join(slices.Sorted(slices.Values(r.created())), " "))
		})
		slices.Sort(found)
		return slices.Compact(found), len(found)
	}
	for depth, faults := range map[int]bool{1: true, 2: false} {
		space := y.space(faults)
		pruned, fewer := outcomes(space, depth)
		space.Unpruned = true
		all, more := outcomes(space, depth)
		assert.Equal(t, all, pruned)
		assert.Subset(t, pruned, []string{"a first lock w1", "b first lock w1"})
		assert.Less(t, fewer, more)
	}
}

func TestAWriteLandsAfterItsSenderHasRestarted(t *testing.T) {
	y := toy{processes: []process{writer("w", 1)}}
	var late []string
	y.eachRun(t, y.space(true), 1, nil, func(r *toyRun) {
		if r.fired[faultLateWrite] > 0 && r.fired[faultCrash] > 0 {
			late = r.steps()
		}
	})
	assert.Equal(t, []string{
		"w start", "w crash", "w start", "w create configmap/w1", "w create configmap/w1 --reply", "w create configmap/w1 AlreadyExists",
	}, late)
}

func TestASweepFaultsEveryCallOnce(t *testing.T) {
	y := toy{processes: []process{driverProcess, caller(3)}}
	r := y.perturbed(t, perturb.Perturbation{Kind: perturb.LoseReply, At: perturb.EveryCall})
	assert.Equal(t, map[string]int{faultCSIReplyLost: 3}, r.fired)
}

func TestSitesSayWhatWasDisturbed(t *testing.T) {
	y := toy{processes: []process{driverProcess, caller(1)}}
	const call, pause = "driver DeleteVolume", "driver erase"
	for kind, want := range map[perturb.Kind]map[string]explore.Site{
		perturb.Hold:      {call: {Reached: 1}, pause: {Reached: 1}},
		perturb.LoseReply: {call: {Reached: 1, Failed: 1}, pause: {Reached: 1}},
		perturb.Refuse:    {call: {Reached: 1}, pause: {Reached: 1, Failed: 1}},
		perturb.Delay:     {call: {Reached: 1}, pause: {Reached: 1, Delayed: 1}},
		perturb.CrashPeer: {call: {Reached: 1, Crashed: 1}, pause: {Reached: 1, Crashed: 1}},
	} {
		r := y.perturbed(t, perturb.Perturbation{Kind: kind, At: perturb.EveryCall})
		assert.Equal(t, want, perturb.Sites(&r.Run, y.space(true).Tested), "kind %d", kind)
	}
}

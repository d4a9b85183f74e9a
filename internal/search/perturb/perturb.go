// Package perturb lists the ways in which one run can be disturbed, for a systematic search.
//
// A systematic run is the plain order, in which the oldest step goes first, plus a short list of perturbations. The
// run without any is the reference, and the length of the list is a run's depth. [Expand] reads the record of a run
// and lists its children, each of which has one more perturbation. Package schedule carries perturbations out, and
// package campaign decides which child goes next.
//
// The approach is that of Sieve (OSDI 2022): perturb a reference run, and prune by causality.
package perturb

import "github.com/csisim/csisim/sim"

// Perturbation is one departure from the plain order. At is the step that it applies to. What Until means depends on
// the kind, and zero stands for "as long as possible".
type Perturbation struct {
	Kind      Kind
	At, Until StepID
}

// Kind says what a perturbation does.
type Kind uint8

// These kinds only reorder steps. None moves the clock, so each ends at the latest when nothing else can happen.
const (
	// Hold keeps At waiting until Until has been taken.
	Hold Kind = iota
	// ActAfter makes the user's next action land right after At.
	ActAfter
	// ActAllAfter does that for all the actions up to the user's next wait, as one kubectl command would.
	ActAllAfter
	// SlowWorkers stops the workers of the process that gets the watch event At, until Until has been taken.
	SlowWorkers
	// SlowHandlers does the same to its event handlers, which then lag behind its caches.
	SlowHandlers
	// ActLate makes the user's action At wait for the retries and restarts that are under way.
	ActLate

	// The remaining kinds are faults.

	// Delay is Hold while the clock goes on, so that a deadline passes or a watch lags.
	Delay
	// Refuse fails a request before it has any effect, or fails a pause point.
	Refuse
	// Conflict refuses a write as if the object had just changed.
	Conflict
	// LoseReply replaces the reply At with an error.
	LoseReply
	// Crash kills the process of At right after that step, and CrashPeer kills the driver that At calls.
	Crash
	CrashPeer
	// DeletePeerPod is CrashPeer for the whole pod of a node plugin, which the kubelet then deregisters.
	DeletePeerPod
	// FreezeLeader suspends a replica just before it hears At, for longer than its lease.
	FreezeLeader
	// LateAfterCrash kills the sender of the write At. The write lands once the restarted process has come to rest.
	LateAfterCrash
	// LateAfterTimeout answers the write At with a timeout. The write lands once the sender's retries have come to rest.
	LateAfterTimeout
	// ExpireWatch holds the watch event At for as long as possible, and then expires the watch, so that a relist skips it.
	ExpireWatch
	// StaleRestart restarts the process that got the watch event Until, after At, with lists that show the store as it was
	// then. For a user's controller, the watch of that kind also lags for a while, or it would catch up before the first reconcile.
	StaleRestart

	kinds
)

// isFault reports whether a search without faults must leave the kind out.
func (k Kind) isFault() bool { return k >= Delay }

func (k Kind) withholds() bool {
	return k == Hold || k == Delay || k == ExpireWatch || k == LateAfterCrash
}

// MaxDepth is the most perturbations that one run can have.
const MaxDepth = 8

// Run describes a run that has named perturbations.
type Run struct {
	List []Perturbation
	// Shuffle, unless it is zero, is the seed of a random order that takes the place of the plain one while the last
	// perturbation holds its step. Such a run is no part of any depth.
	Shuffle uint32
}

// mark, as the first choice of a run, says that a Run follows. A random stream hardly ever starts with it.
const mark = 1<<20 - 1

// Choices returns the stream from which Read takes the run. The workload reads its own choices after it.
func (r Run) Choices(workload []uint32) []uint32 {
	stream := []uint32{mark, r.Shuffle % (1 << halfID), uint32(len(r.List))}
	for _, p := range r.List {
		stream = append(stream, uint32(p.Kind),
			uint32(p.At>>halfID), uint32(p.At%(1<<halfID)), uint32(p.Until>>halfID), uint32(p.Until%(1<<halfID)))
	}
	return append(stream, workload...)
}

// Read takes a Run from the start of a stream. It gives nil if all of the stream's choices are random.
func Read(choices *sim.Choices) *Run {
	if choices.Intn(mark+1) != mark {
		return nil
	}
	readID := func() StepID {
		high := StepID(choices.Intn(1 << halfID))
		return high<<halfID | StepID(choices.Intn(1<<halfID))
	}
	r := &Run{Shuffle: uint32(choices.Intn(1 << halfID))}
	for range choices.Intn(MaxDepth + 1) {
		kind := Kind(choices.Intn(int(kinds)))
		at := readID()
		r.List = append(r.List, Perturbation{kind, at, readID()})
	}
	return r
}

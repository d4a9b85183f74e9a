package campaign

import (
	"math/rand/v2"
	"slices"

	"github.com/csisim/csisim/sim/explore"
)

// runNumber gives the number of the shard's run at a position, from 0. Each shard takes one number of
// every Of. Which one varies, or a single shard could be left with all of the sweep.
func runNumber(s explore.Shard, position int) int {
	turn := int(mix(uint64(position)) % uint64(s.Of))
	return position*s.Of + (s.Index+turn)%s.Of + 1
}

const (
	sweepEvery  = 4
	replayEvery = 20
	// ahead is how many runs are planned beyond those that have been counted, which is enough for many workers.
	ahead = 1024
	// stateBits bounds the memory of the states seen at 8 MB.
	stateBits = 1 << 26
)

// plan decides the choices of each run, by the seed and its number alone.
type plan struct {
	campaign         Campaign
	sweep            [][]uint32
	ready            []task
	planned, learned int

	// seen has a bit for each state. Two states can share one, so the count is a lower bound.
	seen []uint64
}

func newPlan(c Campaign, sweep [][]uint32) *plan {
	p := &plan{campaign: c, sweep: slices.Clone(sweep), seen: make([]uint64, stateBits/64)}
	p.random(0).Shuffle(len(sweep), func(i, j int) { p.sweep[i], p.sweep[j] = p.sweep[j], p.sweep[i] })
	p.extend()
	return p
}

func (p *plan) random(run int) *rand.Rand {
	return rand.New(rand.NewPCG(mix(p.campaign.Seed), mix(uint64(run))))
}

func (p *plan) extend() {
	for ; p.planned < p.learned+ahead; p.planned++ {
		run := runNumber(p.campaign.Shard, p.planned)
		if p.campaign.Runs > 0 && run > p.campaign.Runs {
			return
		}
		p.ready = append(p.ready, p.task(run))
	}
}

func (p *plan) task(run int) task {
	random := p.random(run)
	// The replayed run moves on by one in each block, so that runs of the sweep get their turn.
	t := task{Run: run, Seed: random.Uint64(), Replay: p.campaign.ReplayAll || (run-1)%replayEvery == (run-1)/replayEvery%replayEvery}
	t.Strict = p.campaign.Strict
	switch later := run - len(p.campaign.First); {
	case later <= 0:
		t.Given, t.Exact = p.campaign.First[run-1], true
	case later%sweepEvery == 0 && later/sweepEvery <= len(p.sweep):
		t.Given, t.Exact = p.sweep[later/sweepEvery-1], true
	}
	return t
}

// learn takes the next result, and says how many of its states are new.
func (p *plan) learn(r result) (fresh int) {
	for _, state := range r.States {
		word, bit := &p.seen[state%stateBits/64], uint64(1)<<(state%64)
		if *word&bit == 0 {
			*word |= bit
			fresh++
		}
	}
	p.learned++
	p.extend()
	return fresh
}

// mix spreads the bits of a number, as SplitMix64 does.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

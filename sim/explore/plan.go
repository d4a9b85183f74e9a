package explore

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// Shard is the part of a campaign that one machine runs. The zero value is all of it.
type Shard struct {
	// Index counts from 0.
	Index int `json:"index"`
	Of    int `json:"of"`
}

// String gives "INDEX/OF".
func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Of) }

// run gives the number of the shard's run at a position, from 0. Each shard takes one number of
// every Of. Which one varies, or a single shard could be left with all of the sweep.
func (s Shard) run(position int) int {
	turn := int(mix(uint64(position)) % uint64(s.Of))
	return position*s.Of + (s.Index+turn)%s.Of + 1
}

const (
	sweepEvery  = 4
	replayEvery = 20
	// A guided campaign plans this far beyond the runs that it has counted: not far at first, so
	// that guidance starts early, and then far enough for many workers.
	leastAhead, mostAhead = 16, 1024
	// These bound the memory of guidance at 16 MB, and that of the states seen at 8 MB.
	corpusSize, keptChoices = 256, 1 << 14
	stateBits               = 1 << 26
)

// plan decides the choices of each run. It hears of results in the order of their runs and
// plans a set distance ahead of them, so timing has no say.
type plan struct {
	campaign         Campaign
	sweep            [][]uint32
	ready            []task
	planned, learned int

	// seen has a bit for each state. Two states can share one, so the count is a lower bound.
	seen   []uint64
	corpus []kept
	keeps  int
}

// kept is a run that reached a new state, after about novelAt of its choices.
type kept struct {
	choices []uint32
	novelAt int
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
	ahead := mostAhead
	if p.campaign.Guided {
		ahead = min(leastAhead+p.learned/4, mostAhead)
	}
	for ; p.planned < p.learned+ahead; p.planned++ {
		run := p.campaign.Shard.run(p.planned)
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
	switch {
	case run%sweepEvery == 0 && run/sweepEvery <= len(p.sweep):
		t.Given, t.Exact = p.sweep[run/sweepEvery-1], true
	case len(p.corpus) > 0 && random.IntN(2) == 0:
		parent := p.corpus[random.IntN(len(p.corpus))]
		cut := parent.novelAt
		if random.IntN(2) == 0 {
			cut = random.IntN(len(parent.choices))
		}
		t.Given = parent.choices[:cut]
	}
	return t
}

// learn takes the next result, and says how many of its states are new.
func (p *plan) learn(r result) (fresh int) {
	lastNew := 0
	for _, s := range r.States {
		word, bit := &p.seen[s.Hash%stateBits/64], uint64(1)<<(s.Hash%64)
		if *word&bit == 0 {
			*word |= bit
			fresh, lastNew = fresh+1, s.Step
		}
	}
	if p.campaign.Guided && fresh > 0 && len(r.Choices) > 0 {
		// A trace does not say which choice made which step, so take them to be evenly spread.
		choices := slices.Clone(r.Choices[:min(len(r.Choices), keptChoices)])
		p.keep(kept{choices, min(int(int64(len(r.Choices))*int64(lastNew)/int64(r.Steps)), len(choices)-1)})
	}
	p.learned++
	p.extend()
	return fresh
}

func (p *plan) keep(k kept) {
	if len(p.corpus) < corpusSize {
		p.corpus = append(p.corpus, k)
	} else {
		p.corpus[p.keeps%corpusSize] = k
	}
	p.keeps++
}

// mix spreads the bits of a number, as SplitMix64 does.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

package campaign

import (
	"math/rand/v2"

	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim/explore"
)

// tree decides the order of a campaign's systematic runs. It grows as the runs that it has planned are expanded, which
// happens in the order in which they were planned and at moments that depend only on how many have been. So the order
// is the same whichever worker or shard makes a run, and whenever its result arrives.
type tree struct {
	references [][]uint32
	// exhaustive is true if each depth is finished before the next. Runs of maxDepth are not expanded.
	exhaustive bool
	maxDepth   int
	frontier   frontier
	// races are tried in random orders, and so can be tried again and again.
	races frontier

	// planned and expanded count systematic runs. parents are those that are planned and still to be expanded.
	planned, expanded int
	parents           []*parent
	levels            [perturb.MaxDepth + 1]level
	signatures        map[uint64]bool
	states            map[uint64]bool
	// usual has the classes of perturbation that the references offer.
	usual map[uint64]bool
}

// parent is a run whose children are wanted.
type parent struct {
	node
	// position counts the systematic runs before it.
	position int
	// requested is true once some task will bring its result.
	requested bool
	result    *result
}

// level counts the runs of one depth.
type level struct {
	listed, expanded int
	// partial is true if the children of some run could not all be listed.
	partial bool
}

const (
	// usualDepth is where a search stops unless it is asked to exhaust a greater depth.
	usualDepth = 4
	// A shard must repeat the other shards' runs to learn their children. So a search that is not exhaustive expands
	// only its first eagerParents runs, and then one more for every parentEvery runs.
	eagerParents, parentEvery = 512, 32
	// fullFrontier bounds the memory of such a search. It stops expanding while it has so many runs in hand.
	fullFrontier = 500_000
	// prefetch is how many parents are made ahead of need, so that workers can share them.
	prefetch = 16

	// These are added to the cost of a run's children: one for each depth, and one if the run reached no new state.
	depthPenalty, familiarPenalty = 1, 5
	// usualPenalty is for a perturbation that needs no other before it. It favours those of steps that only an earlier
	// perturbation brought about, such as a retry.
	usualPenalty = 2
	// laterReferencePenalty favours the first reference, which is the simplest, and whose steps most others repeat.
	laterReferencePenalty = 4
)

func newTree(references [][]uint32, exhaust int, random *rand.Rand) *tree {
	t := &tree{
		references: references, exhaustive: exhaust > 0, maxDepth: exhaust,
		frontier: newFrontier(random), races: newFrontier(random),
		signatures: map[uint64]bool{}, states: map[uint64]bool{}, usual: map[uint64]bool{},
	}
	if !t.exhaustive {
		t.maxDepth = usualDepth
	}
	t.levels[0].listed = len(references)
	return t
}

func (t *tree) choices(n node) []uint32 {
	return perturb.Run{List: n.list}.Choices(t.references[n.reference])
}

// nextRace gives the choices of a run that aims at one race in a random order, or nil if no race is known.
func (t *tree) nextRace(seed uint64) []uint32 {
	if t.races.size == 0 {
		return nil
	}
	n := t.races.reuse(t.races.cheapest())
	return perturb.Run{List: n.list, Shuffle: uint32(seed) | 1}.Choices(t.references[n.reference])
}

// catchUp expands the parents that are due before the next run is planned. If one's result has not arrived, it reports
// false, and must be called again.
func (t *tree) catchUp() (ready bool) {
	for len(t.parents) > 0 && t.isDue(t.parents[0]) {
		if t.parents[0].result == nil {
			return false
		}
		t.expand(t.parents[0])
		t.parents[0], t.parents = nil, t.parents[1:]
	}
	return true
}

func (t *tree) isDue(p *parent) bool {
	switch {
	case t.planned < len(t.references):
		return false
	case len(p.list) == 0 || t.frontier.size == 0:
		return true
	case t.exhaustive:
		// A depth begins once all of its runs are known.
		return len(p.list) < t.frontier.shallowest()
	}
	// The latest runs are left alone, so that many workers can be making them.
	lag := min(2+t.planned/8, 256)
	return p.position+lag <= t.planned && t.expanded < eagerParents+t.planned/parentEvery && t.frontier.size < fullFrontier
}

func (t *tree) expand(p *parent) {
	depth, r := len(p.list), p.result
	t.expanded++
	t.levels[depth].expanded++
	if r.Expansion == nil || r.Expansion.Partial || r.Missed {
		t.levels[depth].partial = true
	}
	if r.Expansion == nil {
		return
	}
	// A driver on a socket makes real volumes, so no run is spent only on being expanded.
	if r.Unrepeatable && !t.exhaustive {
		t.maxDepth = 1
	}
	// What the user does next is no part of a signature, so only runs of one workload can be the same.
	signature := r.Expansion.Signature + uint64(p.reference)
	if t.signatures[signature] {
		return
	}
	t.signatures[signature] = true
	expanded, known := p.node, len(t.states)
	for _, state := range r.States {
		t.states[state] = true
	}
	if depth > 0 {
		expanded.penalty += depthPenalty
		if len(t.states) == known {
			expanded.penalty += familiarPenalty
		}
	}
	for i := range r.Expansion.Children {
		child := &r.Expansion.Children[i]
		if depth == 0 {
			t.usual[child.Class] = true
		} else if t.usual[child.Class] {
			child.Cost += usualPenalty
		}
	}
	t.levels[depth+1].listed += t.frontier.add(&expanded, r.Expansion.Children)
	if !t.exhaustive {
		t.frontier.add(&expanded, r.Expansion.Sweeps)
		t.races.add(&expanded, r.Expansion.Races)
	}
}

// next plans a run, once catchUp has reported true. It reports false if none is left. It also gives the run as a
// parent, if its children will be wanted.
func (t *tree) next() (n node, asParent *parent, ok bool) {
	switch {
	case t.planned < len(t.references):
		n = node{reference: t.planned, penalty: min(t.planned, 1) * laterReferencePenalty}
	case t.frontier.size == 0:
		return node{}, nil, false
	// Deeper runs are many, so three runs in four are kept for finishing the least depth.
	case t.exhaustive || t.planned%4 != 0:
		n = t.frontier.take(t.frontier.shallowest())
	default:
		n = t.frontier.take(t.frontier.cheapest())
	}
	if len(n.list) < t.maxDepth && !n.sweep {
		asParent = &parent{node: n, position: t.planned}
		t.parents = append(t.parents, asParent)
	}
	t.planned++
	return n, asParent, true
}

// wantsSoon reports whether the result of a parent that has just been planned is worth keeping until it is due.
func (t *tree) wantsSoon() bool { return t.exhaustive || t.expanded+len(t.parents) <= eagerParents }

// depths says how many runs each depth has, as far as is known once the search is over.
func (t *tree) depths() (depths []explore.Depth) {
	// A very short search ends before its references are due.
	for len(t.parents) > 0 && len(t.parents[0].list) == 0 && t.parents[0].result != nil {
		t.expand(t.parents[0])
		t.parents = t.parents[1:]
	}
	exact := len(t.references) > 0
	for d := 1; d <= t.maxDepth; d++ {
		above := t.levels[d-1]
		exact = exact && above.expanded == above.listed && !above.partial
		if t.levels[d].listed > 0 || exact {
			depths = append(depths, explore.Depth{Depth: d, Total: t.levels[d].listed, Exact: exact})
		}
	}
	return depths
}

// total is the number of runs up to maxDepth. While some depth is not yet listed, it is an estimate, in which the
// parents whose results have arrived stand for the others.
func (t *tree) total() (runs int, estimated bool) {
	children, sampled := 0, map[uint64]bool{}
	arrived := 0
	for _, p := range t.parents {
		if p.result == nil || p.result.Expansion == nil {
			break
		}
		arrived++
		if signature := p.result.Expansion.Signature + uint64(p.reference); !t.signatures[signature] && !sampled[signature] {
			sampled[signature] = true
			children += len(p.result.Expansion.Children)
		}
	}
	width := float64(len(t.references))
	sum, branching := width, 0.0
	for d := 1; d <= t.maxDepth; d++ {
		switch above := t.levels[d-1]; {
		case !estimated && above.expanded == above.listed:
			branching = float64(t.levels[d].listed) / max(width, 1)
		case !estimated && above.expanded+arrived == 0:
			return 0, true
		case !estimated:
			estimated, branching = true, float64(t.levels[d].listed+children)/float64(above.expanded+arrived)
		}
		width *= branching
		sum += width
	}
	return int(min(sum+0.5, 1<<50)), estimated
}

package campaign

import (
	"container/heap"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/csisim/csisim/internal/search/perturb"
)

// node is a systematic run: one of the subject's references, with some perturbations.
type node struct {
	reference int
	list      []perturb.Perturbation
	// penalty is added to the cost of its children.
	penalty int
	// sweep marks a run that has no depth and no children.
	sweep bool
}

// key is the same for runs that have the same perturbations in any order.
func (n node) key() uint64 {
	sum := mix(uint64(n.reference))
	for _, p := range n.list {
		sum += keyOf(p)
	}
	return sum
}

func keyOf(p perturb.Perturbation) uint64 {
	return mix(mix(mix(uint64(p.Kind))+uint64(p.At)) + uint64(p.Until))
}

// frontier holds the systematic runs that are known and not yet planned, by depth. The next is the one with the lowest
// cost, where a class of perturbation costs more the more often it has been tried.
type frontier struct {
	byDepth [perturb.MaxDepth + 1]children
	size    int
	parents []*node
	// tries counts the runs of each class and family. For depth 1 only its own runs count, and for the others all do.
	tries, shallowTries map[uint64]uint
	// listed has the key of each run that has been added, and random breaks ties.
	listed map[uint64]bool
	random *rand.Rand
}

func newFrontier(random *rand.Rand) frontier {
	return frontier{tries: map[uint64]uint{}, shallowTries: map[uint64]uint{}, listed: map[uint64]bool{}, random: random}
}

// child has no pointer, so that the garbage collector need not look at the many that there are.
type child struct {
	// parent is an index into the frontier's parents.
	parent int32
	perturb.Perturbation
	class, family uint64
	// cost includes surcharge, which is what the tries of its class and family added when it was last looked at.
	cost, surcharge int32
}

const (
	// costUnit leaves room below one point of cost for the seed to break ties.
	costUnit = 1 << 10
	// These are added each time that the tries of a class, or of a family, double.
	classRepeatCost, familyRepeatCost = 3, 2
)

func (f *frontier) nodeOf(c child) node {
	parent := f.parents[c.parent]
	return node{
		reference: parent.reference, list: append(slices.Clip(parent.list), c.Perturbation),
		penalty: parent.penalty, sweep: c.At == perturb.EveryCall,
	}
}

// add takes a run's children, and says how many of them are new.
func (f *frontier) add(parent *node, candidates []perturb.Candidate) (added int) {
	queue, parentKey := &f.byDepth[len(parent.list)+1], parent.key()
	if len(*queue)+len(candidates) > cap(*queue) {
		// append would grow it by only a quarter, and so copy it about five times in all.
		*queue = slices.Grow(*queue, len(*queue)+len(candidates))
	}
	for _, candidate := range candidates {
		c := child{parent: int32(len(f.parents)), Perturbation: candidate.Perturbation, class: candidate.Class, family: candidate.Family}
		if key := parentKey + keyOf(c.Perturbation); !f.listed[key] {
			f.listed[key] = true
			c.cost = int32((candidate.Cost+parent.penalty)*costUnit + f.random.IntN(costUnit))
			// This is heap.Push without its allocation.
			*queue = append(*queue, c)
			heap.Fix(queue, len(*queue)-1)
			added++
		}
	}
	f.size, f.parents = f.size+added, append(f.parents, parent)
	return added
}

// shallowest gives the least depth that has a run left, or 0.
func (f *frontier) shallowest() int {
	return max(0, slices.IndexFunc(f.byDepth[:], func(c children) bool { return len(c) > 0 }))
}

// cheapest gives the depth of the run with the lowest cost, or 0.
func (f *frontier) cheapest() (depth int) {
	for d := range f.byDepth {
		if len(f.byDepth[d]) > 0 && (depth == 0 || f.first(d).cost < f.first(depth).cost) {
			depth = d
		}
	}
	return depth
}

// first gives the next run of a depth. Costs only rise, so it is enough to bring the lowest up to date.
func (f *frontier) first(depth int) child {
	tries := f.tries
	if depth == 1 {
		tries = f.shallowTries
	}
	for queue := &f.byDepth[depth]; ; heap.Fix(queue, 0) {
		top := &(*queue)[0]
		surcharge := int32(classRepeatCost*bits.Len(tries[top.class])+familyRepeatCost*bits.Len(tries[top.family])) * costUnit
		if surcharge == top.surcharge {
			return *top
		}
		top.cost, top.surcharge = top.cost+surcharge-top.surcharge, surcharge
	}
}

// reuse is take for a run that may be made again. Its cost rises, so that the others of its class get their turn.
func (f *frontier) reuse(depth int) node {
	next := f.use(depth)
	f.byDepth[depth][0].cost += costUnit
	heap.Fix(&f.byDepth[depth], 0)
	return next
}

// use counts the next run of a depth as a try of its class and family.
func (f *frontier) use(depth int) node {
	next := f.first(depth)
	for _, key := range []uint64{next.class, next.family} {
		f.tries[key]++
		if depth == 1 {
			f.shallowTries[key]++
		}
	}
	return f.nodeOf(next)
}

// take removes the next run of a depth.
func (f *frontier) take(depth int) node {
	next := f.use(depth)
	heap.Pop(&f.byDepth[depth])
	f.size--
	return next
}

// children is a heap by cost.
type children []child

func (c children) Len() int           { return len(c) }
func (c children) Less(i, j int) bool { return c[i].cost < c[j].cost }
func (c children) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *children) Push(x any)        { *c = append(*c, x.(child)) }

func (c *children) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}

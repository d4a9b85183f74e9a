package search

import (
	"cmp"
	"slices"

	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim"
)

// LongestPath is the most perturbations that a path can choose.
const LongestPath = 6

// mostRemembered bounds the memory of Paths.
const mostRemembered = 10_000

// Paths turns the bytes of a fuzzer into systematic runs. Each byte picks a child of the run that the bytes before it
// pick. So a fuzzer that adds a byte to an input keeps what that input reached, and can disturb the steps that followed.
type Paths struct {
	search *Search
	// children has, for a path, the perturbations that its next byte chooses from.
	children map[string][]perturb.Perturbation
}

// NewPaths starts from the search's plain run.
func NewPaths(s *Search) *Paths { return &Paths{s, map[string][]perturb.Perturbation{}} }

// Choices gives the stream of the run that a path picks. It makes the runs on the way that it has not made before.
func (p *Paths) Choices(path []byte) []uint32 {
	var run perturb.Run
	for i, pick := range path {
		children, known := p.children[string(path[:i])]
		if !known {
			if len(p.children) == mostRemembered {
				clear(p.children)
			}
			children = p.childrenOf(run)
			p.children[string(path[:i])] = children
		}
		if len(children) == 0 {
			break
		}
		run.List = append(run.List, children[int(pick)%len(children)])
	}
	return run.Choices(nil)
}

// childrenOf lists as many children of a run as a byte can pick, the most promising first. Those of the user's code
// come before all others.
func (p *Paths) childrenOf(run perturb.Run) (children []perturb.Perturbation) {
	outcome := p.search.Run(sim.Replay(run.Choices(nil)))
	if outcome.Expand == nil {
		return nil
	}
	candidates := outcome.Expand().Children
	slices.SortStableFunc(candidates, func(a, b perturb.Candidate) int { return cmp.Compare(a.Cost, b.Cost) })
	for _, candidate := range candidates[:min(len(candidates), 256)] {
		children = append(children, candidate.Perturbation)
	}
	return children
}

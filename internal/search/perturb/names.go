package perturb

import (
	"hash/fnv"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// StepID names a step or a user's action in a way that survives a change of order. Like the shrinker, it says "the
// Nth step with this selector". It is a hash, so that a perturbation fits in a stream of choices.
type StepID uint64

// halfID is the number of bits of a StepID that one choice holds.
const halfID = 30

// Name is what is known of a step before it is taken.
type Name struct {
	ID StepID
	// Repeat is true if an earlier step had the same selector.
	Repeat bool
}

// Namer names the steps of one run as they begin to wait.
type Namer struct {
	record *record.Run
	named  map[*trace.Step]Name
	// objects numbers the objects of each kind in order of appearance. The numbers stand in for names, because a
	// driver on a socket gives its volumes other ids in every run. With a user's controller it is the order that may
	// vary, so there an object with a fixed name goes by that.
	objects map[trace.Ref]uint64
	ofKind  map[string]uint64
	seen    map[uint64]uint64
}

// NewNamer follows a record, which may still be growing.
func NewNamer(r *record.Run) *Namer {
	return &Namer{r, map[*trace.Step]Name{}, map[trace.Ref]uint64{}, map[string]uint64{}, map[uint64]uint64{}}
}

// Step names a step of the record's Waits. Any other step gets the zero Name.
func (n *Namer) Step(step *trace.Step) Name {
	for _, wait := range n.record.Waits[len(n.named):] {
		s := wait.Step
		n.named[s] = n.next(hash(n.number(s.Object), string(s.Kind), s.Process, s.Verb, s.Object.Kind))
	}
	return n.named[step]
}

// Action names the user's next action. Call it once for each, in order.
func (n *Namer) Action(name string) StepID { return n.next(hash(0, string(names.User), name)).ID }

func (n *Namer) next(selector uint64) Name {
	n.seen[selector]++
	return Name{StepID(combine(selector, n.seen[selector]) % (1 << (2 * halfID))), n.seen[selector] > 1}
}

func (n *Namer) number(object trace.Ref) uint64 {
	if fixed := n.record.HasFixedName; fixed != nil && fixed(object) {
		return hash(0, object.String())
	}
	if n.objects[object] == 0 {
		n.ofKind[object.Kind]++
		n.objects[object] = n.ofKind[object.Kind]
	}
	return n.objects[object]
}

// hash is the same in every process, which hash/maphash is not.
func hash(number uint64, words ...string) uint64 { return combine(hashWords(words...), number) }

func hashWords(words ...string) uint64 {
	text := make([]byte, 0, 128)
	for _, word := range words {
		text = append(append(text, word...), 0)
	}
	h := fnv.New64a()
	_, _ = h.Write(text) // A hash takes every write.
	return h.Sum64()
}

// combine depends on the order of its arguments. It ends with the mixing steps of SplitMix64.
func combine(a, b uint64) uint64 {
	x := a*0x9e3779b97f4a7c15 + b + 1
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

package sim

import "math/rand/v2"

// Choices is the stream of numbers from which every decision of a run is made: the order of steps, the faults and the
// workload. Search, replay and fuzzing differ only in where the numbers come from.
type Choices struct {
	given []uint32
	rest  *rand.Rand
	made  []uint32
}

// Seeded is the stream of a seed.
func Seeded(seed uint64) *Choices { return Branch(nil, seed) }

// Branch repeats the given choices, and then goes on from a seed.
func Branch(given []uint32, seed uint64) *Choices {
	return &Choices{given: given, rest: rand.New(rand.NewPCG(seed, 0x6373_6973_696d))}
}

// Replay repeats the given choices. After them every choice is 0, which means the oldest step and no fault.
func Replay(given []uint32) *Choices { return &Choices{given: given} }

// Intn chooses a number from 0 to n-1.
func (c *Choices) Intn(n int) int {
	if n <= 1 {
		return 0
	}
	var drawn uint32
	if len(c.made) < len(c.given) {
		drawn = c.given[len(c.made)]
	} else if c.rest != nil {
		drawn = c.rest.Uint32()
	}
	c.made = append(c.made, drawn%uint32(n))
	return int(drawn % uint32(n))
}

// OneIn is true once in n times, and false when the stream has run out.
func (c *Choices) OneIn(n int) bool { return c.Intn(n) == n-1 }

// Made is the choices so far, for Replay.
func (c *Choices) Made() []uint32 { return c.made }

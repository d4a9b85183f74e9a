package workloads_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// useEveryController runs every controller with a random order of steps, and injects a fault or a crash before each
// wait.
func useEveryController(t *testing.T, seed uint64, inject func(*cluster, *sim.Choices)) trace.Trace {
	choices := sim.Seeded(seed)
	return runWith(t, sim.Random(choices), func(c *cluster) {
		converge := func() {
			for acted := true; acted && !t.Failed(); acted = c.actAsOtherControllers() {
				inject(c, choices)
				c.Settle()
				c.ReleaseAll()
			}
		}
		c.namespace = "team"
		c.create(&v1.Namespace{ObjectMeta: named("team")})
		c.create(retaining("Delete", "Delete", newStatefulSet(2)))
		c.create(newDeployment(2))
		c.create(newEphemeralPod())
		converge()
		assert.Len(t, c.writes("pod"), 4, "seed %d", seed)

		c.patch("sts/db", `{"spec":{"replicas":1}}`)
		c.setImage("sts/db", "two")
		c.setImage("deploy/web", "two")
		c.delete("pod/job", background)
		converge()
		assert.Equal(t, []string{"two", "two", "two"}, c.images(), "seed %d", seed)
		assert.Equal(t, []string{"data-db-0"}, c.names("pvc"), "seed %d", seed)

		c.delete("deploy/web", foreground)
		c.delete("sts/db", orphan)
		converge()
		assert.Equal(t, []string{"db-0", "data-db-0"}, append(c.names("pod"), c.names("pvc")...), "seed %d", seed)
		assert.Empty(t, append(c.names("deploy"), c.names("sts")...), "seed %d", seed)

		c.delete("ns/team", background)
		converge()
		assert.NotContains(t, c.names("ns"), "team!", "seed %d", seed)
	})
}

func fail(c *cluster, choices *sim.Choices) {
	for _, reply := range []bool{false, true} {
		c.AddRule(&sim.Rule{Selector: tracedata.Selector{Process: process, Verb: "*", Reply: reply},
			Skip: choices.Intn(30), Times: 2, Failure: &trace.Failure{}})
	}
}

func crash(c *cluster, choices *sim.Choices) {
	for range choices.Intn(100) {
		c.Step()
	}
	if c.Crash(process) {
		c.Start(process)
	}
}

func TestRecoversFromFaults(t *testing.T) {
	for seed := range uint64(10) {
		useEveryController(t, seed, fail)
	}
}

func TestRecoversFromCrashes(t *testing.T) {
	for seed := range uint64(10) {
		useEveryController(t, seed, crash)
	}
}

func TestSameSeedSameRun(t *testing.T) {
	steps := func(seed uint64) (lines []string) {
		for _, step := range useEveryController(t, seed, fail) {
			lines = append(lines, fmt.Sprint(step.Time, step.Kind, step.Verb, step.Object, step.Events))
		}
		return lines
	}
	for seed := range uint64(3) {
		assert.Equal(t, steps(seed), steps(seed))
	}
}

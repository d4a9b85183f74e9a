package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim"
)

// bug is a toy that creates the object "broken" in some runs, but not in the plain one.
type bug struct {
	toy
	needsFaults bool
}

func isBroken(r *toyRun) bool { return slices.Contains(r.created(), "broken") }

// newBug adds a process and two actions that have no part in the bug, for the shrinker to remove.
func newBug(needsFaults bool, processes ...process) bug {
	y := toy{processes: append(processes, writer("noise", 4)), actions: []string{"apply configmap/u1", "apply configmap/u2"}}
	return bug{y, needsFaults}
}

// readTooEarly has a reader that counts on being slower than a writer.
var readTooEarly = newBug(false, writer("w", 1), process{"reader", func(p *sim.Process) {
	_ = get(p, "other")
	if apierrors.IsNotFound(get(p, "w1")) {
		_ = create(p, "broken")
	}
}})

// lostReply has a process that takes any error to mean that nothing was written.
var lostReply = newBug(true, process{"naive", func(p *sim.Process) {
	if apierrors.IsTimeout(create(p, "x")) && get(p, "x") == nil {
		_ = create(p, "broken")
	}
}})

// crashBetweenWrites has a process that cannot start again between its two writes.
var crashBetweenWrites = newBug(true, process{"fragile", func(p *sim.Process) {
	err := create(p, "x")
	if err == nil {
		_ = create(p, "y")
	} else if apierrors.IsAlreadyExists(err) && apierrors.IsNotFound(get(p, "y")) {
		_ = create(p, "broken")
	}
}})

// userInTheWindow has a process that breaks if the user creates an object between its two reads.
var userInTheWindow = newBug(false, process{"checker", func(p *sim.Process) {
	if apierrors.IsNotFound(get(p, "u1")) && get(p, "u1") == nil {
		_ = create(p, "broken")
	}
}})

// failingRun searches for a run that has the bug.
func (b bug) failingRun(t *testing.T) *toyRun {
	require.False(t, isBroken(b.search(t, Plain())))
	return b.search(t, Draw(sim.Replay(find(t, b.toy, b.needsFaults, isBroken)), Mixed, b.needsFaults))
}

// shrink returns the script and the number of tries. It checks that the script has the bug.
func (b bug) shrink(t *testing.T, shrinker Shrinker, run *toyRun) (script []record.Command, tries int) {
	shrinker.Try = func(drive func(Hooks)) (*record.Run, bool) {
		tries++
		r := b.drive(t, func(_ *toyRun, hooks Hooks) { drive(hooks) })
		return &r.Run, r.invalid == nil && isBroken(r)
	}
	script, err := shrinker.Shrink(&run.Run)
	require.NoError(t, err)
	require.True(t, isBroken(b.play(t, script)), "%q", textOf(script))
	return script, tries
}

func textOf(script []record.Command) (lines []string) {
	for _, command := range script {
		lines = append(lines, strings.Join(command.Words, " "))
	}
	return lines
}

func TestShrinkGivesTheMinimalScript(t *testing.T) {
	for name, test := range map[string]struct {
		bug
		want []string
	}{
		"a race":    {readTooEarly, []string{"hold w create configmap", "settle"}},
		"a fault":   {lostReply, []string{"fail naive create configmap --reply --code Timeout", "settle"}},
		"a crash":   {crashBetweenWrites, []string{"until fragile create configmap", "crash fragile"}},
		"an action": {userInTheWindow, []string{"until checker get configmap", "apply configmap/u1"}},
	} {
		t.Run(name, func(t *testing.T) {
			run := test.failingRun(t)
			script, tries := test.shrink(t, Shrinker{}, run)
			assert.Equal(t, test.want, textOf(script))
			again, triesAgain := test.shrink(t, Shrinker{}, run)
			assert.Equal(t, script, again)
			assert.Equal(t, tries, triesAgain)
		})
	}
}

func TestShrinkKeepsTheUsersActionsIfAsked(t *testing.T) {
	run := readTooEarly.failingRun(t)
	script, _ := readTooEarly.shrink(t, Shrinker{KeepUser: true}, run)
	assert.Contains(t, textOf(script), "apply configmap/u1 configmap/u2")
	script, _ = readTooEarly.shrink(t, Shrinker{KeepUser: true, KeepApart: true}, run)
	assert.Subset(t, textOf(script), []string{"apply configmap/u1", "apply configmap/u2"})
}

func TestShrinkStaysWithinItsBudget(t *testing.T) {
	run := userInTheWindow.failingRun(t)
	_, needed := userInTheWindow.shrink(t, Shrinker{}, run)
	for _, budget := range []int{3, 9, 15} {
		// The later stages have reserves of a third and a tenth. Removing items without effect can take one more try.
		limit := budget + (budget+2)/3 + (budget+9)/10 + 1
		require.Greater(t, needed, limit)
		_, tries := userInTheWindow.shrink(t, Shrinker{MaxTries: budget}, run)
		assert.LessOrEqual(t, tries, limit, "a budget of %d", budget)
	}
}

func TestALongRunHasASmallerBudget(t *testing.T) {
	for steps, want := range map[int]int{0: 1500, 800: 1500, 12_000: 100, 1_000_000: 50} {
		assert.Equal(t, want, (&Shrinker{steps: steps}).budget(), "%d steps", steps)
	}
}

func TestAStoppedShrinkerReturnsAScriptThatStillFails(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	script, tries := readTooEarly.shrink(t, Shrinker{Stop: stop}, readTooEarly.failingRun(t))
	assert.Equal(t, 3, tries, "it checks the plan, the plan with slack, and the script")
	assert.Contains(t, textOf(script), "step noise create configmap/noise1")
}

func TestShrinkFailsIfTheFailureDoesNotRepeat(t *testing.T) {
	shrinker := Shrinker{Try: func(func(Hooks)) (*record.Run, bool) { return nil, false }}
	_, err := shrinker.Shrink(&readTooEarly.failingRun(t).Run)
	assert.ErrorContains(t, err, "do not go wrong again")
}

func TestTheUnshrunkScriptRepeatsItsRun(t *testing.T) {
	faults := 0
	for seed := range uint64(60) {
		run := busy.search(t, Draw(sim.Seeded(seed), Mixed, true))
		faults += run.faultCount()
		require.Equal(t, run.steps(), busy.play(t, Unshrunk(&run.Run)).steps(), "seed %d", seed)
	}
	assert.Greater(t, faults, 20)
}

func TestADurationIsRoundedIfTheFailureAllowsIt(t *testing.T) {
	// The process breaks if a request takes between 30 seconds and 2 minutes.
	b := bug{toy: toy{processes: []process{{"impatient", func(p *sim.Process) {
		start := time.Now()
		_ = get(p, "x")
		if took := time.Since(start); took > 30*time.Second && took < 2*time.Minute {
			_ = create(p, "broken")
		}
	}}}}}
	var script []record.Command
	for _, text := range []string{"hold impatient get", "advance 47.3s", "step impatient get", "step --all"} {
		script = append(script, record.Command{Words: strings.Fields(text)})
	}
	script, _ = b.shrink(t, Shrinker{}, b.play(t, script))
	assert.Equal(t, []string{"hold impatient get configmap", "advance 1m0s"}, textOf(script))
}

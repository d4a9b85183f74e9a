package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

var errInterrupted = errors.New("interrupted; the session is as it was")

// moment is what a session knows of its cluster after a replay.
type moment struct {
	steps trace.Trace
	// ends holds the length of the trace after each move that succeeded.
	ends         []int
	waiting      []waitingStep
	notSimulated []string
	// credentials are those of the script and of the moves.
	credentials *credential.Set
	// The names are for completion.
	processes, nodes, kinds, objects []string
}

type waitingStep struct {
	name   trace.Selector
	detail string
	held   bool
	// behind is the number of an older step that the name picks first, or zero.
	behind int
}

// replay makes the moves in a new world, and then runs ending, if there is one, in place of looking around.
func (s *Session) replay(ctx context.Context, moves []move, ending action) (now moment, result Result) {
	// Even a bug in csisim should leave the session there to be saved.
	defer func() {
		if value := recover(); value != nil {
			result = Result{Undecided: fmt.Errorf("panic: %v", value)}
		}
	}()
	c := newCluster(nil, &Result{})
	c.recorded, c.explains = s.script.recorded, true
	run := sim.Run(sim.Config{OnWait: c.noteWait, OnStep: func(step *trace.Step) {
		c.observe(step)
		if ctx.Err() != nil {
			c.world.GiveUp(errInterrupted)
		}
	}}, func(w *sim.World) {
		c.world, now.credentials = w, w.Credentials()
		c.noteCredentials(s.script.named)
		for _, m := range moves {
			c.line, c.words = m.place, m.words
			if m.run != nil {
				m.run(c)
			}
			if len(c.result.Failures) > 0 {
				return
			}
			now.ends = append(now.ends, len(w.Trace()))
		}
		now.steps = w.Trace()
		if ending != nil {
			ending(c)
		} else {
			now.look(c)
		}
	})
	c.closeDrivers()
	c.result.Trace, c.result.Undecided = run.Trace, cmp.Or(run.Undecided, c.result.Undecided)
	c.result.BadInput = cmp.Or(run.BadInput, c.result.BadInput)
	c.hideCredentials()
	now.notSimulated = c.result.NotSimulated
	if ctx.Err() != nil {
		return moment{}, Result{Undecided: errInterrupted}
	}
	return now, c.judge(false)
}

// look may start the cluster, which the next replay will not remember.
func (m *moment) look(c *Cluster) {
	w := c.api()
	m.processes, m.nodes = w.Processes(), c.nodes
	for _, resource := range w.Server().Resources() {
		m.kinds = append(m.kinds, resource.Short)
		for _, object := range w.Server().Objects(resource) {
			m.objects = append(m.objects, shortName(refTo(resource, object)).String())
		}
	}
	all, free := w.Waiting(), w.Free()
	for i := range all {
		step := waitingStep{name: all[i].Selector(), detail: all[i].Detail, held: len(free) == 0 || !reflect.DeepEqual(*free[0], all[i])}
		if !step.held {
			free = free[1:]
		}
		first := func(name trace.Selector) int {
			return slices.IndexFunc(all, func(other trace.Step) bool { return name.Matches(&other) })
		}
		short := step.name
		short.Object = shortName(short.Object)
		if first(short) == first(step.name) {
			step.name = short
		}
		if at := first(step.name); at < i {
			step.behind = at + 1
		}
		m.waiting = append(m.waiting, step)
	}
}

var generatedName = regexp.MustCompile(`^((?:pvc|csi)-[0-9a-f]{8})[0-9a-f-]{28,}$`)

// shortName is an object's name as the story has it.
func shortName(ref trace.Ref) trace.Ref {
	ref.Name = generatedName.ReplaceAllString(ref.Name, "$1")
	return ref
}

// tell tells the story of the moves from an index on. The narrators hear the earlier ones too,
// since a line depends on those before it.
func (t *turn) tell(from int) {
	var plain, detailed strings.Builder
	narrators := []*trace.StoryWriter{trace.NewStoryWriter(&plain, false), trace.NewStoryWriter(&detailed, true)}
	start := 0
	for i, m := range t.moves {
		steps := t.now.steps[start:t.now.ends[i]]
		start = t.now.ends[i]
		plain.Reset()
		detailed.Reset()
		for _, narrator := range narrators {
			for _, step := range steps {
				// Only the plain narrator keeps quiet about the cluster's start.
				if !step.Setup || narrator == narrators[0] {
					_ = narrator.WriteStep(step) // A Builder takes every write.
				}
			}
			_ = narrator.Flush()
		}
		if i < from || m.run == nil {
			continue
		}
		if !m.typed && len(m.words) > 0 {
			t.sayf("> %s", t.spell(m.words))
		}
		story := plain.String()
		// The plain story passes over a watch event or a read, which would leave a chosen step untold.
		if t.verbose || len(m.words) > 0 && m.words[0] == "step" && !slices.Contains(m.words, "--all") {
			story = detailed.String()
		}
		if m.looks() {
			story = listings(steps)
		}
		story = strings.Trim(story, "\n")
		if story != "" && len(m.words) == 0 && !m.typed && len(t.plan) > 0 {
			t.sayf("\n%s\n", story)
		} else if story != "" {
			t.sayf("%s", story)
		}
	}
}

// listings gives what a command showed, without the story's margin.
func listings(steps trace.Trace) (text string) {
	for _, step := range steps {
		if _, listing, ok := strings.Cut(step.Detail, "\n"); ok && step.Kind == trace.Note {
			text += listing + "\n"
		}
	}
	return text
}

// mostWaiting is how many waiting steps are listed unasked.
const mostWaiting = 8

// tellPosition says what could come next.
func (t *turn) tellPosition() {
	t.tellWaiting(mostWaiting)
	if due := t.due(); due < len(t.plan) {
		t.sayf("next: %s", t.spell(t.plan[due].words))
	} else if len(t.plan) > 0 && !t.moves[len(t.moves)-1].typed {
		t.sayf(`The script is over. "findings" judges the run.`)
	}
}

func (t *turn) tellWaiting(most int) {
	for i, step := range t.now.waiting {
		switch i {
		case 0:
			t.sayf("waiting:")
		case most:
			t.sayf(`     and %d more; "steps" lists them all`, len(t.now.waiting)-most)
			return
		}
		text := step.name.String()
		if step.detail != "" {
			text += "  " + step.detail
		}
		if step.held {
			text += "  (held)"
		}
		if step.behind > 0 {
			text += fmt.Sprintf("  (after %d)", step.behind)
		}
		t.sayf("%3d  %s", i+1, text)
	}
}

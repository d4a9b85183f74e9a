// Package repl is the prompt of "csisim play", without its terminal.
package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/summary"
	"github.com/csisim/csisim/internal/terminal"
)

// typedPlace stands for the file and line of a typed command, and is cut from its errors.
const typedPlace = "the prompt"

// Session is a scenario that is written a line at a time, as by csisim play. It keeps no world:
// each line replays those before it, so going back is leaving some out. It is not safe for
// concurrent use.
type Session struct {
	script *script.Script
	// plan holds the script's lines, and moves what has been done. Undo leaves the first opening moves.
	plan, moves []move
	opening     int
	now         state
	verbose     bool
	unsaved     bool
	// inputs holds the files that typed commands have read.
	inputs []string
	// written holds what was saved, by file.
	written map[string][]byte
}

// move is a command or a comment of a session.
type move struct {
	place string
	words []string
	// run is nil for a line of the script that was skipped.
	run   cluster.Scenario
	typed bool
	// next is the index in the plan of the line that is due after this move.
	next int
	// saved is what a saved script has for the move.
	saved []savedLine
}

// isReadOnly reports whether the move is a typed command that changes nothing.
func (m move) isReadOnly() bool {
	return m.typed && len(m.words) > 0 && script.IsReadOnly(m.words[0])
}

// counts reports whether undo counts the move. A script's comments go with the command before them.
func (m move) counts() bool { return !m.isReadOnly() && (m.typed || len(m.words) > 0) }

// NewSession starts a session at the top of a script, which may be nil, and tells its opening.
// Bare manifests are applied but not settled. The release is empty unless the user chose one.
func NewSession(source *script.Script, chosen release.Release) (session *Session, story string, err error) {
	s := &Session{written: map[string][]byte{}}
	s.script = cmp.Or(source, script.New(&syntax.Script{}, "."))
	var opening []move
	if s.script.Bare != nil {
		if opening, err = s.bareMove(); err != nil {
			return nil, "", err
		}
	} else if s.plan, err = s.planMoves(); err != nil {
		return nil, "", err
	} else {
		opening = s.plan[:s.nextCommand(0)]
	}
	if chosen != "" {
		opening = append([]move{releaseMove(chosen)}, opening...)
	}
	t := &turn{Session: s, ctx: context.Background()}
	if ignored := s.script.Ignored(); ignored != "" {
		t.sayf("note: csisim run refuses this script: %s", ignored)
	}
	t.extend(opening)
	if !t.result.Passed() {
		return nil, "", errors.New(terminal.Escape(problemOf(t.result), "\n\t"))
	}
	s.opening = len(s.moves)
	return s, terminal.Escape(t.out.String(), "\n\t"), nil
}

// releaseMove is a move, and no setting of the replay, so that a saved session has it too.
func releaseMove(chosen release.Release) move {
	words := []string{"kubernetes", string(chosen)}
	return move{
		place: "--kubernetes", words: words, saved: []savedLine{{Line: syntax.Line{Words: words}}},
		run: func(c *cluster.Cluster) { c.Kubernetes(string(chosen)) },
	}
}

func (s *Session) planMoves() (plan []move, err error) {
	for i, line := range s.script.Source.Lines {
		m := move{place: fmt.Sprintf("%s:%d", s.script.Source.File, line.Number), words: line.Words, run: s.script.Lines[i].Run, next: i + 1}
		if m.saved, err = savedForm(s.script, line); err != nil {
			return nil, err
		}
		plan = append(plan, m)
	}
	return plan, nil
}

// due is the index of the script's next line.
func (s *Session) due() int {
	if len(s.moves) == 0 {
		return 0
	}
	return s.moves[len(s.moves)-1].next
}

// nextCommand passes over the script's comments.
func (s *Session) nextCommand(from int) int {
	for from < len(s.plan) && len(s.plan[from].words) == 0 {
		from++
	}
	return from
}

// Unsaved reports whether the session holds typed commands, and has changed since it was saved.
func (s *Session) Unsaved() bool {
	return s.unsaved && slices.ContainsFunc(s.moves, func(m move) bool { return m.typed && m.counts() })
}

// Do runs a line, which is a command of the script language or of the prompt, and gives what
// there is to tell. A command that fails, or that ctx ends, leaves the session as it was.
// The result has the session's trace and this line's verdict. All text is safe for a terminal.
func (s *Session) Do(ctx context.Context, line string) (string, cluster.Result) {
	t := &turn{Session: s, ctx: ctx}
	if err := t.do(line); err != nil {
		t.result.BadInput = err
	}
	plain := func(text string) string { return terminal.Escape(strings.TrimPrefix(text, typedPlace+": "), "\n\t") }
	result := cluster.Result{Trace: s.now.steps, Processes: s.now.processes, Findings: t.result.Findings, NotSimulated: s.now.notSimulated}
	for _, failure := range t.result.Failures {
		result.Failures = append(result.Failures, plain(failure))
	}
	if t.result.BadInput != nil {
		result.BadInput = errors.New(plain(t.result.BadInput.Error()))
	}
	if t.result.Undecided != nil {
		result.Undecided = errors.New(plain(t.result.Undecided.Error()))
	}
	return terminal.Escape(t.out.String(), "\n\t"), result
}

// turn is the handling of one line.
type turn struct {
	*Session
	ctx    context.Context
	out    strings.Builder
	result cluster.Result
}

func (t *turn) sayf(format string, args ...any) { fmt.Fprintf(&t.out, format+"\n", args...) }

func (t *turn) do(text string) error {
	parsed, err := syntax.Parse("prompt", []byte(text+"\n"))
	switch {
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "prompt:1: "))
	case len(parsed.Files) > 0 || len(parsed.Lines) > 1:
		return errors.New("the prompt takes one command a line; put manifests in a file, and apply that")
	case len(parsed.Lines) == 0:
		return nil
	}
	line := parsed.Lines[0]
	if len(line.Words) > 0 {
		if strings.Trim(line.Words[0], "0123456789") == "" {
			line.Words = append([]string{"take"}, line.Words...)
		}
		if own, ok := promptCommandNamed(line.Words[0]); ok {
			return own.call(t, line.Words[1:])
		}
		if !slices.Contains(script.Verbs(), line.Words[0]) && line.Words[0] != "kubectl" {
			return unknownAtPrompt(line.Words[0])
		}
	}
	return t.play(line)
}

// play adds a typed line of the script language.
func (t *turn) play(line syntax.Line) (err error) {
	m := move{place: typedPlace, words: line.Words, run: func(c *cluster.Cluster) { c.Say(line.Comment) }, typed: true, next: t.due()}
	// Files are read now and never again, so editing one does not change the past.
	here := script.New(t.script.Source, ".")
	if len(line.Words) > 0 {
		line.Words = t.findFiles(line.Words)
		if m.run, err = here.Compile(line.Words); err != nil {
			return err
		}
	}
	if m.saved, err = savedForm(here, line); err != nil {
		return err
	}
	t.inputs = append(t.inputs, here.Inputs()...)
	t.extend([]move{m})
	return nil
}

// extend makes as many of the moves as succeed, and tells their story.
func (t *turn) extend(more []move) {
	from, moves := len(t.moves), slices.Concat(t.moves, more)
	now, result := t.replay(t.ctx, moves, nil)
	t.result = result
	if !result.Passed() {
		if len(now.ends) <= from {
			return
		}
		moves = moves[:len(now.ends)]
		now, result = t.replay(t.ctx, moves, nil)
		if !result.Passed() {
			return
		}
	}
	told := min(len(t.now.notSimulated), len(now.notSimulated))
	t.moves, t.now = moves, now
	t.tell(from)
	t.out.WriteString(summary.NotSimulated(now.notSimulated[told:]))
	if slices.ContainsFunc(moves[from:], func(m move) bool { return !m.isReadOnly() }) {
		// A typed comment moves nothing.
		t.unsaved = true
		if !moves[from].typed || len(moves[from].words) > 0 {
			t.tellPosition()
		}
	}
}

func problemOf(result cluster.Result) string {
	if err := cmp.Or(result.BadInput, result.Undecided); err != nil {
		return err.Error()
	}
	return strings.Join(result.Failures, "\n")
}

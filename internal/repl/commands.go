package repl

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// promptCommand is a command that a session has and a script does not.
type promptCommand struct {
	name, arguments string
	min, max        int
	help            string
	run             func(t *turn, arguments []string) error
}

func promptCommands() []promptCommand {
	return []promptCommand{
		{"steps", "", 0, 0, "Lists the steps that are waiting, oldest first.", (*turn).steps},
		{"take", "NUMBER", 1, 1, "Takes that waiting step, even if it is held. The number alone does the same.", (*turn).take},
		{"undo", "[COUNT]", 0, 1, "Goes back by one command, or that many.", counted((*turn).undo)},
		{"next", "[COUNT]", 0, 1, "Runs the script's next command, or that many.", counted((*turn).next)},
		{"continue", "", 0, 0, "Runs the rest of the script.", func(t *turn, _ []string) error { return t.next(len(t.plan)) }},
		{"skip", "", 0, 0, "Skips the script's next command.", (*turn).skip},
		{"list", "", 0, 0, "Shows the script, and where you are in it.", (*turn).list},
		{"history", "", 0, 0, "Shows the commands so far.", (*turn).history},
		{"story", "", 0, 0, "Prints the whole story again.", func(t *turn, _ []string) error { return t.now.steps.WriteStory(&t.out, t.verbose) }},
		{"verbose", "on|off", 1, 1, "Also prints watch events, reads and idle time.", (*turn).setVerbose},
		{"findings", "", 0, 0, "Shows what the checks have found, and would find if the scenario ended here.", (*turn).findings},
		{"save", "FILE [--force]", 1, 2, "Writes what you did as a script for csisim run.", (*turn).save},
		{"help", "[COMMAND]", 0, 1, "Lists the commands, or explains one.", (*turn).help},
		// Leaving is up to whoever reads the lines.
		{"quit", "", 0, 0, "Leaves, as Ctrl-D does.", func(*turn, []string) error { return nil }},
	}
}

func promptCommandNamed(name string) (promptCommand, bool) {
	for _, command := range promptCommands() {
		if command.name == name {
			return command, true
		}
	}
	return promptCommand{}, false
}

func namesAtPrompt() (names []string) {
	for _, command := range promptCommands() {
		names = append(names, command.name)
	}
	return append(names, script.Verbs()...)
}

func unknownAtPrompt(name string) error {
	return fmt.Errorf(`unknown command %q%s; "help" lists them`, name, suggest.DidYouMean(name, namesAtPrompt()))
}

func (c promptCommand) usage() string { return strings.TrimSpace(c.name + " " + c.arguments) }

func (c promptCommand) call(t *turn, arguments []string) error {
	if len(arguments) < c.min || len(arguments) > c.max {
		return fmt.Errorf("usage: %s", c.usage())
	}
	return c.run(t, arguments)
}

func counted(run func(*turn, int) error) func(*turn, []string) error {
	return func(t *turn, arguments []string) error {
		n, err := strconv.Atoi(append(arguments, "1")[0])
		if err != nil || n < 1 {
			return fmt.Errorf("%q is not a count of commands", arguments[0])
		}
		return run(t, n)
	}
}

// spell gives a command as it would be typed, but for its credentials.
func (s *Session) spell(words []string) string {
	words = script.StripWords(s.now.credentials, words)
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = syntax.Quote(word)
	}
	return strings.Join(quoted, " ")
}

const nothingWaiting = `no step is waiting; "advance" and "settle" move the clock`

func (t *turn) steps([]string) error {
	t.tellWaiting(len(t.now.waiting))
	if len(t.now.waiting) == 0 {
		t.sayf(nothingWaiting)
	}
	return nil
}

func (t *turn) take(arguments []string) error {
	n, err := strconv.Atoi(arguments[0])
	if len(t.now.waiting) == 0 {
		return errors.New(nothingWaiting)
	} else if err != nil || n < 1 || n > len(t.now.waiting) {
		return fmt.Errorf("the waiting steps are numbered from 1 to %d, and %q is none of them", len(t.now.waiting), arguments[0])
	}
	step := t.now.waiting[n-1]
	if step.behind > 0 {
		return fmt.Errorf("a script cannot tell step %d from the older step %d, so take that one first", n, step.behind)
	}
	return t.play(syntax.Line{Words: strings.Fields("step " + step.name.String())})
}

func (t *turn) undo(n int) error {
	keep := len(t.moves)
	var undone []string
	for keep > t.opening && len(undone) < n {
		keep--
		if t.moves[keep].counts() {
			undone = append(undone, t.describe(t.moves[keep]))
		}
	}
	if keep == len(t.moves) {
		return errors.New("there is nothing to undo")
	}
	now, result := t.replay(t.ctx, t.moves[:keep], nil)
	t.result = result
	if !result.Passed() {
		return nil
	}
	t.moves, t.now, t.unsaved = t.moves[:keep], now, true
	for _, text := range undone {
		t.sayf("undone: %s", text)
	}
	t.tellPosition()
	return nil
}

func (s *Session) describe(m move) string {
	if m.run == nil {
		return "skip " + s.spell(m.words)
	}
	var lines []string
	for _, line := range m.saved {
		var names []string
		for _, file := range line.files {
			names = append(names, file.Name)
		}
		if len(line.Words) > 0 {
			lines = append(lines, s.spell(script.WithFiles(line.Words, names)))
		} else {
			lines = append(lines, "# "+strings.ReplaceAll(script.Wrap(s.now.credentials.Text(line.Comment), commentWidth), "\n", "\n# "))
		}
	}
	return strings.Join(lines, "\n")
}

func (t *turn) checkScriptLeft() error {
	if len(t.plan) == 0 {
		return errors.New(`there is no script to follow; "step" takes a step, and "settle" all of them`)
	} else if t.due() == len(t.plan) {
		return errors.New("the script is over")
	}
	return nil
}

// next also tells the comments that follow, so that they are read before their command runs.
func (t *turn) next(n int) error {
	if err := t.checkScriptLeft(); err != nil {
		return err
	}
	end := t.due()
	for ; n > 0 && end < len(t.plan); n-- {
		end = t.nextCommand(end + 1)
	}
	t.extend(t.plan[t.due():end])
	return nil
}

func (t *turn) skip([]string) error {
	if err := t.checkScriptLeft(); err != nil {
		return err
	}
	moves := slices.Clone(t.plan[t.due():t.nextCommand(t.due()+1)])
	moves[0].run, moves[0].saved = nil, nil
	t.extend(moves)
	return nil
}

func (t *turn) list([]string) error {
	if len(t.plan) == 0 {
		return t.checkScriptLeft()
	}
	for i, m := range t.plan {
		mark := ""
		if i == t.due() {
			mark = "=>"
		}
		t.sayf("%2s %3d  %s", mark, t.script.Source.Lines[i].Number, strings.ReplaceAll(t.describe(m), "\n", "\n        "))
	}
	return nil
}

func (t *turn) history([]string) error {
	for _, m := range t.moves {
		if len(m.saved) > 0 {
			t.sayf("%s", t.describe(m))
		}
	}
	return nil
}

func (t *turn) setVerbose(arguments []string) error {
	if arguments[0] != "on" && arguments[0] != "off" {
		return errors.New("usage: verbose on|off")
	}
	t.verbose = arguments[0] == "on"
	return nil
}

// findings ends a copy of the run, since a leak or a stuck object shows only at rest.
func (t *turn) findings([]string) error {
	var soFar []trace.Finding
	_, t.result = t.replay(t.ctx, t.moves, func(c *cluster.Cluster) {
		soFar = c.AuditTrace(c.World.Trace(), false)
		// A hold that has caught nothing yet is no mistake at a prompt.
		c.ExcuseUnfiredRules()
		c.Finish()
	})
	if t.result.Undecided != nil {
		return nil
	}
	for _, part := range []struct {
		title    string
		findings []trace.Finding
	}{
		{"So far", soFar},
		{"If the scenario ended here, and the cluster recovered and came to rest", t.result.Findings},
	} {
		if len(part.findings) == 0 {
			t.sayf("%s: no findings.", part.title)
			continue
		}
		t.sayf("%s:", part.title)
		for _, finding := range part.findings {
			t.sayf("  %s", finding)
		}
	}
	return nil
}

func (t *turn) help(arguments []string) error {
	if len(arguments) == 0 {
		for _, command := range promptCommands() {
			t.sayf("  %-21s%s", command.usage(), command.help)
		}
		names := strings.Join(namesAtPrompt()[len(promptCommands()):], ", ")
		t.sayf("\n%s", script.Wrap("The commands of scripts work too: "+names+". Tab completes a word.", 100))
	} else if own, ok := promptCommandNamed(arguments[0]); ok {
		t.sayf("%s\n\n%s", own.usage(), own.help)
	} else if text, ok := script.Help(arguments[0]); ok {
		t.sayf("%s", text)
	} else {
		return unknownAtPrompt(arguments[0])
	}
	return nil
}

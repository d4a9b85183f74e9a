package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/csisim/csisim/internal/repl"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/text"
)

// maxPlayLine leaves room for a large patch.
const maxPlayLine = 1 << 20

func playCommand() *cobra.Command {
	var kubernetes releaseFlag
	var overrides script.FitFlags
	command := &cobra.Command{
		Use:   "play [NAME|FILE...]",
		Short: "Drive the cluster from a prompt, a step at a time",
		Long: "Drive the cluster from a prompt that takes script commands. Choose among the waiting steps, go back\n" +
			"with undo, and save what you did as a script. \"help\" at the prompt lists the commands.\n\n" +
			"Given a script, step through its commands with \"next\". Given manifests, they are applied, and nothing else has run yet.\n" +
			"Without a terminal, commands are read from standard input, and the first error sets the exit status.",
		Example:   "  csisim play\n  csisim play leak\n  csisim play claim.yaml\n  printf 'settle\\nget pvc,pv\\n' | csisim play claim.yaml",
		ValidArgs: script.Bundled(),
		RunE: func(command *cobra.Command, arguments []string) (err error) {
			if slices.Contains(arguments, "-") {
				return errors.New("play reads commands from standard input, so its scenario must be a name or a file")
			}
			loaded, err := load(command, arguments, overrides)
			if err != nil {
				return err
			}
			session, opening, err := repl.NewSession(loaded, kubernetes.Release)
			if err != nil {
				return err
			}
			in, out := command.InOrStdin(), command.OutOrStdout()
			if _, err := io.WriteString(out, strings.TrimLeft(opening, "\n")); err != nil {
				return err
			}
			if keys, ok := in.(*os.File); ok && term.IsTerminal(int(keys.Fd())) {
				return playAtTerminal(session, keys, out, command.ErrOrStderr())
			}
			return playPiped(session, in, out, command.ErrOrStderr())
		},
	}
	kubernetes.define(command.Flags())
	overrides.Define(command.Flags())
	return command
}

func quits(line string) bool {
	line = strings.TrimSpace(line)
	return line == "quit" || line == "exit"
}

// playPiped goes on after an error, as the prompt does.
func playPiped(session *repl.Session, in io.Reader, out, errs io.Writer) error {
	lines := bufio.NewScanner(text.NewReader(in))
	lines.Buffer(nil, maxPlayLine)
	number, failed, status := 1, 0, exitPassed
	for ; lines.Scan() && !quits(lines.Text()); number++ {
		story, result := session.Do(context.Background(), lines.Text())
		if _, err := io.WriteString(out, story); err != nil {
			return err
		}
		if err := verdict(result); err != nil {
			_, _ = fmt.Fprintf(errs, "stdin:%d: %v\n", number, err)
			exit, _ := errors.AsType[exitError](err)
			failed, status = failed+1, cmp.Or(status, exit.status, exitBadInput)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("stdin:%d: %w", number, err)
	}
	if failed > 0 {
		return exitError{fmt.Errorf("%d of %d lines failed", failed, number-1), status}
	}
	return nil
}

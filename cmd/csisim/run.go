package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/wholefile"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

type runFlags struct {
	seed                     uint64
	trace, html, logs        string
	verbose, strict, mermaid bool
	endpoint                 endpointFlags
}

func runCommand() *cobra.Command {
	flags := runFlags{endpoint: endpointFlags{config: scenarios.EndpointConfig{LogVolumes: true}}}
	command := &cobra.Command{
		Use:   "run NAME|FILE...",
		Short: "Run a scenario once and tell its story",
		Long: "Run a scenario once and tell its story.\n\n" +
			"NAME is a bundled scenario. FILE is a script (see \"csisim help script\"), or manifests to apply\n" +
			"and settle: files, folders, or - for standard input.",
		Example: "  csisim run detach\n  csisim run detach --logs attacher\n  csisim run detach --html detach.html\n" +
			"  csisim run claim.yaml --seed 7 --trace run.jsonl\n" +
			"  csisim run lifecycle --endpoint unix:///tmp/csi.sock --class class.yaml",
		Args:      needScenario,
		ValidArgs: scenarios.Bundled(),
		RunE: func(command *cobra.Command, arguments []string) error {
			script, err := load(command, arguments)
			if err != nil {
				return err
			}
			for _, name := range arguments {
				if err := flags.check(name); err != nil {
					return err
				}
			}
			options, finish, err := flags.endpoint.connect(command)
			if err != nil {
				return err
			}
			if command.Flags().Changed("seed") {
				options = append(options, scenarios.Seed(flags.seed))
			}
			if flags.strict {
				options = append(options, scenarios.Strict())
			}
			result := scenarios.Play(script.Scenario, options...)
			left := finish()
			if result.Leaked != "" {
				command.PrintErrf("goroutines outlived the run:\n%s\n", result.Leaked)
			}
			timeline := flags.timeline(arguments[0], result)
			if err := flags.save(timeline); err != nil {
				return errors.Join(verdict(result), err, left)
			}
			if flags.mermaid {
				return errors.Join(verdict(result), timeline.WriteMermaid(command.OutOrStdout()), left)
			}
			if flags.logs != "" && slices.Contains(result.Processes, flags.logs) && !started(result.Trace, flags.logs) {
				command.PrintErrf("%s has no log, because nothing in this run needed it to start\n", flags.logs)
			}
			return errors.Join(verdict(result), flags.print(command.OutOrStdout(), result), left)
		},
	}
	command.Flags().Uint64Var(&flags.seed, "seed", 0, "order the steps at random from seed `N`, not oldest first")
	command.Flags().StringVar(&flags.trace, "trace", "", "write the trace to `FILE` as JSON Lines, a step a line")
	command.Flags().StringVar(&flags.html, "html", "", "write a timeline to `FILE`: one page to step through in a browser")
	command.Flags().BoolVar(&flags.mermaid, "mermaid", false, "print the story as a Mermaid diagram, to paste into an issue")
	command.Flags().StringVar(&flags.logs, "logs", "", "print only this `PROCESS`'s log, as klog text at -v=5")
	command.Flags().BoolVar(&flags.strict, "strict", false, "fail on known bugs, warnings and expected findings too")
	command.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "also tell watch deliveries, reads and idle time")
	flags.endpoint.define(command.Flags())
	return command
}

func (f runFlags) print(out io.Writer, result scenarios.Result) error {
	if f.logs == "" {
		err := result.Trace.WriteStory(out, f.verbose)
		if err == nil && result.Passed() {
			var findings strings.Builder
			for _, finding := range result.Findings {
				if !strings.Contains(findings.String(), finding.String()) {
					fmt.Fprintln(&findings, finding)
				}
			}
			_, err = fmt.Fprintf(out, "\n%sPASS: %d steps\n", &findings, len(result.Trace))
		}
		return err
	}
	if !slices.Contains(result.Processes, f.logs) && result.Passed() {
		return fmt.Errorf("--logs: no process %q%s; there are %s", f.logs, suggest.DidYouMean(f.logs, result.Processes), strings.Join(result.Processes, ", "))
	}
	return result.Trace.WriteLogs(out, f.logs)
}

func started(steps trace.Trace, process string) bool {
	return slices.ContainsFunc(steps, func(step trace.Step) bool { return step.Kind == trace.Start && step.Process == process })
}

func (f runFlags) check(scenario string) error {
	switch {
	case sameFile(scenario, f.trace):
		return fmt.Errorf("--trace %s would overwrite the scenario", f.trace)
	case sameFile(scenario, f.html):
		return fmt.Errorf("--html %s would overwrite the scenario", f.html)
	case f.html != "" && (sameFile(f.html, f.trace) || filepath.Clean(f.html) == filepath.Clean(f.trace)):
		return fmt.Errorf("--html and --trace both name %s", f.html)
	case f.mermaid && (f.logs != "" || f.verbose):
		return errors.New("--mermaid prints only the story's diagram, so it goes with neither --logs nor --verbose")
	}
	return nil
}

// timeline opens at a finding that fails the run, if there is one.
func (f runFlags) timeline(scenario string, result scenarios.Result) trace.Timeline {
	timeline := trace.Timeline{Title: filepath.Base(scenario), Trace: result.Trace, Findings: result.Findings}
	if err := verdict(result); err != nil {
		timeline.Failure = err.Error()
		if i := slices.IndexFunc(result.Findings, func(found trace.Finding) bool {
			return found.Fails(f.strict) && strings.Contains(timeline.Failure, found.Message)
		}); i >= 0 {
			timeline.Findings = slices.Concat(result.Findings[i:i+1], result.Findings[:i], result.Findings[i+1:])
			timeline.AtFinding = true
		}
	}
	return timeline
}

func (f runFlags) save(timeline trace.Timeline) (err error) {
	if f.trace != "" {
		err = wholefile.Write(f.trace, 0o644, timeline.Trace.WriteJSON)
	}
	if f.html != "" {
		err = errors.Join(err, wholefile.Write(f.html, 0o644, timeline.WriteHTML))
	}
	return err
}

func verdict(result scenarios.Result) error {
	switch {
	case result.BadInput != nil:
		return result.BadInput
	case len(result.Failures) > 0:
		return exitError{errors.New("FAIL: " + strings.Join(result.Failures, "\nFAIL: ")), exitFailed}
	case result.Undecided != nil:
		return exitError{fmt.Errorf("UNDECIDED: %w", result.Undecided), exitUndecided}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, other := os.Stat(b)
	return err == nil && other == nil && os.SameFile(first, second)
}

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/endpoint"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/summary"
	"github.com/csisim/csisim/sim/trace"
)

type runFlags struct {
	seed                     uint64
	trace, html, logs        string
	verbose, strict, mermaid bool
	guard                    output.Guard
	kubernetes               releaseFlag
	fit                      script.FitFlags
	baseline                 baselineFlag
	endpoint                 endpointFlags
}

func runCommand() *cobra.Command {
	flags := runFlags{endpoint: endpointFlags{config: endpoint.Config{LogVolumes: true}}}
	command := &cobra.Command{
		Use:   "run NAME|FILE...",
		Short: "Run a scenario once and print what happens",
		Long: "Run a scenario once and print what happens.\n\n" +
			"NAME is a bundled scenario. FILE is a script (see \"csisim help script\"), or manifests to apply.\n" +
			"Manifests can be files, folders, kustomizations, or - for standard input. They get the classes,\n" +
			"drivers and nodes that they take for granted, and the run ends with a summary.",
		Example: "  csisim run detach\n  csisim run detach --logs attacher\n  csisim run detach --html detach.html\n" +
			"  csisim run claim.yaml --seed 7 --trace run.jsonl\n" +
			"  csisim run lifecycle --endpoint unix:///tmp/csi.sock --class class.yaml",
		Args:      needScenario,
		ValidArgs: script.Bundled(),
		RunE: func(command *cobra.Command, arguments []string) error {
			loaded, err := load(command, arguments, flags.fit)
			if err != nil {
				return err
			}
			accepted, err := flags.baseline.load(command)
			if err != nil {
				return err
			}
			flags.guard.Inputs = append(inputsOf(loaded, arguments, flags.endpoint), flags.baseline.inputs()...)
			if err := flags.check(); err != nil {
				return err
			}
			config, finish, err := flags.endpoint.connect(command, loaded, arguments)
			if err != nil {
				return err
			}
			if command.Flags().Changed("seed") {
				config.Seed = &flags.seed
			}
			config.Strict, config.Release, config.Baseline = flags.strict, flags.kubernetes.Release, accepted
			config.DropLogs = flags.trace+flags.html+flags.logs == "" && !loaded.ReadsLogs()
			result := cluster.Play(config, loaded.Scenario)
			left := finish()
			if result.Leaked != "" {
				command.PrintErrf("goroutines outlived the run:\n%s\n", result.Leaked)
			}
			timeline := flags.timeline(arguments[0], result)
			if err := errors.Join(flags.save(timeline), flags.print(command, timeline, result), left); err != nil || !result.Passed() {
				return errors.Join(verdict(result), err)
			}
			if flags.mermaid || flags.logs != "" {
				return nil
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "PASS: %d steps\n", len(result.Trace))
			return err
		},
	}
	command.Flags().Uint64Var(&flags.seed, "seed", 0, "take steps in a random order from seed `N`; by default the oldest goes first")
	command.Flags().StringVar(&flags.trace, "trace", "", "write the trace to `FILE` as JSON Lines, one step per line")
	command.Flags().StringVar(&flags.html, "html", "", "write a timeline to `FILE`, which you can step through in a browser")
	command.Flags().BoolVar(&flags.mermaid, "mermaid", false, "print the story as a Mermaid diagram, to paste into an issue")
	command.Flags().StringVar(&flags.logs, "logs", "", "print only this `PROCESS`'s log, as klog text at -v=5")
	command.Flags().BoolVar(&flags.strict, "strict", false, "fail on known bugs, warnings and expected findings too")
	command.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "also print watch events, reads, idle time and each known bug")
	command.Flags().BoolVar(&flags.guard.Force, "force", false, forceUsage)
	flags.baseline.define(command.Flags())
	flags.kubernetes.define(command.Flags())
	flags.fit.Define(command.Flags())
	flags.endpoint.define(command.Flags())
	return command
}

// print tells the run, and what stands beside its verdict. That goes to standard error with the verdict of
// a run that did not pass, and where standard output is for a diagram or a log alone.
func (f runFlags) print(command *cobra.Command, timeline trace.Timeline, result cluster.Result) (err error) {
	out, beside := command.OutOrStdout(), command.ErrOrStderr()
	switch {
	case f.mermaid:
		err = timeline.WriteMermaid(out)
	case f.logs != "":
		err = f.printLogs(command, result)
	case result.Passed():
		beside = out
		if err = result.Trace.WriteStory(out, f.verbose); err == nil {
			_, err = fmt.Fprintln(out)
		}
	default:
		err = result.Trace.WriteStory(out, f.verbose)
	}
	findings := result.Findings
	if f.strict || beside != out && result.Passed() {
		// Under --strict each of the others is among the failures.
		findings = slices.DeleteFunc(slices.Clone(findings), func(found trace.Finding) bool { return !found.Accepted })
	}
	if notes := summary.Run(findings, result.Expected, result.NotSimulated, f.verbose); err == nil && notes != "" && result.BadInput == nil {
		_, err = fmt.Fprint(beside, notes)
	}
	return err
}

func (f runFlags) printLogs(command *cobra.Command, result cluster.Result) error {
	known := slices.Contains(result.Processes, f.logs)
	if !known && result.Passed() {
		return fmt.Errorf("--logs: no process %q%s; there are %s", f.logs, suggest.DidYouMean(f.logs, result.Processes), strings.Join(result.Processes, ", "))
	}
	if known && !started(result.Trace, f.logs) {
		command.PrintErrf("%s has no log, because nothing in this run needed it to start\n", f.logs)
	}
	return result.Trace.WriteLogs(command.OutOrStdout(), f.logs)
}

func started(steps trace.Trace, process string) bool {
	return slices.ContainsFunc(steps, func(step trace.Step) bool { return step.Kind == trace.Start && step.Process == process })
}

func (f runFlags) check() error {
	switch {
	case f.html != "" && f.trace != "" && output.SameFile(f.html, f.trace):
		return fmt.Errorf("--html and --trace both name %s", f.html)
	case f.mermaid && (f.logs != "" || f.verbose):
		return errors.New("--mermaid prints only a diagram, so it cannot be combined with --logs or --verbose")
	}
	return errors.Join(f.guard.Check("--trace", f.trace, output.Trace), f.guard.Check("--html", f.html, output.Page))
}

// timeline opens at a finding that fails the run, if there is one.
func (f runFlags) timeline(scenario string, result cluster.Result) trace.Timeline {
	timeline := trace.Timeline{
		Title: filepath.Base(scenario), Trace: result.Trace, Findings: result.Findings, NotSimulated: result.NotSimulated,
		Strict: f.strict, Expected: result.Expected,
	}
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
		err = f.guard.Write(f.trace, output.Trace, timeline.Trace.WriteJSON)
	}
	if f.html != "" {
		err = errors.Join(err, f.guard.Write(f.html, output.Page, timeline.WriteHTML))
	}
	return err
}

func verdict(result cluster.Result) error {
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

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/wholefile"
	"github.com/csisim/csisim/scenarios"
)

type runFlags struct {
	seed            uint64
	trace, logs     string
	verbose, strict bool
	endpoint        endpointFlags
}

func runCommand() *cobra.Command {
	flags := runFlags{endpoint: endpointFlags{config: scenarios.EndpointConfig{LogVolumes: true}}}
	command := &cobra.Command{
		Use:   "run NAME|FILE",
		Short: "Run a scenario once and tell its story",
		Long: "Run a scenario once and tell its story.\n\n" +
			"NAME is a bundled scenario. FILE is a script (see \"csisim help script\"), or manifests to apply\n" +
			"and settle: a file, a folder, or - for standard input.",
		Example: "  csisim run detach\n  csisim run detach --logs attacher\n  csisim run claim.yaml --seed 7 --trace run.jsonl\n" +
			"  csisim run lifecycle --endpoint unix:///tmp/csi.sock --class class.yaml",
		Args:      oneScenario,
		ValidArgs: scenarios.Bundled(),
		RunE: func(command *cobra.Command, arguments []string) error {
			script, err := load(command, arguments[0])
			if err != nil {
				return err
			}
			if sameFile(arguments[0], flags.trace) {
				return fmt.Errorf("--trace %s would overwrite the scenario", flags.trace)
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
			if err := flags.save(result); err != nil {
				return errors.Join(verdict(result), err, left)
			}
			return errors.Join(verdict(result), flags.print(command.OutOrStdout(), result), left)
		},
	}
	command.Flags().Uint64Var(&flags.seed, "seed", 0, "order the steps at random from seed `N`, not oldest first")
	command.Flags().StringVar(&flags.trace, "trace", "", "write the trace to `FILE` as JSON Lines, a step a line")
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
				fmt.Fprintln(&findings, finding)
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

func (f runFlags) save(result scenarios.Result) error {
	if f.trace == "" {
		return nil
	}
	return wholefile.Write(f.trace, 0o644, result.Trace.WriteJSON)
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

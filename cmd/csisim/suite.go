package main

import (
	"bytes"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/suite"
	"github.com/csisim/csisim/sim/explore"
)

type suiteFlags struct {
	exploreFlags
	junit string
	skip  []string
}

func suiteCommand() *cobra.Command {
	var flags suiteFlags
	command := &cobra.Command{
		Use:   "suite [FILE]",
		Short: "Test a driver with the built-in workloads and injected faults",
		Long: "Test a driver with every built-in workload that its capabilities allow. Each runs once, and then\n" +
			"in different orders and with faults. The output has a result for each check.\n\n" +
			"The driver is the one at --endpoint, or else a mock. FILE is a setup script, or manifests with the driver's\n" +
			"StorageClass and Secrets. If they include a PVC, the workloads copy its size and modes.",
		Example: "  csisim suite --endpoint unix:///tmp/csi.sock --class class.yaml --junit csisim.xml\n" +
			"  echo 'driver --no-attach' | csisim suite -",
		Args: atMost(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := flags.check(command); err != nil {
				return err
			}
			setup, err := script.Parse("setup", []byte("settle\n"))
			if len(arguments) > 0 {
				setup, err = load(command, arguments)
			}
			if err != nil {
				return err
			}
			flags.guard.Inputs = inputsOf(setup, arguments, flags.endpoint)
			if err := flags.guard.Check("--junit", flags.junit, output.JUnit); err != nil {
				return err
			}
			return flags.run(command, setup)
		},
	}
	set, c := command.Flags(), &flags.campaign
	c.Jobs = 1
	set.IntVar(&c.Runs, "runs", suite.DefaultRuns, "after one run of each workload, search for `N` runs")
	set.Uint64Var(&c.Seed, "seed", 1, seedUsage)
	set.BoolVar(&c.Strict, "strict", false, strictUsage)
	set.StringVar(&c.Out, "out", defaultOut, outUsage)
	set.StringVar(&flags.junit, "junit", "", "write the verdicts to `FILE` as JUnit XML")
	set.StringSliceVar(&flags.skip, "skip", nil, "skip the workloads `NAMES`; a name such as snapshot also covers snapshot-retry")
	set.BoolVar(&flags.guard.Force, "force", false, forceUsage)
	set.BoolVarP(&flags.verbose, "verbose", "v", false, knownUsage)
	flags.endpoint.define(set)
	return command
}

func (f *suiteFlags) run(command *cobra.Command, setup *script.Script) (err error) {
	config, finish, err := f.endpoint.connect(command)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, finish()) }()
	driverSuite := suite.OfScript(setup, f.skip, search.Options{Config: config})
	if !command.Flags().Changed("runs") {
		f.campaign.Runs = suite.DefaultRuns
	}
	report, err := runCampaign(command, driverSuite.Campaign(f.campaign))
	if err != nil && (report == nil || len(report.Findings) == 0) {
		return err
	}
	report.Verbose = f.verbose
	// The file comes first, since a closed pipe may end the program.
	var saved error
	if f.junit != "" {
		saved = f.guard.Write(f.junit, output.JUnit, func(w io.Writer) error { return driverSuite.WriteJUnit(w, report) })
	}
	var table bytes.Buffer
	_ = driverSuite.WriteVerdicts(&table, report) // A Buffer takes every write.
	table.WriteByte('\n')
	_, printed := table.WriteTo(command.OutOrStdout())
	verdict := printReport(command, report, false, func(finding explore.Finding) string {
		if finding.File == "" {
			return ""
		}
		return replayCommand(finding) + f.endpoint.words()
	})
	return errors.Join(verdict, err, saved, printed)
}

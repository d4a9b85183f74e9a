package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/wholefile"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/explore"
)

type suiteFlags struct {
	exploreFlags
	junit string
}

func suiteCommand() *cobra.Command {
	var flags suiteFlags
	command := &cobra.Command{
		Use:   "suite [FILE]",
		Short: "Take a driver through every stock workload, with faults",
		Long: "Take a driver through every stock workload that it can do, in different orders and with faults,\n" +
			"and print a verdict for each check.\n\n" +
			"The driver is the one at --endpoint, or else a mock. FILE sets it up: manifests with its\n" +
			"StorageClass and Secrets, or a script.",
		Example: "  csisim suite --endpoint unix:///tmp/csi.sock --class class.yaml --junit csisim.xml\n" +
			"  echo 'driver --no-attach' | csisim suite -",
		Args: atMost(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := flags.check(command); err != nil {
				return err
			}
			setup, err := scenarios.Parse("setup", []byte("settle\n"))
			if len(arguments) > 0 {
				if sameFile(arguments[0], flags.junit) {
					return fmt.Errorf("--junit %s would overwrite the setup", flags.junit)
				}
				setup, err = load(command, arguments)
			}
			if err != nil {
				return err
			}
			return flags.run(command, setup)
		},
	}
	set, c := command.Flags(), &flags.campaign
	c.Jobs = 1
	set.IntVar(&c.Runs, "runs", scenarios.SuiteRuns, "stop after run `N`")
	set.Uint64Var(&c.Seed, "seed", 1, seedUsage)
	set.BoolVar(&c.Strict, "strict", false, strictUsage)
	set.StringVar(&c.Out, "out", defaultOut, outUsage)
	set.StringVar(&flags.junit, "junit", "", "write the verdicts to `FILE` as JUnit XML")
	flags.endpoint.define(set)
	return command
}

func (f *suiteFlags) run(command *cobra.Command, setup *scenarios.Script) (err error) {
	options, finish, err := f.endpoint.connect(command)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, finish()) }()
	suite, c := setup.Suite(options...), f.campaign
	if c.Subject = suite.Subject(); !command.Flags().Changed("runs") {
		c.Runs = scenarios.SuiteRuns
	}
	report, err := runCampaign(command, c)
	if err != nil && (report == nil || len(report.Findings) == 0) {
		return err
	}
	// The file comes first, since a closed pipe may end the program.
	var saved error
	if f.junit != "" {
		saved = wholefile.Write(f.junit, 0o644, func(w io.Writer) error { return suite.WriteJUnit(w, report) })
	}
	verdicts := bytes.NewBufferString("\n")
	_ = suite.WriteVerdicts(verdicts, report) // A Buffer takes every write.
	verdict := printReport(command, report, false, func(finding explore.Finding) string {
		if finding.File == "" {
			return ""
		}
		return replayCommand(finding) + f.endpoint.words()
	})
	_, printed := verdicts.WriteTo(command.OutOrStdout())
	return errors.Join(cmp.Or(err, verdict), saved, printed)
}

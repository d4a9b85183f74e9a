package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/onecore"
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
		Use:   "suite [FILE...]",
		Short: "Test a driver with the built-in workloads and injected faults",
		Long: "Test a driver with every built-in workload that its capabilities allow. Each runs once, and then\n" +
			"in different orders and with faults. The output has a result for each check.\n\n" +
			"The driver is the one of --exec or --endpoint, or else a mock. FILE is a setup script, or the driver's manifests:\n" +
			"its deploy folder, which sets up the sidecars, and its StorageClass and Secrets.\n" +
			"If they include a PVC, the workloads copy its size and modes.",
		Example: "  csisim suite --exec './driver --endpoint $CSI_ENDPOINT --node $NODE_NAME' deploy/\n" +
			"  csisim suite --endpoint unix:///tmp/csi.sock --class class.yaml --junit csisim.xml\n" +
			"  echo 'driver --no-attach' | csisim suite -",
		RunE: func(command *cobra.Command, arguments []string) error {
			runs := suite.DefaultRuns
			if flags.endpoint.startsDriver() {
				runs = suite.DefaultExecRuns
			}
			if err := flags.check(command, runs); err != nil {
				return err
			}
			return flags.run(command, arguments)
		},
	}
	set := command.Flags()
	set.IntVar(&flags.campaign.Runs, "runs", 0, fmt.Sprintf(
		"after one run of each workload, search for `N` runs (default %d, %d with --exec, or no limit with --time or --exhaust)",
		suite.DefaultRuns, suite.DefaultExecRuns))
	set.StringVar(&flags.junit, "junit", "", "write the verdicts to `FILE` as JUnit XML")
	set.StringSliceVar(&flags.skip, "skip", nil, "skip the workloads `NAMES`; a name such as snapshot also covers snapshot-retry")
	flags.define(set)
	return command
}

func suiteOf(from source, setup *script.Script, config cluster.Config) *suite.Suite {
	config.Release, config.Strict = from.Release, from.Strict
	return suite.OfScript(setup, from.Skip, search.Options{Config: config, StaleLists: from.StaleLists, HidesKnown: !from.Verbose})
}

func (f *suiteFlags) run(command *cobra.Command, arguments []string) (err error) {
	from := source{Name: "setup", Read: true, Data: []byte("settle\n")}
	if len(arguments) > 0 {
		if from, err = readSource(command.InOrStdin(), arguments); err != nil {
			return err
		}
	}
	from.Suite, from.Skip, from.StaleLists, from.Release = true, f.skip, f.staleLists, f.kubernetes.Release
	from.Strict, from.Verbose = f.campaign.Strict, f.verbose
	setup, err := from.script()
	if err != nil {
		return err
	}
	from.Digest = setup.Digest()
	f.guard.Inputs = append(inputsOf(setup, arguments, f.endpoint), f.baseline.inputs()...)
	if err := f.guard.Check("--junit", f.junit, output.JUnit); err != nil {
		return err
	}
	config, finish, err := f.endpoint.connect(command, setup, arguments)
	if err != nil {
		return err
	}
	defer func() { err = f.afterSearch(command, err, finish()) }()

	driverSuite := suiteOf(from, setup, config)
	restore := onecore.Tune()
	c := driverSuite.Campaign(f.campaign)
	restore()
	// A shard may have no run in which to come upon the mistake.
	if err := driverSuite.BadInput(); err != nil {
		return err
	}
	c.Name = f.name(arguments)
	if c.Jobs, c.Spawn, err = f.workers(c, from); err != nil {
		return err
	}
	searched, err := runCampaign(command, c)
	if err != nil && (searched == nil || len(searched.Findings) == 0) {
		return err
	}
	searched.Verbose = f.verbose
	report := suite.NewReport(searched, driverSuite.Driver())
	// The file comes first, since a closed pipe may end the program.
	saved := writeJUnit(f.guard, f.junit, report)
	verdict := printReport(command, report, searched, f.json, func(finding explore.Finding) string {
		if finding.File == "" {
			return ""
		}
		return replayCommand(finding) + f.endpoint.words()
	})
	return errors.Join(verdict, err, saved)
}

// name leaves out the endpoint, because each shard has a driver of its own.
func (f *suiteFlags) name(arguments []string) string {
	name := strings.Join(append([]string{"suite"}, arguments...), " ") + f.kubernetes.words() + f.systematicWords()
	if len(f.skip) > 0 {
		name += " --skip " + strings.Join(slices.Sorted(slices.Values(f.skip)), ",")
	}
	return name
}

func writeJUnit(guard output.Guard, path string, report *suite.Report) error {
	if path == "" {
		return nil
	}
	return guard.Write(path, output.JUnit, report.WriteJUnit)
}

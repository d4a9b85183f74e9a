package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/onecore"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/internal/worker"
	"github.com/csisim/csisim/sim/explore"
)

type exploreFlags struct {
	campaign        campaign.Campaign
	shard, untilLog string
	themes          []string
	noFaults, json  bool
	staleLists      bool
	verbose         bool
	kubernetes      releaseFlag
	fit             script.FitFlags
	baseline        baselineFlag
	// guard holds --force. Its inputs are known once the scenario has been read.
	guard    output.Guard
	endpoint endpointFlags
}

const (
	defaultRuns = 200
	// A line that is worth a search is rare, and the search ends with it.
	untilLogRuns = 2000
)

func exploreCommand() *cobra.Command {
	var flags exploreFlags
	command := &cobra.Command{
		Use:   "explore NAME|FILE...",
		Short: "Search for races by running a scenario in many orders and with faults",
		Long: "Run a scenario many times, in different orders and with faults, and save a short script for\n" +
			"each kind of finding. \"csisim run\" replays those scripts.\n\n" +
			"NAME is a bundled scenario, or \"generated\" for random user actions. FILE is a script, or\n" +
			"manifests to apply and delete again: files, folders, or - for standard input.\n" +
			"Ctrl-C stops the search and reports what it found; if nothing has failed by then, the result is undecided.",
		Example: "  csisim explore lifecycle\n  csisim explore claim.yaml --runs 1000 --no-faults\n" +
			"  csisim explore lifecycle --until-log 'no new finalizers'\n" +
			"  csisim explore provisioning --exhaust 1\n  csisim explore generated --time 10m",
		Args:      needScenario,
		ValidArgs: append(script.Bundled(), generated),
		RunE: func(command *cobra.Command, arguments []string) error {
			if err := flags.check(command, defaultRuns); err != nil {
				return err
			}
			return flags.explore(command, arguments)
		},
	}
	set, c := command.Flags(), &flags.campaign
	set.IntVar(&c.Runs, "runs", 0, fmt.Sprintf("stop after `N` runs, counted over all shards (default %d, or no limit with --time or --exhaust)", defaultRuns))
	set.BoolVar(&flags.noFaults, "no-faults", false, "vary only the order of steps")
	set.StringSliceVar(&flags.themes, "themes", nil, "for \"generated\", only these `NAMES`: "+strings.Join(themes, ", "))
	set.StringVar(&flags.untilLog, "until-log", "", fmt.Sprintf("look only for a log line that matches `REGEX`, by default in %d runs", untilLogRuns))
	set.BoolVar(&c.ReplayAll, "replay-all", false, "replay every run to see that it repeats, not one in 20")
	// Only csisim's own code and the sidecars can fail that test, so it is for those who change them.
	_ = set.MarkHidden("replay-all")
	flags.fit.Define(set)
	flags.define(set)
	return command
}

// define adds the flags that explore and suite share.
func (f *exploreFlags) define(set *pflag.FlagSet) {
	c := &f.campaign
	set.Uint64Var(&c.Seed, "seed", 1, seedUsage)
	set.DurationVar(&c.Time, "time", 0, "stop searching after `D`, such as 90s or 10m")
	set.IntVar(&c.Exhaust, "exhaust", 0, "try every combination of up to `N` perturbations, and make no random runs")
	set.BoolVar(&f.staleLists, "stale-lists", false, "also restart processes on lists from an API server that lags behind")
	set.IntVar(&c.Jobs, "jobs", 0, "use `N` worker processes; this does not change the findings (default one for each core)")
	set.StringVar(&f.shard, "shard", "", "run only shard `I/N`, where I counts from 0; see \"csisim merge\"")
	set.BoolVar(&c.Strict, "strict", false, strictUsage)
	set.StringVar(&c.Out, "out", defaultOut, outUsage)
	set.BoolVar(&f.guard.Force, "force", false, forceUsage)
	set.BoolVarP(&f.verbose, "verbose", "v", false, knownUsage)
	set.BoolVar(&f.json, "json", false, jsonUsage)
	f.baseline.define(set)
	f.kubernetes.define(set)
	f.endpoint.define(set)
}

func (f *exploreFlags) check(command *cobra.Command, usualRuns int) (err error) {
	c, given := &f.campaign, command.Flags().Changed
	switch {
	case given("runs") && c.Runs < 1:
		return fmt.Errorf("--runs %d: it must be at least 1", c.Runs)
	case given("time") && c.Time <= 0:
		return fmt.Errorf("--time %s: it must be more than 0", c.Time)
	case given("exhaust") && c.Exhaust < 1:
		return fmt.Errorf("--exhaust %d: it must be at least 1", c.Exhaust)
	case f.staleLists && f.noFaults:
		return errors.New("--stale-lists: a restart is a fault, so it cannot be combined with --no-faults")
	case given("jobs") && (c.Jobs < 1 || c.Jobs > worker.Most):
		return fmt.Errorf("--jobs %d: it must be from 1 to %d", c.Jobs, worker.Most)
	case c.Jobs > 1 && f.endpoint.given():
		return fmt.Errorf("--jobs %d: runs that shared one driver would use up each other's limits and be blamed for it; "+
			"start a driver for each --shard instead", c.Jobs)
	case c.ReplayAll && f.endpoint.given():
		return errors.New("--replay-all: runs with --endpoint or --exec are not promised to repeat, so they are not compared")
	case given("until-log") && f.untilLog == "":
		return errors.New("--until-log: the log line to look for is empty")
	case given("runs") || given("time") || given("exhaust"):
	case given("until-log"):
		c.Runs = untilLogRuns
	default:
		c.Runs = usualRuns
	}
	if given("shard") {
		if c.Shard, err = parseShard(f.shard); err != nil {
			return err
		}
	}
	if c.Baseline, err = f.baseline.load(command); err != nil {
		return err
	}
	// Better now than after an hour's search.
	c.Force = f.guard.Force
	return output.CheckFolder("--out", c.Out)
}

func parseShard(text string) (explore.Shard, error) {
	before, after, _ := strings.Cut(text, "/")
	index, err := strconv.ParseUint(before, 10, 20)
	of, other := strconv.ParseUint(after, 10, 20)
	switch {
	case err != nil || other != nil || of == 0:
		return explore.Shard{}, fmt.Errorf("--shard %q: write it as I/N, such as 0/4", text)
	case index >= of:
		return explore.Shard{}, fmt.Errorf("--shard %s: shards count from 0, so the last is %d/%d", text, of-1, of)
	}
	return explore.Shard{Index: int(index), Of: int(of)}, nil
}

func (f *exploreFlags) explore(command *cobra.Command, names []string) (err error) {
	from, err := readSource(command.InOrStdin(), names)
	if err != nil {
		return err
	}
	name := strings.Join(names, " ")
	if len(f.themes) > 0 && name != generated {
		return fmt.Errorf("--themes is for %q, not for %s", generated, name)
	}
	if f.campaign.Exhaust > 0 && name == generated {
		return fmt.Errorf("--exhaust: %q makes up a new scenario for each run, so there is no one run to perturb", generated)
	}
	from.NoFaults, from.StaleLists, from.Themes, from.UntilLog = f.noFaults, f.staleLists, f.themes, f.untilLog
	from.Release, from.Fit, from.Strict = f.kubernetes.Release, f.fit, f.campaign.Strict
	from.Verbose = f.verbose
	c := f.campaign
	var loaded *script.Script
	if f.endpoint.startsDriver() {
		if loaded, err = from.script(); err != nil {
			return err
		}
	}
	config, finish, err := f.endpoint.connect(command, loaded, names)
	if err != nil {
		return err
	}
	defer func() { err = f.afterSearch(command, err, finish()) }()
	if c.Subject, err = subjectOf(from, config); err != nil {
		return err
	}
	if subject, ok := c.Subject.(*search.Search); ok && subject.Assumptions != nil && len(subject.Assumptions()) > 0 {
		command.PrintErrln(terminal.Escape("Assumed:\n  "+strings.Join(subject.Assumptions(), "\n  "), "\n"))
	}
	c.Name = name + f.kubernetes.words() + f.fitWords() + f.systematicWords()
	if f.noFaults {
		c.Name += " --no-faults"
	}
	if len(f.themes) > 0 {
		c.Name += " --themes " + strings.Join(f.themes, ",")
	}
	if sought := c.Subject.LogPattern(); sought != "" {
		c.Name += " --until-log " + sought
		if sought != f.untilLog {
			command.PrintErrf("Headers and names differ from cluster to cluster, so the search is for: %s\n", sought)
		}
	}
	if c.Jobs, c.Spawn, err = f.workers(c, from); err != nil {
		return err
	}
	report, err := runCampaign(command, c)
	if err != nil && (report == nil || len(report.Findings) == 0) {
		return err
	}
	report.Verbose = f.verbose
	printed := printReport(command, report, report, f.json, func(finding explore.Finding) string {
		if finding.File != "" {
			return replayCommand(finding) + f.endpoint.words()
		}
		return f.searchCommand(names, finding.FirstRun)
	})
	return errors.Join(printed, err)
}

// runCampaign searches with a progress line, until the campaign or a signal ends it.
func runCampaign(command *cobra.Command, c campaign.Campaign) (*explore.Report, error) {
	if c.Spawn == nil {
		defer onecore.Tune()()
	}
	// The signals are let go before the campaign hears of the first, so that the next one kills.
	signalled, release := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer release()
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	context.AfterFunc(signalled, func() {
		release()
		stop()
	})

	meter := newMeter(command.OutOrStdout(), command.ErrOrStderr(), c.Exhaust > 0)
	c.Progress = meter.show
	defer meter.clear()
	return c.Run(ctx)
}

// printable is the report of a search, or that of a suite.
type printable interface {
	WriteJSON(io.Writer) error
	WriteText(w io.Writer, repeat func(explore.Finding) string) error
}

// printReport prints a report, and gives the verdict of its search as an error.
func printReport(command *cobra.Command, whole printable, report *explore.Report, json bool, repeat func(explore.Finding) string) error {
	var err error
	if json {
		err = whole.WriteJSON(command.OutOrStdout())
	} else {
		err = whole.WriteText(command.OutOrStdout(), repeat)
	}
	var failing []string
	for _, finding := range report.Findings {
		if finding.Fails {
			failing = append(failing, strconv.Quote(finding.Check))
		}
	}
	switch verdict := report.Verdict(); {
	case verdict == explore.Failed && report.UntilLog != "":
		return errors.Join(exitError{errors.New("csisim: found the log line"), exitFailed}, err)
	case report.UntilLog != "":
		return errors.Join(exitError{fmt.Errorf("csisim: the log line did not appear in %d runs", report.Runs), exitUndecided}, err)
	case verdict == explore.Failed && len(failing) == 0:
		return errors.Join(exitError{errors.New("csisim: no run had a finding that the scenario expects"), exitFailed}, err)
	case verdict == explore.Failed:
		return errors.Join(exitError{errors.New("csisim: found " + strings.Join(slices.Compact(slices.Sorted(slices.Values(failing))), ", ")), exitFailed}, err)
	case report.Interrupted:
		return errors.Join(exitError{errors.New("csisim: the search was interrupted, so it is undecided"), exitUndecided}, err)
	case verdict == explore.Undecided:
		return errors.Join(exitError{errors.New("csisim: the search is undecided"), exitUndecided}, err)
	}
	return err
}

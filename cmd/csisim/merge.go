package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/suite"
	"github.com/csisim/csisim/internal/text"
	"github.com/csisim/csisim/sim/explore"
)

type mergeFlags struct {
	json, verbose bool
	junit         string
	guard         output.Guard
}

func mergeCommand() *cobra.Command {
	var flags mergeFlags
	command := &cobra.Command{
		Use:   "merge REPORT...",
		Short: "Combine the reports of a search's shards",
		Long: "Combine the reports that \"csisim explore --json\" or \"csisim suite --json\" printed for the shards of a search,\n" +
			"or for several seeds. The exit status is the verdict on all of them. If a shard is missing, it is undecided.",
		Example: "  csisim explore lifecycle --shard 0/2 --json > shard-0.json\n" +
			"  csisim explore lifecycle --shard 1/2 --json > shard-1.json\n  csisim merge shard-*.json",
		RunE: func(command *cobra.Command, files []string) error {
			if len(files) == 0 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			return flags.merge(command, files)
		},
	}
	set := command.Flags()
	set.BoolVar(&flags.json, "json", false, jsonUsage)
	set.BoolVarP(&flags.verbose, "verbose", "v", false, knownUsage)
	set.StringVar(&flags.junit, "junit", "", "for reports of the suite, write the verdicts to `FILE` as JUnit XML")
	set.BoolVar(&flags.guard.Force, "force", false, forceUsage)
	return command
}

func (f *mergeFlags) merge(command *cobra.Command, files []string) error {
	f.guard.Inputs = files
	if err := f.guard.Check("--junit", f.junit, output.JUnit); err != nil {
		return err
	}
	merged := &explore.Report{}
	var drivers []suite.Driver
	for i, file := range files {
		report, err := readReport(file)
		if err != nil {
			return err
		}
		if report.Suite != nil {
			drivers = append(drivers, report.Suite.Driver)
		}
		if len(drivers) != 0 && len(drivers) != i+1 {
			return fmt.Errorf("%s: reports of \"csisim suite\" and of \"csisim explore\" do not belong together", file)
		}
		if merged, err = campaign.Merge(merged, &report.Report); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	merged.Verbose = f.verbose
	if len(drivers) == 0 && f.junit != "" {
		return fmt.Errorf("--junit is for reports of \"csisim suite\", and %s is not one", files[0])
	} else if len(drivers) == 0 {
		return printReport(command, merged, merged, f.json, replayCommand)
	}
	report := suite.NewReport(merged, drivers[0], drivers[1:]...)
	// The file comes first, since a closed pipe may end the program.
	saved := writeJUnit(f.guard, f.junit, report)
	return errors.Join(printReport(command, report, merged, f.json, replayCommand), saved)
}

// storedReport is the JSON of a search or of a suite.
type storedReport struct {
	explore.Report
	Suite *suite.Section `json:"suite"`
}

const largestReport = 64 << 20

func readReport(name string) (*storedReport, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(text.NewReader(file), largestReport+1))
	if err != nil {
		return nil, err
	} else if len(data) > largestReport {
		return nil, fmt.Errorf("%s: the report is larger than the limit of %d MiB", name, largestReport>>20)
	}
	report := &storedReport{Report: explore.Report{Runs: -1}}
	err = json.Unmarshal(data, report)
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mistyped.Offset
	} else if err == nil && (report.Runs < 0 || report.Findings == nil) {
		err = errors.New(`it needs "runs" and "findings"`)
	}
	if err != nil {
		line := 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
		return nil, fmt.Errorf("%s:%d: not a report of \"csisim explore --json\" or \"csisim suite --json\": %w", name, line, err)
	}
	return report, nil
}

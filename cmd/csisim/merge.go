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
	"github.com/csisim/csisim/internal/text"
	"github.com/csisim/csisim/sim/explore"
)

func mergeCommand() *cobra.Command {
	var asJSON, verbose bool
	command := &cobra.Command{
		Use:   "merge REPORT...",
		Short: "Combine the reports of a search's shards",
		Long: "Combine the reports that \"csisim explore --json\" printed for the shards of a search, or for\n" +
			"several seeds. The exit status is the verdict on all of them. If a shard is missing, it is undecided.",
		Example: "  csisim explore lifecycle --shard 0/2 --json > shard-0.json\n" +
			"  csisim explore lifecycle --shard 1/2 --json > shard-1.json\n  csisim merge shard-*.json",
		RunE: func(command *cobra.Command, files []string) error {
			if len(files) == 0 {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			merged := &explore.Report{}
			for _, file := range files {
				report, err := readReport(file)
				if err != nil {
					return err
				}
				if merged, err = campaign.Merge(merged, report); err != nil {
					return fmt.Errorf("%s: %w", file, err)
				}
			}
			merged.Verbose = verbose
			return printReport(command, merged, asJSON, replayCommand)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, jsonUsage)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, knownUsage)
	return command
}

const largestReport = 64 << 20

func readReport(name string) (*explore.Report, error) {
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
	report := &explore.Report{Runs: -1}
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
		return nil, fmt.Errorf("%s:%d: not a report of \"csisim explore --json\": %w", name, line, err)
	}
	return report, nil
}

// Package reportfile reads the JSON report of a search or of a suite.
package reportfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/csisim/csisim/internal/text"
	"github.com/csisim/csisim/sim/explore"
)

// Stored is the JSON of a search, or of a suite, whose own part has the type Section.
type Stored[Section any] struct {
	explore.Report
	Suite *Section `json:"suite"`
}

const largest = 64 << 20

// Read reads a report. An error names the file and the line.
func Read[Section any](name string) (*Stored[Section], error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(text.NewReader(file), largest+1))
	if err != nil {
		return nil, err
	} else if len(data) > largest {
		return nil, fmt.Errorf("%s: the report is larger than the limit of %d MiB", name, largest>>20)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s:1: the file is empty; see whether the command that was to write it has failed", name)
	}
	report := &Stored[Section]{Report: explore.Report{Runs: -1}}
	err = json.Unmarshal(data, report)
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
		if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			err = errors.New(`it must start with "{", with no text or Markdown code fence before that`)
		}
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The library's own message names Go's types.
		offset, err = mistyped.Offset, fmt.Errorf("unexpected %s", mistyped.Value)
		if mistyped.Field != "" {
			err = fmt.Errorf("%w in %q", err, strings.TrimPrefix(mistyped.Field, "Report."))
		}
	} else if err == nil && (report.Runs < 0 || report.Findings == nil) {
		err = errors.New(`it needs "runs" and "findings"`)
	}
	if err != nil {
		line := 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
		return nil, fmt.Errorf("%s:%d: not a report of \"csisim explore --json\" or \"csisim suite --json\": %w", name, line, err)
	}
	return report, nil
}

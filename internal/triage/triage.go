// Package triage finds the failures in the logs of the CSI sidecars, the snapshot controller, the kubelet and
// kube-controller-manager, and tells their cause in words. It simulates nothing, and says only what the text supports.
//
// A line is matched against the wordings of each operation's failure and success (wordings.go). The error in it is
// classified (causes.go), and the objects that it names are noted (objects.go). Lines about the same failure are then
// merged and ranked (merge.go), and the first is explained (explain.go).
package triage

import (
	"io"
	"time"

	"github.com/csisim/csisim/internal/podlog"
)

// Report is what some logs say.
type Report struct {
	// Lines counts the log entries.
	Lines int
	// Components lists those whose lines were recognised.
	Components []string
	// Failures has the most telling first.
	Failures []Failure
	// Successes has one for each operation that succeeded.
	Successes []Success
	// Uninterpreted has the first few errors that are about no known operation.
	Uninterpreted []string
}

// Failure is one operation failing for one object and one cause, however often.
type Failure struct {
	Component string
	Operation Operation
	Objects
	Diagnosis
	// Count is the number of attempts. It is more than Seen, the number that the text shows, if a retry counter or a
	// back-off in the text says so.
	Count, Seen int
	// Times has the times of the first attempts that the text shows, and First and Last are those of all its lines. They
	// count from 1 January, and are zero if the lines have no time.
	Times       []time.Duration
	First, Last time.Duration
	// Recovered says that a later line shows the operation to succeed.
	Recovered bool

	cause  *cause
	weight weight
	// method is that of a Call, if it is known.
	method string
}

// Span is for how long the text shows the failure.
func (f *Failure) Span() time.Duration { return f.Last - f.First }

// Success is an operation that succeeded. Objects are those of the first time, and Last is the last time.
type Success struct {
	Operation Operation
	Objects
	Last time.Duration
}

// Read finds the failures in logs, which may be excerpts with remarks and commands between the lines.
func Read(inputs ...io.Reader) (*Report, error) {
	var reader Reader
	for _, input := range inputs {
		for _, err := range reader.Scan(input) {
			if err != nil {
				return nil, err
			}
		}
	}
	return reader.Report(), nil
}

// IsLogLine reports whether a line is from a log. A line without a header is if it has words that only a log has, and
// that no Event or status would.
func IsLogLine(line string) bool {
	entry := podlog.ParseLine(line)
	return !entry.Headless || onlyInLogs.MatchString(line)
}

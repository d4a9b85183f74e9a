package scenarios

import (
	"bytes"
	"encoding/gob"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/csisim/csisim/sim/explore"
)

// searchCall names a call of Explore or TestDriver in a way that holds in a worker too.
type searchCall struct {
	Test string
	// Number counts the test's searches from 0.
	Number int
}

// searchLog numbers the searches of this process, and keeps their reports for the workers of later ones.
type searchLog struct {
	mutex sync.Mutex
	// begun counts the searches of each test that is running.
	begun   map[string]int
	reports map[searchCall]encodedReport
}

var searches = searchLog{begun: map[string]int{}, reports: map[searchCall]encodedReport{}}

func (l *searchLog) begin(t testing.TB) searchCall {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	call := searchCall{t.Name(), l.begun[t.Name()]}
	l.begun[call.Test]++
	if call.Number == 0 {
		// With -count, a test of the same name has run before, and will again.
		maps.DeleteFunc(l.reports, func(old searchCall, _ encodedReport) bool { return old.Test == call.Test })
		t.Cleanup(func() {
			l.mutex.Lock()
			defer l.mutex.Unlock()
			delete(l.begun, call.Test)
		})
	}
	return call
}

func (l *searchLog) end(call searchCall, report *explore.Report) {
	var encoded bytes.Buffer
	if report != nil {
		_ = gob.NewEncoder(&encoded).Encode(report) // A report is plain data.
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.reports[call] = encoded.Bytes()
}

// near gives the reports of the searches under the same top-level test as a call.
func (l *searchLog) near(call searchCall) map[searchCall]encodedReport {
	top, _, _ := strings.Cut(call.Test, "/")
	l.mutex.Lock()
	defer l.mutex.Unlock()
	reports := maps.Clone(l.reports)
	maps.DeleteFunc(reports, func(other searchCall, _ encodedReport) bool { return !strings.HasPrefix(other.Test+"/", top+"/") })
	return reports
}

// encodedReport is a report as its search returned it, whatever the test has done to it since. It is empty for nil.
type encodedReport []byte

func (e encodedReport) decode(t testing.TB) *explore.Report {
	if len(e) == 0 {
		return nil
	}
	report := &explore.Report{Findings: []explore.Finding{}}
	if err := gob.NewDecoder(bytes.NewReader(e)).Decode(report); err != nil {
		t.Fatal(err)
	}
	return report
}

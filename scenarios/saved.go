package scenarios

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/shell"
)

// goTest is the command that runs one test.
func goTest(name string) string {
	return "go test -run " + shell.Quote(runPattern(name))
}

// runPattern is the value of -run that selects one test.
func runPattern(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN_-]+`)

func savedFolder(test string) string {
	return filepath.Join("testdata", "csisim", unsafeInName.ReplaceAllString(test, "-"))
}

// rerunSaved runs the scenario under each failure that was saved for the test, and reports whether all pass.
func rerunSaved(t testing.TB, subject *search.Search) (passed bool) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(savedFolder(t.Name()), "*.txtar")) // The pattern is well formed.
	passed = true
	for _, file := range files {
		saved, err := script.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		switch result, outdated := subject.Replay(saved); {
		case len(result.Failures) > 0 || result.Undecided != nil && !outdated:
			t.Errorf("the saved failure %s still fails", file)
			reportResult(t, Result(result))
			passed = false
		case outdated:
			// A fix often has that effect, and the search that follows decides.
			t.Logf("%s is undecided: %v", file, result.Undecided)
		}
	}
	return passed
}

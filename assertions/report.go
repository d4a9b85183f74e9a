package assertions

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/sim/trace"
)

// shown bounds each list in a failure.
const shown = 12

// report is the end of every helper. The checks themselves return errors.
func report(c Cluster, err error) bool {
	c.Helper()
	if err != nil {
		c.Errorf("%s", err)
	}
	return err == nil
}

// failure is a headline followed by its evidence.
func failure(headline string, sections ...string) error {
	return errors.New(headline + strings.Join(sections, ""))
}

// section lists the last items under a title, and is empty if there are none.
func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	if len(items) > shown {
		items = append([]string{fmt.Sprintf("… %d earlier", len(items)-shown)}, items[len(items)-shown:]...)
	}
	return "\n" + title + ":\n  " + strings.ReplaceAll(strings.Join(items, "\n"), "\n", "\n  ")
}

// told gives the end of the steps' story.
func told(title string, steps trace.Trace, verbose bool) string {
	var story strings.Builder
	_ = steps.WriteStory(&story, verbose) // A Builder does not fail.
	var rows []string
	for row := range strings.SplitSeq(story.String(), "\n") {
		// Only a wrapped row's continuation is indented past the time column.
		if strings.HasPrefix(row, strings.Repeat(" ", 14)) && len(rows) > 0 {
			rows[len(rows)-1] += "\n" + row
		} else if row != "" {
			rows = append(rows, row)
		}
	}
	return section(title, rows)
}

// history tells the last steps about an object, or the run's last steps if there are none.
func history(c Cluster, ref string) string {
	if parsed, err := trace.ParseRef(ref); err == nil {
		parsed.Kind = tracedKind(c.Trace(), parsed.Kind)
		if text := told("last steps about "+ref, c.Trace().About(parsed), false); text != "" {
			return text
		}
	}
	return lastSteps(c.Trace())
}

func lastSteps(steps trace.Trace) string {
	return told("last steps", slices.DeleteFunc(slices.Clone(steps), func(s trace.Step) bool {
		return s.Kind == trace.Note && s.Verb == "comment"
	}), false)
}

// exchanges tells the picked steps with their outcomes, which later steps may hold.
func exchanges(title string, steps trace.Trace, picked func(*trace.Step) bool) string {
	var kept trace.Trace
	requests := map[int]bool{}
	for _, step := range steps {
		step.Events = nil
		switch {
		case picked(&step):
			requests[step.N] = true
		case isReply(&step) && requests[step.Cause] && step.Failure != nil:
		case slices.ContainsFunc(step.Served, func(served trace.Served) bool { return requests[served.Call] }):
		default:
			continue
		}
		kept = append(kept, step)
	}
	return told(title, kept, true)
}

func isReply(step *trace.Step) bool {
	return step.Kind == trace.APIReply || step.Kind == trace.CSIReply
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}

// withHistory tells an object's history only if the failure is read. A wait that polls an
// assertion throws most failures away.
type withHistory struct {
	error
	cluster Cluster
	ref     string
}

func (w withHistory) Error() string {
	return failure(w.error.Error(), history(w.cluster, w.ref)).Error()
}

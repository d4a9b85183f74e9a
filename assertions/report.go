package assertions

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// maxItems limits each list in a failure message.
const maxItems = 12

// report passes an error, if there is one, to the cluster's Errorf, and returns whether the assertion passed.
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
	if len(items) > maxItems {
		items = append([]string{fmt.Sprintf("… %d earlier", len(items)-maxItems)}, items[len(items)-maxItems:]...)
	}
	return "\n" + title + ":\n  " + strings.ReplaceAll(strings.Join(items, "\n"), "\n", "\n  ")
}

// stepSection prints the last of the steps under a title.
func stepSection(title string, steps trace.Trace, verbose bool) string {
	var text strings.Builder
	_ = steps.WriteStory(&text, verbose) // A Builder does not fail.
	var rows []string
	for row := range strings.SplitSeq(text.String(), "\n") {
		// Only a wrapped row's continuation is indented past the time column.
		if strings.HasPrefix(row, strings.Repeat(" ", 14)) && len(rows) > 0 {
			rows[len(rows)-1] += "\n" + row
		} else if row != "" {
			rows = append(rows, row)
		}
	}
	return section(title, rows)
}

// history prints the last steps about an object, or the run's last steps if there are none.
func history(c Cluster, ref string) string {
	if parsed, err := tracedata.ParseRef(ref); err == nil {
		parsed.Kind = tracedKind(c.Trace(), parsed.Kind)
		if text := stepSection("last steps about "+ref, c.Trace().About(parsed), false); text != "" {
			return text
		}
	}
	return lastSteps(c.Trace())
}

func lastSteps(steps trace.Trace) string {
	return stepSection("last steps", slices.DeleteFunc(slices.Clone(steps), func(s trace.Step) bool {
		return s.Kind == trace.Note && s.Verb == "comment"
	}), false)
}

// requestSection prints the picked steps together with the later steps that hold their outcomes.
func requestSection(title string, steps trace.Trace, picked func(*trace.Step) bool) string {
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
	return stepSection(title, kept, true)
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

// withHistory adds an object's history to an error, but only when the message is read. Most messages never are, because
// a wait polls an assertion until it passes.
type withHistory struct {
	error
	cluster Cluster
	ref     string
}

func (w withHistory) Error() string {
	return failure(w.error.Error(), history(w.cluster, w.ref)).Error()
}

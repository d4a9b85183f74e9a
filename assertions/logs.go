package assertions

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// Logged asserts that a process logged lines that match the regular expressions, in this
// order and each on a later line. They are matched against the text after klog's header.
func Logged(c Cluster, process string, patterns ...string) bool {
	c.Helper()
	return report(c, logged(c, process, patterns))
}

// NotLogged asserts that no line of a process's log matches any of the regular expressions.
func NotLogged(c Cluster, process string, patterns ...string) bool {
	c.Helper()
	lines, expressions, err := prepareLog(c, process, patterns)
	if !reject(c, err) {
		return false
	}
	for i, expression := range expressions {
		if found := grep(lines, expression); len(found) > 0 {
			err = failure(fmt.Sprintf("%s logged %#q %s, want never", process, patterns[i], times(len(found))),
				section("found", texts(found)))
			break
		}
	}
	return report(c, err)
}

func logged(c Cluster, process string, patterns []string) error {
	lines, expressions, err := prepareLog(c, process, patterns)
	if err != nil {
		return err
	}
	next := 0
	for i, expression := range expressions {
		if at := slices.IndexFunc(lines[next:], func(line trace.LogLine) bool {
			return expression.MatchString(line.Text)
		}); at >= 0 {
			next += at + 1
			continue
		}
		if i == 0 {
			return failure(fmt.Sprintf("%s never logged %#q", process, patterns[i]), section("its log", texts(lines)))
		}
		return failure(fmt.Sprintf("%s did not log %#q after %#q (expression %d of %d)",
			process, patterns[i], patterns[i-1], i+1, len(patterns)),
			section("it did earlier", texts(grep(lines, expression))),
			section("its log from the last match on", texts(lines[next-1:min(len(lines), next-1+maxItems)])))
	}
	return nil
}

func prepareLog(c Cluster, process string, patterns []string) ([]trace.LogLine, []*regexp.Regexp, error) {
	if known := processes(c); !slices.Contains(known, process) {
		return nil, nil, noProcess(process, known)
	}
	if len(patterns) == 0 {
		return nil, nil, errors.New("no log lines to look for")
	}
	var expressions []*regexp.Regexp
	for _, pattern := range patterns {
		expression, err := regexp.Compile(pattern)
		if err != nil {
			return nil, nil, err
		}
		expressions = append(expressions, expression)
	}
	return c.Trace().Logs(process), expressions, nil
}

func grep(lines []trace.LogLine, expression *regexp.Regexp) []trace.LogLine {
	return slices.DeleteFunc(slices.Clone(lines), func(line trace.LogLine) bool { return !expression.MatchString(line.Text) })
}

func texts(lines []trace.LogLine) []string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.String()
	}
	return texts
}

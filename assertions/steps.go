package assertions

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// Happened asserts that the selector picks some step, whatever its outcome.
func Happened(c Cluster, selector string) bool {
	c.Helper()
	return InOrder(c, selector)
}

// Never asserts that the selector picks no step.
func Never(c Cluster, selector string) bool {
	c.Helper()
	steps := c.Trace()
	parsed, err := parseSelector(c, selector)
	if err == nil {
		err = checkObject(c, parsed.Object, wildcard(parsed.Verb, "create"))
	}
	if !reject(c, err) {
		return false
	}
	if n := len(pick(steps, parsed.Matches)); n > 0 {
		err = failure(fmt.Sprintf("%q happened %s, want never", selector, times(n)),
			requestSection("found", steps, parsed.Matches))
	}
	return report(c, err)
}

// Failed asserts that a step that the selector picks ended with an API reason such as
// "Conflict" or a gRPC code such as "Aborted". For a request, both what the server or the
// driver answered and what the caller heard count. The code "*" stands for any failure.
func Failed(c Cluster, selector, code string) bool {
	c.Helper()
	steps := c.Trace()
	parsed, err := parseSelector(c, selector)
	if !report(c, err) {
		return false
	}
	picked := map[int]bool{}
	hasCode := func(failure *trace.Failure) bool { return failure != nil && wildcard(code, failure.Code) }
	for i := range steps {
		step := &steps[i]
		if parsed.Matches(step) {
			picked[step.N] = true
		}
		if hasCode(step.Failure) && (picked[step.N] || isReply(step) && picked[step.Cause]) ||
			slices.ContainsFunc(step.Served, func(served trace.Served) bool {
				return picked[served.Call] && hasCode(served.Failure)
			}) {
			return true
		}
	}
	if len(picked) == 0 {
		return report(c, neverHappened(steps, parsed))
	}
	return report(c, failure(fmt.Sprintf("%q happened %s, but never failed with %s", selector, times(len(picked)), code),
		requestSection("found", steps, parsed.Matches)))
}

// InOrder asserts that each selector picks a step after the one before it. Other steps,
// even ones that the selectors pick, may come before, between and after.
func InOrder(c Cluster, selectors ...string) bool {
	c.Helper()
	return report(c, inOrder(c, selectors))
}

func inOrder(c Cluster, texts []string) error {
	steps := c.Trace()
	if len(texts) == 0 {
		return errors.New("no steps to look for")
	}
	selectors := make([]tracedata.Selector, len(texts))
	for i, text := range texts {
		var err error
		if selectors[i], err = parseSelector(c, text); err != nil {
			return err
		}
	}
	next := 0
	for i, selector := range selectors {
		found := pick(steps[next:], selector.Matches)
		if len(found) > 0 {
			next += found[0] + 1
			continue
		}
		if len(pick(steps, selector.Matches)) == 0 {
			return neverHappened(steps, selector)
		}
		return failure(fmt.Sprintf("%q did not happen after %q (step %d)", texts[i], texts[i-1], steps[next-1].N),
			requestSection("the order was", steps, func(step *trace.Step) bool {
				return slices.ContainsFunc(selectors, func(s tracedata.Selector) bool { return s.Matches(step) })
			}))
	}
	return nil
}

// neverHappened builds a failure that shows the closest steps: those of the same process and verb, or else any of that
// process.
func neverHappened(steps trace.Trace, selector tracedata.Selector) error {
	headline := fmt.Sprintf("%q never happened", selector)
	sameVerb := tracedata.Selector{Process: selector.Process, Verb: selector.Verb}
	if near := requestSection("found instead", steps, sameVerb.Matches); near != "" {
		return failure(headline, near)
	}
	own := slices.DeleteFunc(slices.Clone(steps), func(step trace.Step) bool {
		return !wildcard(selector.Process, step.Process) && len(step.Served) == 0 || step.Kind == trace.Note
	})
	if near := stepSection("last steps of "+selector.Process, own, false); near != "" {
		return failure(headline, near)
	}
	return failure(headline, lastSteps(steps))
}

func parseSelector(c Cluster, text string) (tracedata.Selector, error) {
	selector, err := tracedata.ParseSelector(text)
	if err != nil {
		return selector, err
	}
	selector.Object.Kind = tracedKind(c.Trace(), selector.Object.Kind)
	if err := checkSelector(c, selector); err != nil {
		return selector, fmt.Errorf("%q can match no step: %w", strings.TrimSpace(text), err)
	}
	return selector, nil
}

// pick returns the indexes of the steps that match.
func pick(steps trace.Trace, matches func(*trace.Step) bool) []int {
	var indexes []int
	for i := range steps {
		if matches(&steps[i]) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

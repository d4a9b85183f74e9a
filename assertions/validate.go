package assertions

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// The functions in this file refuse names that no step could ever match.

// scenario is the extra that a Cluster of package scenarios offers.
type scenario interface {
	// Processes includes those that have had no reason to start.
	Processes() []string
	// Rejectf ends the run as bad input.
	Rejectf(format string, args ...any)
}

// reject ends the run as bad input if err is set, because a name that cannot occur would make a negative assertion
// always pass. It returns whether err is nil.
func reject(c Cluster, err error) bool {
	c.Helper()
	if s, ok := c.(scenario); ok && err != nil {
		s.Rejectf("%w", err)
	}
	return report(c, err)
}

// tracedKind translates one of kubectl's short names into the trace's name. It leaves a name alone if steps use it,
// as they may for a custom kind.
func tracedKind(steps trace.Trace, name string) string {
	kind, isShort := names.KindWithShortName(name)
	if !isShort || kind.InTrace() == name ||
		slices.ContainsFunc(steps, func(s trace.Step) bool { return s.Object.Kind == name }) {
		return name
	}
	return kind.InTrace()
}

func csiMethods() (methods []string) {
	for _, method := range names.Methods {
		methods = append(methods, method.Name)
	}
	return methods
}

func checkMethod(method string) error {
	if methods := csiMethods(); !slices.Contains(methods, method) {
		return fmt.Errorf("%q is not a CSI method%s", method, suggest.DidYouMean(method, methods))
	}
	return nil
}

func processes(c Cluster) []string {
	steps, seen := c.Trace(), map[string]bool{}
	if s, ok := c.(scenario); ok {
		seen[string(names.User)] = true
		for _, name := range s.Processes() {
			seen[name] = true
		}
	}
	for i := range steps {
		seen[steps[i].Process], seen[steps[i].Peer] = true, true
		for _, line := range steps[i].Logs {
			seen[line.Process] = true
		}
	}
	delete(seen, "")
	return slices.Sorted(maps.Keys(seen))
}

func noProcess(name string, known []string) error {
	return fmt.Errorf("no process %q has run%s\nprocesses: %s", name,
		suggest.DidYouMean(name, known), strings.Join(known, ", "))
}

func checkSelector(c Cluster, selector tracedata.Selector) error {
	steps, known := c.Trace(), processes(c)
	if !slices.ContainsFunc(known, func(name string) bool { return wildcard(selector.Process, name) }) {
		return noProcess(selector.Process, known)
	}
	if err := checkVerb(steps, selector); err != nil {
		return err
	}
	if kind := selector.Object.Kind; slices.Contains(csiMethods(), selector.Verb) &&
		!wildcard(kind, names.Volume) && !wildcard(kind, names.Snapshot) &&
		!slices.ContainsFunc(steps, func(s trace.Step) bool {
			return s.Kind == trace.CSIRequest && wildcard(kind, s.Object.Kind)
		}) {
		return fmt.Errorf("a CSI call is about volume/ID or snapshot/ID, never about a %s", kind)
	}
	return checkKind(c, selector.Object.Kind)
}

func checkVerb(steps trace.Trace, selector tracedata.Selector) error {
	verbs := slices.Concat(names.APIVerbs, names.ProcessVerbs, []string{names.WatchVerb}, csiMethods())
	for i := range steps {
		step := &steps[i]
		if step.Kind != trace.Note && step.Verb != "" && !slices.Contains(verbs, step.Verb) {
			verbs = append(verbs, step.Verb)
		}
		// A driver names its own pause points, so one that was never reached cannot be checked.
		if step.Peer == selector.Process && unicode.IsLower(rune(selector.Verb[0])) {
			return nil
		}
	}
	if slices.ContainsFunc(verbs, func(known string) bool { return wildcard(selector.Verb, known) }) {
		return nil
	}
	return fmt.Errorf("%q is neither an API verb nor a CSI method%s", selector.Verb, suggest.DidYouMean(selector.Verb, verbs))
}

func checkKind(c Cluster, kind string) error {
	steps := c.Trace()
	if short := names.KindNamed(kind).TraceName; short != "" {
		return fmt.Errorf("steps call the kind %q %q", kind, short)
	}
	kinds := []string{names.Volume, names.Snapshot}
	for _, known := range names.Kinds {
		if known.TraceName != "" {
			kinds = append(kinds, known.TraceName)
		}
	}
	matches := func(name string) bool { return wildcard(kind, name) }
	if slices.ContainsFunc(kinds, matches) ||
		slices.ContainsFunc(steps, func(s trace.Step) bool { return matches(s.Object.Kind) }) {
		return nil
	}
	for known := range builtin.Scheme.AllKnownTypes() {
		kinds = append(kinds, strings.ToLower(known.Kind))
	}
	if slices.ContainsFunc(kinds, matches) {
		return nil
	}
	// A custom kind has no steps until somebody uses it.
	if _, ok := c.(scenario); ok {
		if objects, err := c.Objects(kind); err == nil && len(objects) == 0 {
			return nil
		}
	}
	return fmt.Errorf("no step is about the kind %q%s", kind, suggest.DidYouMean(kind, kinds))
}

// wildcard matches one word as a selector does.
func wildcard(pattern, word string) bool {
	return trace.Ref{Kind: pattern}.Matches(trace.Ref{Kind: word})
}

// parseRef reads a reference, and refuses one to an object that cannot occur.
func parseRef(c Cluster, text string) (trace.Ref, error) {
	ref, err := tracedata.ParseRef(text)
	if err != nil {
		return ref, err
	}
	ref.Kind = tracedKind(c.Trace(), ref.Kind)
	if err := checkKind(c, ref.Kind); err != nil {
		return ref, err
	}
	return ref, checkObject(c, ref, false)
}

package compare

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Known is a difference that is understood and accepted. Each field but Reason is a regular
// expression, and an empty one matches anything.
type Known struct {
	Reason                       string
	Place, Path, Real, Simulated string
}

func (k Known) covers(place string, d Difference) bool {
	matches := func(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }
	return matches(k.Place, place) && matches(k.Path, d.Path) && matches(k.Real, d.Real) && matches(k.Simulated, d.Simulated)
}

// Tally counts the results of one sort of comparison.
type Tally struct {
	// Subject says what is counted, in the plural.
	Subject string
	// Known lists the differences that do not fail the run.
	Known []Known

	same, explained, different int
	reasons                    map[string]int
}

// Unexplained drops the differences that are known.
func (t *Tally) Unexplained(place string, differences []Difference) []Difference {
	return slices.DeleteFunc(slices.Clone(differences), func(d Difference) bool {
		return slices.ContainsFunc(t.Known, func(k Known) bool { return k.covers(place, d) })
	})
}

// Count records one comparison, and describes its unexplained differences if it has any.
func (t *Tally) Count(place string, differences []Difference) (report string) {
	unexplained := t.Unexplained(place, differences)
	switch {
	case len(differences) == 0:
		t.same++
	case len(unexplained) == 0:
		t.explained++
		if t.reasons == nil {
			t.reasons = map[string]int{}
		}
		for _, known := range t.Known {
			if slices.ContainsFunc(differences, func(d Difference) bool { return known.covers(place, d) }) {
				t.reasons[known.Reason]++
			}
		}
	default:
		t.different++
		return describe(place, unexplained)
	}
	return ""
}

func describe(place string, differences []Difference) string {
	const most = 8
	text := fmt.Sprintf("DIFFERENT %s\n", place)
	for _, d := range differences[:min(len(differences), most)] {
		text += fmt.Sprintf("  %s\n    real:      %s\n    simulated: %s\n", d.Path, d.Real, d.Simulated)
	}
	if len(differences) > most {
		text += fmt.Sprintf("  and %d more\n", len(differences)-most)
	}
	return text
}

// Passed reports whether every difference was known.
func (t *Tally) Passed() bool { return t.different == 0 }

// String gives the agreement figures, and how often each known difference was met.
func (t *Tally) String() string {
	lines := []string{fmt.Sprintf("%s: %d compared, %d the same, %d with known differences, %d different",
		t.Subject, t.same+t.explained+t.different, t.same, t.explained, t.different)}
	for _, reason := range slices.Sorted(maps.Keys(t.reasons)) {
		lines = append(lines, fmt.Sprintf("  %5d × %s", t.reasons[reason], reason))
	}
	return strings.Join(lines, "\n")
}

package explore

import "slices"

// Coverage says what one run, or all the runs of a report, put to the test and what they did not.
type Coverage struct {
	// Judged counts the cases that each check looked at. NotChecked says why a check had none.
	Judged     map[string]int    `json:"judged,omitempty"`
	NotChecked map[string]string `json:"notChecked,omitempty"`
	// Undecidable names the checks of NotChecked that need more than the driver tells. They stay
	// unchecked even if another run, which did not get as far, had a case for them.
	Undecidable []string `json:"undecidable,omitempty"`
	// Exercised counts, for each thing that the user brought, the runs that made it do something.
	// A zero leaves the verdict undecided.
	Exercised map[string]int `json:"exercised,omitempty"`
	// NotSimulated lists what in the input bears on storage and had no effect here.
	NotSimulated []string `json:"notSimulated"`
	// Doubts are further reasons for which a report without a failure is undecided.
	Doubts []string `json:"doubts,omitempty"`
}

func (c *Coverage) addCoverage(more Coverage) {
	c.Judged = addCounts(c.Judged, more.Judged)
	c.Exercised = addCounts(c.Exercised, more.Exercised)
	c.NotSimulated = union(c.NotSimulated, more.NotSimulated)
	c.Doubts = union(c.Doubts, more.Doubts)
	for check, reason := range more.NotChecked {
		if c.NotChecked == nil {
			c.NotChecked = map[string]string{}
		}
		if c.NotChecked[check] == "" || slices.Contains(more.Undecidable, check) && !slices.Contains(c.Undecidable, check) {
			c.NotChecked[check] = reason
		}
	}
	c.Undecidable = union(c.Undecidable, more.Undecidable)
	for _, check := range c.Undecidable {
		delete(c.Judged, check)
	}
	for check := range c.NotChecked {
		if c.Judged[check] > 0 {
			delete(c.NotChecked, check)
		}
	}
}

func (c *Coverage) unexercised() []string {
	return slices.DeleteFunc(sortedKeys(c.Exercised), func(what string) bool { return c.Exercised[what] > 0 })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

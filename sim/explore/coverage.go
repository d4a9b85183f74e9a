package explore

import (
	"maps"
	"slices"
)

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
	// Sites has an entry for each write, call and pause point of the user's own code, such as "driver CreateVolume".
	Sites map[string]Site `json:"sites,omitempty"`
	// NoFaults is true if the runs differed only in the order of their steps.
	NoFaults bool `json:"noFaults,omitempty"`
	// NotSimulated lists what in the input bears on storage and had no effect here.
	NotSimulated []string `json:"notSimulated"`
	// Doubts are further reasons for which a report without a failure is undecided.
	Doubts []string `json:"doubts,omitempty"`
}

func (c *Coverage) unexercised() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Exercised)), func(what string) bool { return c.Exercised[what] > 0 })
}

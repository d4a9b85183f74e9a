package campaign

import (
	"slices"

	"github.com/csisim/csisim/sim/explore"
)

func addCoverage(c *explore.Coverage, more explore.Coverage) {
	c.Judged = addCounts(c.Judged, more.Judged)
	c.Exercised = addCounts(c.Exercised, more.Exercised)
	c.NoFaults = c.NoFaults || more.NoFaults
	for name, site := range more.Sites {
		if c.Sites == nil {
			c.Sites = map[string]explore.Site{}
		}
		sum := c.Sites[name]
		c.Sites[name] = explore.Site{
			Reached: sum.Reached + site.Reached, Failed: sum.Failed + site.Failed,
			Delayed: sum.Delayed + site.Delayed, Crashed: sum.Crashed + site.Crashed,
		}
	}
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

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Package progress words how far an exhaustive search has come, for the command and for go test.
package progress

import (
	"fmt"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/campaign"
)

// Estimate says how many runs have been tried of how many, and how long the rest will take. It is "" until that is known.
func Estimate(p campaign.Progress) string {
	if p.Total == 0 || p.Runs == 0 {
		return ""
	}
	total, about := max(p.Total, p.Runs), ""
	if p.Estimated {
		about = "about "
	}
	return fmt.Sprintf("%d of %s%d runs, %s left", p.Runs, about, total, roughly(p.Elapsed.Seconds()*float64(total-p.Runs)/float64(p.Runs)))
}

// roughly takes seconds, because a deep search can outlast what a Duration holds.
func roughly(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.0f h", seconds/hour)
	}
	return fmt.Sprintf("%.0f days", seconds/day)
}

// Bar draws the share of the runs that have been tried. The total must be known.
func Bar(p campaign.Progress) string {
	const width = 16
	full := width * p.Runs / max(p.Total, p.Runs)
	return "[" + strings.Repeat("#", full) + strings.Repeat("-", width-full) + "]"
}

// firstLine is how long the rate is measured before it is first logged.
const firstLine = 5 * time.Second

// Lines is a campaign's Progress for a log. It writes a line after a few seconds, and then at most one a minute.
func Lines(write func(line string)) func(campaign.Progress) {
	// The first findings come early, and shrinking them takes every worker. So the rate is measured from after that.
	var from campaign.Progress
	due := firstLine
	return func(p campaign.Progress) {
		if p.Shrinking > 0 && due < time.Minute {
			from, due = p, p.Elapsed+firstLine
		}
		if p.Total == 0 || p.Runs == from.Runs || p.Elapsed < due {
			return
		}
		due = p.Elapsed + time.Minute
		p.Elapsed = (p.Elapsed - from.Elapsed) / time.Duration(p.Runs-from.Runs) * time.Duration(p.Runs)
		write(fmt.Sprintf("tried %s, %d found", Estimate(p), p.Findings))
	}
}

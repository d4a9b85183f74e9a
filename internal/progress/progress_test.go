package progress

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/internal/campaign"
)

func TestLinesComeSoonAndThenEachMinute(t *testing.T) {
	var lines []string
	show := Lines(func(line string) { lines = append(lines, line) })
	show(campaign.Progress{Runs: 5, Elapsed: time.Second / 2})
	for second := 1; second <= 130; second++ {
		show(campaign.Progress{Runs: 10 * second, Total: 1500, Estimated: second < 100, Findings: 1, Elapsed: time.Duration(second) * time.Second})
	}
	assert.Equal(t, []string{
		"tried 50 of about 1500 runs, 2 min left, 1 found",
		"tried 650 of about 1500 runs, 85 s left, 1 found",
		"tried 1250 of 1500 runs, 25 s left, 1 found",
	}, lines)
}

func TestEstimatesThatAreFarOff(t *testing.T) {
	low := campaign.Progress{Runs: 20, Total: 10, Estimated: true, Elapsed: time.Second}
	assert.Equal(t, "[################] 20 of about 20 runs, 0 s left", Bar(low)+" "+Estimate(low))
	huge := campaign.Progress{Runs: 1, Total: math.MaxInt32, Elapsed: 24 * time.Hour}
	assert.Equal(t, "[----------------] 1 of 2147483647 runs, 2147483646 days left", Bar(huge)+" "+Estimate(huge))
}

func TestTheFirstEstimateLeavesOutTheShrinking(t *testing.T) {
	var lines []string
	show := Lines(func(line string) { lines = append(lines, line) })
	show(campaign.Progress{Runs: 2, Total: 1002, Shrinking: 1, Elapsed: 10 * time.Second})
	show(campaign.Progress{Runs: 502, Total: 1002, Elapsed: 15 * time.Second})
	assert.Equal(t, []string{"tried 502 of 1002 runs, 5 s left, 0 found"}, lines)
}

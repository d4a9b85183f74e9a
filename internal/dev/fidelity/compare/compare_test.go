package compare

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDifferencesTellEmptyFromAbsent(t *testing.T) {
	real, simulated := Facts{}, Facts{}
	real.Add("pv", map[string]any{"class": "", "modes": []any{"RWO"}, "size": 1.0, "labels": map[string]any{}})
	simulated.Add("pv", map[string]any{"modes": []any{"RWO", "RWX"}, "size": 1.0})

	assert.Equal(t, []Difference{
		{"pv.class", `""`, Absent}, {"pv.labels", "{}", Absent}, {"pv.modes[1]", Absent, "RWX"},
	}, Differences(real, simulated))
}

func TestOnlyListedDifferencesPass(t *testing.T) {
	tally := &Tally{Subject: "States", Known: []Known{{Reason: "a race", Path: "^event", Simulated: "absent"}}}
	listed := Difference{"event pvc/data", "recorded", Absent}

	assert.Empty(t, tally.Count("first", nil))
	assert.Empty(t, tally.Count("second", []Difference{listed}))
	assert.True(t, tally.Passed())

	report := tally.Count("third", []Difference{listed, {"event pv/one", Absent, "recorded"}})
	assert.Equal(t, "DIFFERENT third\n  event pv/one\n    real:      (absent)\n    simulated: recorded\n", report)
	assert.False(t, tally.Passed())
	assert.Equal(t, "States: 3 compared, 1 the same, 1 with known differences, 1 different\n      1 × a race", tally.String())
}

package trace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/sim/trace"
)

func TestLogs(t *testing.T) {
	steps := append(provisioning(), trace.Step{Logs: []trace.LogLine{
		{Process: "attacher", Text: "other"},
		{Time: 25 * time.Hour, Process: "provisioner", Error: true, Source: "a.go:1", Text: "bad\x1b\n"},
	}})
	var text strings.Builder
	require.NoError(t, steps.WriteLogs(&text, "provisioner"))
	assert.Equal(t, `I0101 00:00:00.013000       1 controller.go:228] "Started" claim="<data>"
E0102 01:00:00.000000       1 a.go:1] bad\x1b
`, text.String())
}

func TestStepString(t *testing.T) {
	step := trace.Step{
		N: 8, Time: time.Second, Kind: trace.APIReply, Process: "binder", Verb: "update", Object: claimRef,
		Failure: &trace.Failure{Code: "Conflict", Message: "two\nlines"},
	}
	assert.Equal(t, "#8 1s api-reply binder update pvc/data Conflict: two lines", step.String())
}

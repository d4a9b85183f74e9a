package sidecar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// requestTimes gives when each request was sent, if a sidecar sends five for pods and one for a Lease side by side.
func requestTimes(t *testing.T, arguments ...string) map[string]time.Duration {
	t.Helper()
	set, err := parse(arguments...)
	require.NoError(t, err)
	program := sidecar.NewProgram(set, func(p *sim.Process) {
		for _, name := range []string{"e", "d", "c", "b", "a"} {
			p.Go(func() { _, _ = p.Client().CoreV1().Pods("default").Get(p.Context(), name, metav1.GetOptions{}) })
		}
		_, _ = p.Client().CoordinationV1().Leases("default").Get(p.Context(), "lock", metav1.GetOptions{})
	})
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("sidecar", program.Main)
		w.Start("sidecar")
		w.Settle()
	})
	times := map[string]time.Duration{}
	for _, step := range result.Trace {
		if step.Kind == trace.APIRequest {
			times[step.Object.Name] = step.Time.Round(100 * time.Millisecond)
		}
	}
	return times
}

func TestRequestsAreLimitedOnlyIfAFlagSaysSo(t *testing.T) {
	unlimited := map[string]time.Duration{"a": 0, "b": 0, "c": 0, "d": 0, "e": 0, "lock": 0}
	assert.Equal(t, unlimited, requestTimes(t))
	assert.Equal(t, unlimited, requestTimes(t, "--kube-api-qps=-1", "--kube-api-burst=1"))
	assert.Equal(t, map[string]time.Duration{"a": 0, "b": 0, "c": 2 * time.Second, "d": 4 * time.Second, "e": 6 * time.Second, "lock": 0},
		requestTimes(t, "--kube-api-qps=0.5", "--kube-api-burst=2"))
	assert.Equal(t, 200*time.Millisecond, requestTimes(t, "--kube-api-burst=4")["e"])
}

func TestALimitThatAllowsNothingIsRefused(t *testing.T) {
	for _, argument := range []string{"--kube-api-qps=0", "--kube-api-qps=NaN", "--kube-api-burst=0"} {
		_, err := parse(argument)
		assert.ErrorContains(t, err, "must be", argument)
	}
}

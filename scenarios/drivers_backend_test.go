package scenarios_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// silentHost leaves it to Driver.Backend to tell what a mock does.
type silentHost struct{ driver.Host }

func (silentHost) Report(trace.Effect) {}

// losingAttachments runs a pod on a backend whose timer detaches every disk after a delay, and then lets time pass.
func losingAttachments(delay, advance time.Duration, podRunsAt *time.Duration) func(*scenarios.Cluster) {
	return func(c *scenarios.Cluster) {
		var lost atomic.Bool
		mock := driver.NewMock(driver.MockConfig{NoTopology: true})
		mock.AddNode("node-1")
		mock.AddNode("node-2")
		d := mock.Driver()
		controller := d.Controller
		d.Controller, d.Node = func(host driver.Host) csi.ControllerServer { return controller(silentHost{host}) }, nil
		d.Backend = func() driver.State {
			if lost.Load() {
				return driver.State{Volumes: mock.Volumes()}
			}
			return driver.State{Volumes: mock.Volumes(), Attachments: mock.Attachments()}
		}
		c.Install(d)
		c.ApplyFile("testdata/claim.yaml")
		c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
  containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]}}`)
		c.Settle()
		*podRunsAt = time.Since(tracedata.Epoch)
		if delay > 0 {
			time.AfterFunc(delay, func() { lost.Store(true) })
		}
		if advance > 0 {
			c.Advance(advance)
		}
	}
}

func TestABackendsTimerIsSeenWhenItFires(t *testing.T) {
	for _, test := range []struct{ delay, advance time.Duration }{
		{5 * time.Second, 0}, {40 * time.Minute, 0}, {3 * time.Second, 10 * time.Minute},
	} {
		var start time.Duration
		result := scenarios.Play(losingAttachments(test.delay, test.advance, &start))
		require.NoError(t, result.Undecided)
		require.NotEmpty(t, result.Failures, test)
		assert.Contains(t, result.Failures[0], "attachment-mismatch")
		at := slices.IndexFunc(result.Trace, func(step trace.Step) bool {
			return slices.ContainsFunc(step.Effects, func(effect trace.Effect) bool { return effect.Op == trace.Detached })
		})
		require.GreaterOrEqual(t, at, 0, test)
		assert.InEpsilon(t, test.delay, result.Trace[at].Time-start, 0.11, test)
	}
}

func TestAQuietBackendAddsNothingToTheTrace(t *testing.T) {
	var start time.Duration
	result := scenarios.Run(t, losingAttachments(0, 0, &start))
	assert.Less(t, result.Trace[len(result.Trace)-1].Time, start+time.Minute)
}

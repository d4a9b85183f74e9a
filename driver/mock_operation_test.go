package driver_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

// mockLifecycle takes volume "1" through its lifecycle, one call at a time.
var mockLifecycle = []struct {
	method, pause string
	effects       []trace.Op
	call          func(*fixture) error
}{
	{
		"CreateVolume", "creating data", []trace.Op{trace.Creating, trace.Created},
		func(r *fixture) error { return r.create("data") },
	},
	{
		"ControllerPublishVolume", "attaching 1", []trace.Op{trace.Attached},
		func(r *fixture) error { return r.attach("1", "node-1") },
	},
	{"NodeStageVolume", "staging 1", []trace.Op{trace.Staged}, func(r *fixture) error { return r.stage("1") }},
	{
		"NodePublishVolume", "publishing 1", []trace.Op{trace.Published},
		func(r *fixture) error { return r.publish("1", "/pod") },
	},
	{
		"NodeUnpublishVolume", "unpublishing 1", []trace.Op{trace.Unpublished},
		func(r *fixture) error { return r.unpublish("1", "/pod") },
	},
	{"NodeUnstageVolume", "unstaging 1", []trace.Op{trace.Unstaged}, func(r *fixture) error { return r.unstage("1") }},
	{
		"ControllerUnpublishVolume", "detaching 1", []trace.Op{trace.Detached},
		func(r *fixture) error { return r.detach("1", "node-1") },
	},
	{"DeleteVolume", "deleting 1", []trace.Op{trace.Deleted}, func(r *fixture) error { return r.delete("1") }},
}

func slowConfig() driver.MockConfig {
	config := driver.MockConfig{FirstVolumeID: 1, Latency: map[string]time.Duration{}}
	for _, stage := range mockLifecycle {
		config.Latency[stage.method] = time.Minute
	}
	return config
}

func TestMockTakesNoTimeAndNoPauseByDefault(t *testing.T) {
	withFixture(t, driver.MockConfig{FirstVolumeID: 1}, func(t *testing.T, r *fixture) {
		start := time.Now()
		for _, stage := range mockLifecycle {
			require.NoError(t, stage.call(r))
			require.NoError(t, stage.call(r))
			assert.Equal(t, stage.effects[len(stage.effects)-1:], opsOf(r.drain()), stage.method)
		}
		assert.Zero(t, time.Since(start))
		assert.Empty(t, r.pauses)
	})
}

func TestMockWorksPastTheDeadlineAndAbortsRetries(t *testing.T) {
	withFixture(t, slowConfig(), func(t *testing.T, r *fixture) {
		for i, stage := range mockLifecycle {
			var cancel context.CancelFunc
			r.ctx, cancel = context.WithTimeout(t.Context(), 10*time.Second)
			first := inBackground(func() error { return stage.call(r) })
			time.Sleep(11 * time.Second)
			cancel()
			r.ctx = t.Context()
			assertCode(t, codes.Aborted, stage.call(r))
			require.NoError(t, <-first)
			require.NoError(t, stage.call(r))
			assert.Equal(t, stage.effects, opsOf(r.drain()))
			assert.Equal(t, []string{stage.pause}, r.pauses[i:])
		}
	})
}

func TestMockResumesAfterACrash(t *testing.T) {
	withFixture(t, slowConfig(), func(t *testing.T, r *fixture) {
		for _, stage := range mockLifecycle {
			start := time.Now()
			// The second process dies too, while it waits for the first one's work.
			for range 2 {
				call := inBackground(func() error { return stage.call(r) })
				time.Sleep(20 * time.Second)
				r.crash()
				assertCode(t, codes.Unavailable, <-call)
				r.start()
			}
			retry := inBackground(func() error { return stage.call(r) })
			assertCode(t, codes.Aborted, stage.call(r))
			require.NoError(t, <-retry)
			assert.Equal(t, time.Minute, time.Since(start), stage.method)
			assert.Equal(t, stage.effects, opsOf(r.drain()))
		}
	})
}

func TestMockUndoesWhatADeadProcessBegan(t *testing.T) {
	for i, stage := range mockLifecycle[:4] {
		withFixture(t, slowConfig(), func(t *testing.T, r *fixture) {
			for _, earlier := range mockLifecycle[:i] {
				require.NoError(t, earlier.call(r))
			}
			r.drain()
			call := inBackground(func() error { return stage.call(r) })
			r.crash()
			assertCode(t, codes.Unavailable, <-call)
			r.start()
			inverse := mockLifecycle[len(mockLifecycle)-1-i]
			require.NoError(t, inverse.call(r))
			assert.Equal(t, append(stage.effects, inverse.effects...), opsOf(r.drain()))
		})
	}
}

func TestMockStartsNothingWhenDeadOrLate(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		late, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		assertCode(t, codes.DeadlineExceeded, errorOf(r.controller.CreateVolume(late, r.request("data"))))
		r.crash()
		assertCode(t, codes.Unavailable, r.create("data"))
		assert.Empty(t, r.Volumes())
	})
}

func TestMockHasNoFinalErrorAfterAFailedPoll(t *testing.T) {
	withFixture(t, driver.MockConfig{FirstVolumeID: 1, PausePoints: true}, func(t *testing.T, r *fixture) {
		r.gate = make(chan error)
		for _, stage := range mockLifecycle {
			call := inBackground(func() error { return stage.call(r) })
			r.gate <- status.Error(codes.Internal, "poll failed")
			err := <-call
			assertCode(t, codes.Unavailable, err)
			require.ErrorContains(t, err, "poll failed")
			require.NoError(t, stage.call(r))
			assert.Equal(t, stage.effects, opsOf(r.drain()))
		}
	})
}

func TestMockEndsPausedOperationsInOrderAtACrash(t *testing.T) {
	withFixture(t, driver.MockConfig{PausePoints: true}, func(t *testing.T, r *fixture) {
		r.gate = make(chan error)
		for i := range 20 {
			inBackground(func() error { return r.create(strconv.Itoa(i)) })
		}
		r.drain()
		r.crash()
		effects := r.drain()
		require.Len(t, effects, 20)
		for i, effect := range effects {
			assert.Equal(t, strconv.Itoa(i), effect.Name)
		}
	})
}

func TestMockKeepsLimitsUnderOverlap(t *testing.T) {
	config := slowConfig()
	config.Capacity, config.AttachLimit = 20, 1
	withFixture(t, config, func(t *testing.T, r *fixture) {
		r.mustCreate("a")
		second := inBackground(func() error { return r.create("b") })
		assert.True(t, r.Volumes()[1].Creating)
		assertCode(t, codes.ResourceExhausted, r.create("c"))
		require.NoError(t, <-second)

		first := inBackground(func() error { return r.attach("1", "node-1") })
		time.Sleep(time.Second)
		assertCode(t, codes.ResourceExhausted, r.attach("2", "node-1"))
		require.NoError(t, <-first)
		assert.Equal(t, []driver.Attachment{{Volume: "1", NodeID: "node-1"}}, r.Attachments())
	})
}

func TestMockAbortsOperations(t *testing.T) {
	withFixture(t, slowConfig(), func(t *testing.T, r *fixture) {
		require.NoError(t, r.attach(r.mustCreate("data"), "node-1"))
		staging := inBackground(func() error { return r.stage("1") })
		creating := inBackground(func() error { return r.create("other") })
		r.drain()
		require.NoError(t, r.RebootNode("node-1"))
		require.NoError(t, r.RemoveVolume("2"))
		assertCode(t, codes.Aborted, <-staging)
		assertCode(t, codes.Aborted, <-creating)
		assert.Len(t, r.drain(), 1, "only the removal is reported")
		time.Sleep(time.Hour)
		assert.Empty(t, r.drain())
	})
}

// The bubble panics if a goroutine is left behind.
func TestMockLetsARunEndDuringAnOperation(t *testing.T) {
	withFixture(t, slowConfig(), func(t *testing.T, r *fixture) {
		inBackground(func() error { return r.create("data") })
		assert.Equal(t, []trace.Op{trace.Creating}, opsOf(r.drain()))
	})
}

func TestMockDelaysQueries(t *testing.T) {
	withFixture(t, driver.MockConfig{
		Latency: map[string]time.Duration{"NodeGetInfo": time.Second},
	}, func(t *testing.T, r *fixture) {
		start := time.Now()
		require.NoError(t, errorOf(r.nodes["node-1"].NodeGetInfo(r.ctx, &csi.NodeGetInfoRequest{})))
		assert.Equal(t, time.Second, time.Since(start))
	})
}

//go:build unix

package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// refusing answers the calls of one type with a code: the first so many, or with a negative count all.
func refusing[Request any](code codes.Code, count int32) meddler {
	var calls atomic.Int32
	return func(_ context.Context, request any, handle func() (any, error)) (any, error) {
		if _, ok := request.(Request); ok && (calls.Add(1) <= count || count < 0) {
			return nil, status.Error(code, "the backend is busy")
		}
		return handle()
	}
}

// unready says so of a snapshot, as often as refusing would refuse.
func unready(count int32) meddler {
	var calls atomic.Int32
	return func(_ context.Context, _ any, handle func() (any, error)) (any, error) {
		response, err := handle()
		if cut, ok := response.(*csi.CreateSnapshotResponse); ok && err == nil && (calls.Add(1) <= count || count < 0) {
			cut.Snapshot.ReadyToUse = false
		}
		return response, err
	}
}

// slowCalls is more than a sidecar or the kubelet makes before settle gives up on it.
const slowCalls = 12

const (
	podRuns = "apply all.yaml\nsettle\nexpect phase pod/web Running\n-- all.yaml --\n" + retainingClass + dataClaim + webPod

	snapshotIsReady = `apply all.yaml
settle
apply snapshot.yaml
settle
expect field vs/backup {.status.readyToUse} true
-- all.yaml --
` + retainingClass + dataClaim + `-- snapshot.yaml --
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, metadata: {name: cold}, driver: disks.example.com, deletionPolicy: Delete}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: backup},
  spec: {volumeSnapshotClassName: cold, source: {persistentVolumeClaimName: data}}}
`
)

func TestADriverAtWorkIsWaitedFor(t *testing.T) {
	for name, test := range map[string]struct {
		meddle meddler
		script string
	}{
		"snapshot":  {unready(slowCalls), snapshotIsReady},
		"create":    {refusing[*csi.CreateVolumeRequest](codes.Aborted, slowCalls), podRuns},
		"attach":    {refusing[*csi.ControllerPublishVolumeRequest](codes.DeadlineExceeded, slowCalls), podRuns},
		"stage":     {refusing[*csi.NodeStageVolumeRequest](codes.FailedPrecondition, slowCalls), podRuns},
		"publish":   {refusing[*csi.NodePublishVolumeRequest](codes.Unavailable, slowCalls), podRuns},
		"clean-up":  {refusing[*csi.DeleteVolumeRequest](codes.FailedPrecondition, slowCalls), podRuns},
		"first use": {refusing[*csi.ProbeRequest](codes.FailedPrecondition, 3), podRuns},
	} {
		d := startDriver(t, test.meddle)
		exit, _, stderr := d.csisim(test.script, "run -")
		assert.Equal(t, exitPassed, exit, "%s: %s", name, stderr)
		d.assertEmpty()
	}
}

func TestTheStoryDoesNotDependOnHowSlowTheDriverIs(t *testing.T) {
	var stories []string
	for _, count := range []int32{1, 6} {
		exit, stdout, stderr := startDriver(t, unready(count)).csisim(snapshotIsReady, "run -")
		require.Equal(t, exitPassed, exit, stderr)
		stories = append(stories, stdout)
	}
	assert.Equal(t, stories[0], stories[1])
}

func TestPastTheBoundTheVerdictSaysSo(t *testing.T) {
	for _, test := range []struct {
		meddle       meddler
		script, says string
		exit         int
	}{
		{unready(-1), snapshotIsReady, `UNDECIDED: .*still answered CreateSnapshot with "not ready" after 1s of real time.*--call-timeout`, exitUndecided},
		{unready(-1), strings.Replace(snapshotIsReady, "expect", "# expect", 1), `UNDECIDED: .*still answered CreateSnapshot`, exitUndecided},
		{refusing[*csi.NodeStageVolumeRequest](codes.FailedPrecondition, -1), podRuns,
			`(?s)FAIL: .*still answered NodeStageVolume with FailedPrecondition after 250ms of real time`, exitFailed},
		{refusing[*csi.ProbeRequest](codes.Unavailable, -1), podRuns, `UNDECIDED: .*still answered Probe with Unavailable after 1s`, exitUndecided},
		{refusing[*csi.DeleteVolumeRequest](codes.Aborted, -1), podRuns, `UNDECIDED: .*still at work.* left volume`, exitUndecided},
	} {
		exit, stdout, stderr := startDriver(t, test.meddle).csisim(test.script, "run - --call-timeout 1s")
		assert.Equal(t, test.exit, exit, stderr)
		assert.Regexp(t, test.says, stdout+stderr)
	}
}

func TestNamesStayWithinWhatBackendsTake(t *testing.T) {
	d := startDriver(t, func(_ context.Context, request any, handle func() (any, error)) (any, error) {
		if named, ok := request.(interface{ GetName() string }); ok && (len(named.GetName()) > 63 || !strings.HasPrefix(named.GetName(), "csisim-")) {
			return nil, status.Error(codes.InvalidArgument, fmt.Sprintf("bad name %q", named.GetName()))
		}
		return handle()
	})
	// From the tenth run on, the prefix is longer.
	exit, stdout, stderr := d.csisim(snapshotIsReady, "explore - --no-faults --runs 12 --out=")
	assert.Equal(t, exitPassed, exit, stdout+stderr)
	assert.NotContains(t, stdout, "InvalidArgument")
}

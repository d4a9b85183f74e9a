//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/campaign"
)

// background is a campaign in a process group of its own, as a shell would start it.
type background struct {
	*exec.Cmd
	t      *testing.T
	stdout strings.Builder
	stderr *bufio.Reader
}

// startShrinking starts a campaign, and waits until its toy is shrinking a finding.
func startShrinking(t *testing.T, kind, jobs string) *background {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	b := &background{Cmd: exec.CommandContext(ctx, self, "explore", "-", "--time", "1h", "--json", "--jobs", jobs), t: t}
	b.Dir, b.Stdin, b.Stdout = t.TempDir(), strings.NewReader("toy "+kind), &b.stdout
	b.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	read, write, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = read.Close() })
	require.NoError(t, read.SetDeadline(time.Now().Add(time.Minute)))
	b.Stderr, b.stderr = write, bufio.NewReader(read)
	require.NoError(t, b.Start())
	require.NoError(t, write.Close())
	b.hear("shrinking\n")
	return b
}

func (b *background) hear(want string) {
	line, err := b.stderr.ReadString('\n')
	require.NoError(b.t, err)
	require.Equal(b.t, want, line)
}

func (b *background) controlC() { _ = syscall.Kill(-b.Process.Pid, syscall.SIGINT) }

// end also waits for the workers: they share the pipe, which ends only with the last of them.
func (b *background) end() (stderr string) {
	rest, err := io.ReadAll(b.stderr)
	require.NoError(b.t, err, "a process is still running")
	require.Error(b.t, b.Wait())
	return string(rest)
}

func TestControlCKeepsWhatWasFound(t *testing.T) {
	for _, jobs := range []string{"1", "2"} {
		b := startShrinking(t, "patient", jobs)
		b.controlC()
		assert.NotContains(t, b.end(), "shrinking", "the worker died and started again")
		assert.Equal(t, exitFailed, b.ProcessState.ExitCode())
		assert.True(t, decodeReport(t, b.stdout.String()).Interrupted)
		assert.FileExists(t, filepath.Join(b.Dir, "csisim-findings", "volume-leak-forgot-it.txtar"))
	}
}

func TestASecondControlCKills(t *testing.T) {
	b := startShrinking(t, "deaf", "2")
	b.controlC()
	b.hear("stopped\n")
	b.controlC()
	b.end()
	assert.Equal(t, "signal: interrupt", b.ProcessState.String())
}

func TestWorkersDoNotOutliveAKilledCampaign(t *testing.T) {
	b := startShrinking(t, "deaf", "2")
	require.NoError(t, b.Process.Kill())
	b.end()
	assert.Equal(t, "signal: killed", b.ProcessState.String())
}

func TestAnInterruptedSearchIsUndecided(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c := campaign.Campaign{Subject: toy("clean"), Time: time.Hour, Jobs: 1, Progress: func(p campaign.Progress) {
		if p.Runs > 0 {
			interrupt()
		}
	}}
	report, err := c.Run(ctx)
	require.NoError(t, err)
	command := exploreCommand()
	command.SetOut(io.Discard)
	exit, _ := errors.AsType[exitError](printReport(command, report, report, true, nil))
	assert.Equal(t, exitUndecided, exit.status)
}

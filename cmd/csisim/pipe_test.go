//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAClosedPipeEndsQuietly(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	d, folder := startDriver(t, nil), t.TempDir()
	for line, says := range map[string]string{
		"run provisioning":                      "^$",
		"serve --kubeconfig sim.yaml":           "^$",
		"run lifecycle --endpoint " + d.address: "^(csisim: .*\n)+$",
	} {
		read, write, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, read.Close())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var stderr strings.Builder
		command := exec.CommandContext(ctx, self, strings.Fields(line)...)
		command.Dir, command.Stdout, command.Stderr = folder, write, &stderr
		require.Error(t, command.Run(), line)
		cancel()
		require.NoError(t, write.Close())

		ended := command.ProcessState.Sys().(syscall.WaitStatus)
		assert.True(t, ended.Signal() == syscall.SIGPIPE || ended.ExitStatus() == exitClosedPipe, "%s: %s", line, command.ProcessState)
		assert.Regexp(t, says, stderr.String(), line)
		assert.NotContains(t, stderr.String(), "broken pipe", line)
	}
	assert.NoFileExists(t, filepath.Join(folder, "sim.yaml"))
	d.assertEmpty()
}

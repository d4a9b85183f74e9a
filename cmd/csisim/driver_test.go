//go:build unix

package main

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMockOnASocket(t *testing.T) {
	path := socketPath(t)
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	require.NoError(t, err)
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())
	address := "unix://" + path

	command, output := startCommand(t, "driver", "--endpoint", address, "files.example.com", "--no-attach")
	readUntil(t, output, "Serving files.example.com")
	exit, _, stderr := csisim("", "driver", "--endpoint", address)
	assert.Equal(t, exitBadInput, exit)
	assert.Contains(t, stderr, "is in use")

	exit, stdout, stderr := csisim(dataClaim+webPod+"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: mock.csi.io}",
		"run", "-", "--endpoint", address)
	assert.Equal(t, exitPassed, exit, stderr)
	assert.Contains(t, stdout, "NodePublishVolume")
	assert.NotContains(t, stdout, "ControllerPublishVolume")

	require.NoError(t, command.Process.Signal(os.Interrupt))
	exit, rest := endOf(t, command, output)
	assert.Equal(t, exitPassed, exit)
	assert.Equal(t, "Stopped. Volumes: 0, attachments: 0, mounts: 0, snapshots: 0.\n", rest)
	assert.NoFileExists(t, path)
}

func TestTheMockRefusesBadInput(t *testing.T) {
	file, free := manifestFile(t, "mine"), socketPath(t)
	for says, arguments := range map[string][]string{
		"usage":                            {},
		"is not a socket":                  {"--endpoint", "unix://" + file},
		"not the address of a unix socket": {"--endpoint", "csi.sock"},
		"is not a size":                    {"--endpoint", free, "--capacity", "lots"},
		"no-such-bug":                      {"--endpoint", free, "--bug", "no-such-bug"},
		"works only inside a simulation":   {"--endpoint", free, "--pause-points"},
	} {
		exit, _, stderr := csisim("", append([]string{"driver"}, arguments...)...)
		assert.Equal(t, exitBadInput, exit)
		assert.Contains(t, stderr, says)
	}
	assert.FileExists(t, file)
	assert.NoFileExists(t, free)
}

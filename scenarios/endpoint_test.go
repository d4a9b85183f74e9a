package scenarios_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

func TestAnEndpointIsCleanedUpAfterAPanic(t *testing.T) {
	// The path of t.TempDir may be too long for a socket.
	folder, err := os.MkdirTemp("", "csi")
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "csi.sock")
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	mock, served := driver.NewMock(driver.MockConfig{Name: "disks.example.com"}), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { served <- driver.Serve(ctx, mock.Driver(), "machine-a", listener) }()

	endpoint, err := scenarios.Connect(t.Context(), scenarios.EndpointConfig{Address: "unix://" + path})
	require.NoError(t, err)
	made := 0
	assert.Panics(t, func() {
		scenarios.Play(func(c *scenarios.Cluster) {
			c.ApplyFile("testdata/claim.yaml")
			c.Settle()
			made = len(mock.Volumes())
			panic("a mistake in the test")
		}, endpoint.Option())
	})
	assert.Equal(t, 1, made)
	assert.Empty(t, mock.Volumes())
	assert.NoError(t, endpoint.Left())
	assert.NoError(t, endpoint.Close())
	stop()
	assert.NoError(t, <-served)
}

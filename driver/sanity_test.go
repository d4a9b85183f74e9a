package driver_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
)

// serve puts a backend's driver on a unix socket until the test ends.
func serve(t *testing.T, backend *driver.Mock) string {
	// The name of t.TempDir can be too long for a socket.
	directory, err := os.MkdirTemp("", "csi")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(directory)) })
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(directory, "csi.sock"))
	require.NoError(t, err)

	served := make(chan error)
	go func() { served <- driver.Serve(t.Context(), backend.Driver(), "node-1", listener) }()
	t.Cleanup(func() { assert.NoError(t, <-served) })
	return "unix://" + listener.Addr().String()
}

// Ginkgo runs once per process, so this test does not work with -count above 1.
func TestSanity(t *testing.T) {
	variants := []struct {
		name, accessType string
		mutable          map[string]string
		config           driver.MockConfig
	}{
		{"default", "mount", map[string]string{"tier": "gold"}, driver.MockConfig{AttachLimit: 3, VolumeStats: true}},
		{
			"local block", "block", map[string]string{"iops": "9"}, driver.MockConfig{
				Local: true, Capacity: 1 << 40, AttachLimit: 3, PausePoints: true,
			},
		},
		{"minimal", "mount", nil, driver.MockConfig{NoExpand: true, NoModify: true, NoSnapshots: true,
			NoAttach: true, NoStage: true, NoBlock: true, NoTopology: true, FirstVolumeID: 1,
			Latency: map[string]time.Duration{"CreateVolume": time.Millisecond}}},
	}
	for _, variant := range variants {
		backend := driver.NewMock(variant.config)
		config := sanity.NewTestConfig()
		config.Address = serve(t, backend)
		config.TestNodeVolumeAttachLimit = true
		config.TestVolumeMutableParameters = variant.mutable
		config.TestVolumeAccessType = variant.accessType
		config.CreateTargetDir = func(path string) (string, error) { return path, nil }
		config.CreateStagingDir = config.CreateTargetDir
		config.RemoveTargetPath = func(string) error { return nil }
		config.RemoveStagingPath = config.RemoveTargetPath
		config.CheckPath = func(path string) (sanity.PathKind, error) {
			if slices.ContainsFunc(backend.Mounts(), func(m driver.Mount) bool { return m.Path == path }) {
				return sanity.PathIsDir, nil
			}
			return sanity.PathIsNotFound, nil
		}
		ginkgo.Describe(variant.name, func() { t.Cleanup(sanity.GinkgoTest(&config).Finalize) })
	}

	outcomes := map[string]map[types.SpecState]int{}
	var passed []string
	ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) {
		variant := report.ContainerHierarchyTexts[0]
		if outcomes[variant] == nil {
			outcomes[variant] = map[types.SpecState]int{}
		}
		outcomes[variant][report.State]++
		if report.State == types.SpecStatePassed {
			passed = append(passed, report.LeafNodeText)
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "csi-sanity")

	assert.Contains(t, passed, "should fail when publishing more volumes than the node max attach limit")
	assert.Contains(t, passed, "should remove target path")
	assert.Contains(t, passed, "should create volume from an existing source snapshot")
	assert.Contains(t, passed, "should work if node-expand is called after node-publish")
	for _, variant := range variants {
		t.Log(variant.name, outcomes[variant.name])
	}
}

func TestServeReportsWhatStopsIt(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.ErrorContains(t, driver.Serve(context.Background(), driver.Driver{}, "", listener), "no Identity service")
	require.ErrorIs(t, driver.Serve(context.Background(), driver.NewMock(driver.MockConfig{}).Driver(), "", listener),
		net.ErrClosed)
}

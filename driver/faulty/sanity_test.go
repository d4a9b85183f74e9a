package faulty_test

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
)

// describeSanity serves a variant until the test ends, and gives Ginkgo csi-sanity's specs for it.
func describeSanity(t *testing.T, bug faulty.Bug) {
	// The name of t.TempDir can be too long for a socket.
	directory, err := os.MkdirTemp("", "csi")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(directory)) })
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(directory, "csi.sock"))
	require.NoError(t, err)
	backend := driver.NewMock(driver.MockConfig{AttachLimit: 2})
	served := make(chan error)
	go func() { served <- driver.Serve(t.Context(), bug.DriverOf(backend), "node-1", listener) }()
	t.Cleanup(func() { assert.NoError(t, <-served) })

	config := sanity.NewTestConfig()
	config.Address = "unix://" + listener.Addr().String()
	config.TestNodeVolumeAttachLimit = true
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
	ginkgo.Describe(bug.Name, func() { t.Cleanup(sanity.GinkgoTest(&config).Finalize) })
}

// recordingT keeps csi-sanity's failures, which are results here, from failing the test.
type recordingT struct{}

func (recordingT) Fail() {}

// Ginkgo runs once per process, so this test does not work with -count above 1.
func TestDocsGiveSanitysVerdicts(t *testing.T) {
	for _, bug := range faulty.Bugs() {
		describeSanity(t, bug)
	}
	passed, failed := map[string]int{}, map[string][]string{}
	ginkgo.ReportAfterEach(func(report ginkgo.SpecReport) {
		if name := report.ContainerHierarchyTexts[0]; report.Failed() {
			failed[name] = append(failed[name], report.LeafNodeText)
		} else if report.State == types.SpecStatePassed {
			passed[name]++
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	_, reporter := ginkgo.GinkgoConfiguration()
	reporter.Succinct, reporter.SilenceSkips = true, true
	ginkgo.RunSpecs(recordingT{}, "csi-sanity", reporter)

	page, err := os.ReadFile("../../docs/driver-bugs.md")
	require.NoError(t, err)
	for _, bug := range faulty.Bugs() {
		t.Logf("%s: %d passed, %d failed %q", bug.Name, passed[bug.Name], len(failed[bug.Name]), failed[bug.Name])
		assert.Positive(t, passed[bug.Name])
		verdict := "passes"
		if len(failed[bug.Name]) > 0 {
			verdict = "**fails**"
		}
		_, row, _ := strings.Cut(string(page), "\n| `"+bug.Name+"` | ")
		row, _, _ = strings.Cut(row, "\n")
		assert.Contains(t, row, bug.Summary, bug.Name)
		assert.Contains(t, row, "| "+verdict+" |", bug.Name)
	}
}

package scenarios_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

func searchRepeats(t *testing.T, scenario func(*scenarios.Cluster)) {
	t.Helper()
	report := scenarios.Explore(t, scenario, scenarios.Runs(5), scenarios.ReplayAll())
	assert.Equal(t, 5, report.Replays)
	assert.Zero(t, report.Diverged)
}

func TestADriverWithSeveralTopologyKeysRepeats(t *testing.T) {
	widen := func(topologies ...*csi.Topology) {
		for _, topology := range topologies {
			topology.Segments["topology.mock.csi.io/region"], topology.Segments["topology.mock.csi.io/rack"] = "north", "7"
		}
	}
	addKeys := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		response, err := handler(ctx, request)
		if err != nil {
			return nil, err
		}
		switch response := response.(type) {
		case *csi.NodeGetInfoResponse:
			widen(response.GetAccessibleTopology())
		case *csi.CreateVolumeResponse:
			widen(response.GetVolume().GetAccessibleTopology()...)
		}
		return response, nil
	}
	searchRepeats(t, func(c *scenarios.Cluster) {
		d := driver.NewMock(driver.MockConfig{Local: true}).Driver()
		d.Interceptors = append(d.Interceptors, addKeys)
		c.Install(d)
		c.Sidecar("provisioner", "--enable-capacity", "--capacity-for-immediate-binding")
		c.ApplyFile("testdata/claim.yaml")
		c.Wait(0, func() {
			assertions.Field(c, "pv/pvc-*", "{.spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[*].key}",
				"topology.mock.csi.io/node topology.mock.csi.io/rack topology.mock.csi.io/region")
		})
	})
}

func TestAControllerThatLeavesGoroutinesBehindRepeats(t *testing.T) {
	searchRepeats(t, func(c *scenarios.Cluster) {
		c.Controller("reporter", func(ctx context.Context, config *rest.Config) error {
			broadcaster := record.NewBroadcaster()
			broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kubernetes.NewForConfigOrDie(config).CoreV1().Events("")})
			broadcaster.StartStructuredLogging(0)
			recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "reporter"})
			return onClaims(func(claim *corev1.PersistentVolumeClaim) string {
				recorder.Event(claim, corev1.EventTypeNormal, "Seen", string(claim.Status.Phase))
				return `{"metadata": {"labels": {"seen": "yes"}}}`
			})(ctx, config)
		})
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
	})
}

// traceFileVariable makes the test binary write a trace to the named file.
const traceFileVariable = "CSISIM_TEST_TRACE_FILE"

func TestTheEnvironmentDoesNotReachTheTrace(t *testing.T) {
	var steps bytes.Buffer
	result := play("replicas provisioner 2\napply claim.yaml pod.yaml\nsettle\ndelete pod --all\ndelete pvc/data\nsettle")
	require.NoError(t, result.BadInput)
	require.NoError(t, result.Trace.WriteJSON(&steps))
	if file := os.Getenv(traceFileVariable); file != "" {
		require.NoError(t, os.WriteFile(file, steps.Bytes(), 0o600))
		return
	}

	folder := t.TempDir()
	file := filepath.Join(folder, "trace")
	other := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), traceFileVariable+"="+file, "TZ=Asia/Tokyo", "LC_ALL=tr_TR.UTF-8", "TMPDIR="+folder, "HOME="+folder,
		"POD_NAME=elsewhere", "POD_NAMESPACE=elsewhere", "NAMESPACE=elsewhere", "NODE_NAME=elsewhere",
		"KUBE_FEATURE_WatchListClient=false", "KUBE_FEATURE_ClientsAllowCBOR=true")
	printed, err := other.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	elsewhere, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(steps.Bytes(), elsewhere), firstDifference(steps.Bytes(), elsewhere))
}

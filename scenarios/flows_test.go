package scenarios_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/flows"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// TestRecordedFlows runs each flow on the simulator, and expects the outcome that was recorded on a real control plane.
// docs/development.md says how to add a flow and how to record them again.
func TestRecordedFlows(t *testing.T) {
	all, err := flows.LoadAll("testdata/flows")
	require.NoError(t, err)
	for _, flow := range all {
		t.Run(flow.Name, func(t *testing.T) {
			recording, err := os.ReadFile(flow.RecordingFile)
			require.NoError(t, err, "to record it: make fidelity FLAGS=--record=%s", flow.Name)
			var recorded flows.Outcome
			require.NoError(t, json.Unmarshal(recording, &recorded))

			scenarios.Run(t, func(c *scenarios.Cluster) {
				c.Nodes() // The flow creates its own Node objects, which have no kubelets.
				mock := c.Mock(flow.Driver)
				mock.AddNode(flow.Driver.NodeID)
				c.Sidecar("provisioner", flow.ProvisionerFlags...)

				outcome, err := flow.Run(simulatedCluster{c, mock})
				require.NoError(c, err)
				outcome.RecordedWith = recorded.RecordedWith
				simulated, err := compare.Encode(outcome)
				require.NoError(c, err)
				assert.Equal(c, string(recording), string(simulated))
			})
		})
	}
}

// simulatedCluster is a flows.Cluster. Its writes return no error, because a Cluster fails the test by itself.
type simulatedCluster struct {
	cluster *scenarios.Cluster
	mock    *driver.Mock
}

func (s simulatedCluster) Create(manifest string) error {
	s.cluster.Apply(manifest)
	return nil
}

func (s simulatedCluster) Patch(object string, patchType types.PatchType, patch, subresource string) error {
	s.cluster.Patch(object, patchType, patch, subresource)
	return nil
}

func (s simulatedCluster) Delete(object string, options metav1.DeleteOptions) error {
	s.cluster.Delete(object, options)
	return nil
}

func (s simulatedCluster) List(kind string) ([]unstructured.Unstructured, error) {
	objects, err := s.cluster.Objects(kind)
	if err != nil {
		return nil, err
	}
	list := make([]unstructured.Unstructured, len(objects))
	for i, object := range objects {
		if list[i].Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(object); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (s simulatedCluster) Calls() (calls []flows.Call) {
	for _, step := range s.cluster.Trace() {
		if step.Kind != trace.CSIReply {
			continue
		}
		call := flows.Call{Method: step.Verb, Request: step.Request, Response: step.Response}
		if step.Failure != nil {
			call.Code, call.Message = step.Failure.Code, step.Failure.Message
		}
		calls = append(calls, call)
	}
	return calls
}

func (s simulatedCluster) Volumes() []driver.Volume { return s.mock.Volumes() }

func (s simulatedCluster) HoldCreateVolume(held bool) {
	if held {
		s.cluster.Hold("provisioner CreateVolume")
	} else {
		s.cluster.Release("provisioner CreateVolume")
	}
}

func (s simulatedCluster) Sleep(d time.Duration) error {
	s.cluster.Advance(d)
	return nil
}

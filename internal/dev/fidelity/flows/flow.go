// Package flows runs the flows in scenarios/testdata/flows. A flow is a list of things that a user and the kubelets
// do to a cluster. The recorder runs it on a real control plane and the test on the simulator, both with this code, so
// the two outcomes can be compared as text.
package flows

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/driver"
)

// Flow is the content of NAME.yaml. In its steps, $UID(claim) stands for the UID of the PVC named claim, and
// $HANDLE(claim) for the id of the volume that was provisioned for it.
type Flow struct {
	Name string `json:"-"`
	// RecordingFile is NAME.json, which holds the [Outcome] on a real control plane.
	RecordingFile string `json:"-"`

	About            string
	Driver           driver.MockConfig
	ProvisionerFlags []string
	// Setup holds the CSIDriver, the Nodes and the CSINodes. There are no kubelets; steps make their writes.
	Setup []json.RawMessage
	Steps []Step
}

// Step has one field set. Objects are named as in "Pod/web", and are in the namespace default.
type Step struct {
	Create json.RawMessage
	Patch  *Patch
	Delete *Deletion
	Wait   *Condition
	Sleep  *metav1.Duration
	// HoldCreateVolume keeps CreateVolume calls from reaching the driver, or lets them through again.
	HoldCreateVolume *bool
	// Checkpoint records a summary of the cluster's state under this label.
	Checkpoint string
}

// Patch changes an object or its subresource.
type Patch struct {
	Object, Subresource string
	// Type is a content type. The default is a strategic merge patch.
	Type types.PatchType
	With json.RawMessage
}

// Deletion deletes an object.
type Deletion struct {
	Object             string
	GracePeriodSeconds *int64
}

// Condition is what a step waits for. One of Field, Event and Count is set.
type Condition struct {
	// Object names an object, or with Count it may be just a kind.
	Object string
	// Field is a dotted path that must be present. If Value is set, the field must have that value.
	Field, Value string
	// Event is the reason of an Event about the object.
	Event string
	Count *int
	// Timeout is needed only for a wait of more than 90 seconds.
	Timeout metav1.Duration
}

// LoadAll reads the flows in a folder.
func LoadAll(folder string) ([]Flow, error) {
	files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("there are no flows in %s", folder)
	}
	var all []Flow
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		stem := strings.TrimSuffix(file, ".yaml")
		flow := Flow{Name: filepath.Base(stem), RecordingFile: stem + ".json"}
		if err := yaml.UnmarshalStrict(data, &flow); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, flow)
	}
	return all, nil
}

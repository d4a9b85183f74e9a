package scenarios_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

// flow is one recording of a real control plane; see testdata/README.md.
type flow struct {
	Flags   map[string][]string
	Seconds float64
	Actions []flowAction
	Writes  []struct {
		Verb, Resource string
		Object         json.RawMessage
	}
	CSICalls []struct {
		Method, Error string
		Request       json.RawMessage
	}
	Events      []struct{ Object, Type, Reason, Message, Source string }
	Checkpoints []struct {
		T     float64
		Label string
		State map[string]map[string]json.RawMessage
	}
	FinalObjects       []json.RawMessage
	FinalDriverVolumes []struct{ Name string }

	manifests []string
}

type flowAction struct {
	T                                      float64
	Do, Kind, Name, Subresource, PatchType string
	Until                                  string
	Manifest                               int
	Patch                                  json.RawMessage
	Options                                metav1.DeleteOptions
	check                                  func()
}

func TestRecordedFlows(t *testing.T) {
	files, err := filepath.Glob("testdata/flows/*.json")
	require.NoError(t, err)
	require.Len(t, files, 21)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			f := flow{manifests: strings.Split(testdata(t, "flows/"+name+".yaml"), "\n---\n")}
			require.NoError(t, json.Unmarshal(data, &f))
			scenarios.Run(t, func(c *scenarios.Cluster) {
				backend := f.setUp(c)
				f.replay(c)
				f.compareObjects(c)
				f.compareEvents(c)
				f.compareCalls(c, backend)
			})
		})
	}
}

// setUp makes the mock behave as hostpath did, on nodes that have no kubelet.
func (f *flow) setUp(c *scenarios.Cluster) *driver.Mock {
	has := func(flag string) bool { return slices.Contains(f.Flags["hostpathplugin"], flag) }
	config := driver.MockConfig{
		Name: "hostpath.csi.k8s.io", TopologyKey: "topology.hostpath.csi/node", NodeID: strings.TrimPrefix(f.Flags["hostpathplugin"][0], "--nodeid="),
		NoAttach: has("--enable-attach=false"), NoTopology: has("--enable-topology=false"), Local: has("--enable-topology=true"),
	}
	if has("--attach-limit=1") {
		config.AttachLimit = 1
	}
	if has("--capacity=fast=1Gi") {
		config.Capacity = 1 << 30
	}
	c.Nodes()
	backend := c.Mock(config)
	backend.AddNode(config.NodeID)
	c.Sidecar("provisioner", f.Flags["csi-provisioner"]...)
	for _, manifest := range f.manifests {
		if strings.Contains(manifest, "present before t=0") {
			c.Apply(manifest)
		}
	}
	c.Settle()
	return backend
}

// stamping is how long after reading the state the recording stamped a checkpoint, by which
// time it may have sent the next action.
const stamping = 0.001

func (f *flow) replay(c *scenarios.Cluster) {
	actions := slices.Clone(f.Actions)
	for _, point := range f.Checkpoints {
		actions = append(actions, flowAction{T: point.T - stamping, check: func() { f.compareState(c, point.Label, point.State) }})
	}
	slices.SortStableFunc(actions, func(a, b flowAction) int { return int(1e6 * (a.T - b.T)) })

	last := 0.0
	for _, action := range append(actions, flowAction{T: f.Seconds}) {
		c.Advance(time.Duration((action.T - last) * float64(time.Second)))
		last = action.T
		ours := f.ourNames(c).Replace
		reference := action.Kind + "/" + ours(action.Name)
		switch action.Do {
		case "create":
			c.Apply(ours(f.manifests[action.Manifest]))
		case "patch":
			kind := map[string]types.PatchType{"merge": types.MergePatchType, "strategic": types.StrategicMergePatchType}[action.PatchType]
			c.Patch(reference, kind, ours(string(action.Patch)), action.Subresource)
		case "delete":
			c.Delete(reference, action.Options)
		case "waited":
			// The binder's resync ticks at another phase here.
			c.Wait(30*time.Second, func() { observe(c, ours(action.Until)) })
		case "freeze the driver":
			c.Hold("provisioner CreateVolume")
		case "thaw the driver":
			c.Release("provisioner CreateVolume")
		}
		if action.check != nil {
			action.check()
		}
	}
}

// observe checks what the recording's observer waited for.
func observe(c *scenarios.Cluster, condition string) {
	words := strings.Fields(condition)
	reference := words[0] + "/" + words[1]
	switch last := words[len(words)-1]; {
	case words[0] == "event":
		assertions.Event(c, "*/"+last, words[1], "")
	case last == "left":
		assertions.Count(c, "va", map[string]int{"no": 0, "one": 1}[words[0]])
	case last == "gone":
		assertions.Count(c, reference, 0)
	case last == "scheduled":
		assertions.Field(c, reference, `.status.conditions[?(@.type=="PodScheduled")].status`, "True")
	case last == "volumesAttached":
		if len(assertions.Get[corev1.Node](c, reference).Status.VolumesAttached) == 0 {
			c.Errorf("%s has no volume attached", reference)
		}
	default:
		assertions.Phase(c, reference, last)
	}
}

var attachmentName = regexp.MustCompile(`csi-[0-9a-f]{64}`)

// ourNames turns the recording's claim UIDs and volume ids into those of this run.
func (f *flow) ourNames(c *scenarios.Cluster) *strings.Replacer {
	ours := map[string]*corev1.PersistentVolume{}
	for _, step := range c.Trace() {
		for _, change := range step.Changes {
			if volume, ok := change.After.(*corev1.PersistentVolume); ok && change.Before == nil && step.Process == "provisioner" {
				ours[volume.Spec.ClaimRef.Name] = volume
			}
		}
	}
	var pairs []string
	for _, write := range f.Writes {
		var theirs corev1.PersistentVolume
		if write.Verb != "create" || write.Resource != "persistentvolumes" {
			continue
		}
		require.NoError(c, json.Unmarshal(write.Object, &theirs), fmt.Sprint(write))
		if volume := ours[theirs.Spec.ClaimRef.Name]; volume != nil {
			pairs = append(pairs, theirs.Name, volume.Name, theirs.Spec.CSI.VolumeHandle, volume.Spec.CSI.VolumeHandle)
		}
	}
	return strings.NewReplacer(pairs...)
}

package scenarios_test

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// incidentals are the parts of a text that differ between any two runs, or between the mock
// and hostpath, or that depend on a sidecar's version.
var incidentals = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`"(uid|resourceVersion|creationTimestamp|deletionTimestamp|time|timeAdded|\w+Time)":"[^"]*"`), `"$1":""`},
	{regexp.MustCompile(`\d+-\d+-hostpath`), "hostpath"},
	{regexp.MustCompile(`(hostpath.csi.k8s.io)_\S+`), "$1"},
	{regexp.MustCompile(`(ResourceExhausted desc) = .*`), "$1"},
	{regexp.MustCompile(`\{"AccessType":\{"(Mount|Block)":(\{[^{}]*\})\},("access_mode":\{"mode":\w+\})\}`), `{$3,"$1":$2}`},
	{regexp.MustCompile(`"Mount"`), `"mount"`},
	{regexp.MustCompile(`"Block"`), `"block"`},
	{regexp.MustCompile(`"mode":"SINGLE_NODE_MULTI_WRITER"`), `"mode":7`},
	{attachmentName, "csi-"},
	// The provisioner has reworded these two Events since v5.1.0.
	{regexp.MustCompile(`failed to provision volume with StorageClass "sc": `), ""},
	{regexp.MustCompile(`Normal VolumeDelete (.*), waiting for detach`), "Warning VolumeFailedDelete $1"},
}

func essentials(text string) string {
	for _, incidental := range incidentals {
		text = incidental.pattern.ReplaceAllString(text, incidental.with)
	}
	return text
}

// canonical is JSON with sorted keys.
func canonical[T any](c *scenarios.Cluster, value T) string {
	data, err := json.Marshal(value)
	require.NoError(c, err)
	var generic any
	require.NoError(c, json.Unmarshal(data, &generic))
	data, err = json.Marshal(generic)
	require.NoError(c, err)
	return string(data)
}

// sameSet ignores order and repeats, which vary on a real cluster too.
func sameSet(c *scenarios.Cluster, what string, recorded, simulated []string) {
	set := func(lines []string) string {
		for i := range lines {
			lines[i] = essentials(lines[i])
		}
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n")
	}
	assert.Equal(c, set(recorded), set(simulated), what)
}

var recordedKinds = []string{"StorageClass", "PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment", "Pod", "Node"}

// stored gives the cluster's objects, cut as the recording's are.
func stored(c *scenarios.Cluster) (all []*unstructured.Unstructured) {
	for _, kind := range recordedKinds {
		objects, err := c.Objects(kind)
		require.NoError(c, err)
		for _, object := range objects {
			switch object := object.(type) {
			case *corev1.Pod:
				object.Spec = corev1.PodSpec{Volumes: object.Spec.Volumes, NodeName: object.Spec.NodeName, NodeSelector: object.Spec.NodeSelector}
			case *corev1.Node:
				object.Status = corev1.NodeStatus{VolumesAttached: object.Status.VolumesAttached, VolumesInUse: object.Status.VolumesInUse}
			}
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
			require.NoError(c, err)
			unstructured.RemoveNestedField(fields, "spec", "containers")
			unstructured.RemoveNestedField(fields, "status", "nodeInfo")
			unstructured.RemoveNestedField(fields, "status", "daemonEndpoints")
			all = append(all, &unstructured.Unstructured{Object: fields})
			all[len(all)-1].SetKind(kind)
		}
	}
	return all
}

func (f *flow) compareObjects(c *scenarios.Cluster) {
	var recorded, simulated []string
	for _, data := range f.FinalObjects {
		var object unstructured.Unstructured
		require.NoError(c, object.UnmarshalJSON([]byte(f.ourNames(c).Replace(string(data)))))
		delete(object.Object, "apiVersion")
		// The TTL controller has nothing to do with storage.
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "node.alpha.kubernetes.io/ttl")
		recorded = append(recorded, canonical(c, object.Object))
	}
	for _, object := range stored(c) {
		simulated = append(simulated, canonical(c, object.Object))
	}
	sameSet(c, "final objects", recorded, simulated)
}

func (f *flow) compareState(c *scenarios.Cluster, label string, state map[string]map[string]json.RawMessage) {
	var recorded, simulated []string
	paths := map[string]map[string]bool{}
	for object, fields := range state {
		kind, _, _ := strings.Cut(object, "/")
		for field, value := range fields {
			if paths[kind] == nil {
				paths[kind] = map[string]bool{}
			}
			if !strings.HasSuffix(field, "uid") && !strings.HasSuffix(field, "Timestamp") {
				paths[kind][field] = true
				recorded = append(recorded, f.ourNames(c).Replace(object+" "+field+" "+canonical(c, value)))
			}
		}
	}
	for _, object := range stored(c) {
		if object.GetDeletionTimestamp() != nil {
			simulated = append(simulated, object.GetKind()+"/"+object.GetName()+" terminating true")
		}
		for field := range maps.Keys(paths[object.GetKind()]) {
			if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(field, ".")...); found {
				simulated = append(simulated, object.GetKind()+"/"+object.GetName()+" "+field+" "+canonical(c, value))
			}
		}
	}
	sameSet(c, "checkpoint: "+label, recorded, simulated)
}

func (f *flow) compareEvents(c *scenarios.Cluster) {
	var recorded, simulated []string
	for _, event := range f.Events {
		recorded = append(recorded, f.ourNames(c).Replace(strings.Join([]string{event.Object, event.Source, event.Type, event.Reason, event.Message}, " ")))
	}
	events, err := c.Objects("events")
	require.NoError(c, err)
	for _, object := range events {
		if event := object.(*corev1.Event); event.Reason != "RegisteredNode" {
			about := event.InvolvedObject.Kind + "/" + event.InvolvedObject.Name
			simulated = append(simulated, strings.Join([]string{about, event.ReportingController, event.Type, event.Reason, event.Message}, " "))
		}
	}
	sameSet(c, "Events", recorded, simulated)
}

var unsavedVolumeName = regexp.MustCompile(`pvc-[0-9a-f-]{36}`)

func (f *flow) compareCalls(c *scenarios.Cluster, backend *driver.Mock) {
	var recorded, simulated []string
	for _, call := range f.CSICalls {
		recorded = append(recorded, f.ourNames(c).Replace(path.Base(call.Method)+" "+canonical(c, call.Request)+" "+call.Error))
	}
	for _, step := range c.Trace() {
		if step.Kind == trace.CSIReply && !step.Setup {
			line := step.Verb + " " + canonical(c, step.Request) + " "
			if step.Failure != nil {
				line += "rpc error: code = " + step.Failure.Code + " desc = " + step.Failure.Message
			}
			simulated = append(simulated, line)
		}
	}
	for _, volume := range f.FinalDriverVolumes {
		recorded = append(recorded, f.ourNames(c).Replace("holds "+volume.Name))
	}
	for _, volume := range backend.Volumes() {
		// Static volumes have no name, and hostpath never had them.
		if volume.Name != "" {
			simulated = append(simulated, "holds "+volume.Name)
		}
	}
	for _, lines := range [][]string{recorded, simulated} {
		for i, line := range lines {
			// A volume that was never saved has no counterpart to be renamed to.
			if strings.HasPrefix(line, "CreateVolume") {
				lines[i] = unsavedVolumeName.ReplaceAllString(line, "pvc-")
			}
		}
	}
	sameSet(c, "CSI calls and the driver's volumes", recorded, simulated)
}

package flows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Outcome is what came of a flow. Its lists are sorted and have no repeats, because the order and the number of
// repeats vary on a real cluster.
type Outcome struct {
	// RecordedWith names the real programs. It is not compared.
	RecordedWith string       `json:"recordedWith"`
	Checkpoints  []Checkpoint `json:"checkpoints"`
	// Objects holds the objects at the end, under keys such as "Pod/web".
	Objects map[string]map[string]any `json:"objects"`
	Events  []Event                   `json:"events"`
	Calls   []RecordedCall            `json:"csiCalls"`
	// Volumes names the volumes that the driver still has.
	Volumes []string `json:"volumes"`
}

// Checkpoint holds the fields that show the progress of each object.
type Checkpoint struct {
	Label string                    `json:"label"`
	State map[string]map[string]any `json:"state"`
}

// Event is a Kubernetes Event without its times and its count.
type Event struct {
	Object  string `json:"object"`
	Source  string `json:"source"`
	Type    string `json:"type"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// RecordedCall is a CSI request, and the error if it failed.
type RecordedCall struct {
	Method  string         `json:"method"`
	Request map[string]any `json:"request"`
	Error   string         `json:"error,omitempty"`
}

// checkpointFields names the kinds that are recorded, and the fields of each that a checkpoint keeps.
var checkpointFields = map[string][]string{
	"StorageClass":     nil,
	"Node":             {"status.volumesAttached", "status.volumesInUse"},
	"Pod":              {"metadata.deletionTimestamp", "spec.nodeName", "status.phase"},
	"PersistentVolume": {"metadata.deletionTimestamp", "metadata.finalizers", "spec.claimRef.name", "status.phase"},
	"PersistentVolumeClaim": {
		"metadata.deletionTimestamp", "metadata.finalizers", "spec.storageClassName", "spec.volumeName",
		"status.capacity.storage", "status.phase",
	},
	"VolumeAttachment": {
		"metadata.deletionTimestamp", "metadata.finalizers", "spec.nodeName", "spec.source.persistentVolumeName",
		"status.attachError.message", "status.attached",
	},
}

func summarize(label string, objects map[string]map[string]any) Checkpoint {
	checkpoint := Checkpoint{Label: label, State: map[string]map[string]any{}}
	for key, object := range objects {
		kind, _, _ := strings.Cut(key, "/")
		fields := map[string]any{}
		for _, path := range checkpointFields[kind] {
			if value := field(object, path); value != nil {
				fields[path] = value
			}
		}
		if len(fields) > 0 {
			checkpoint.State[key] = fields
		}
	}
	return checkpoint
}

// observe reads the present state of the cluster, and normalises it.
func (r *runner) observe() (Outcome, error) {
	state := Outcome{Objects: map[string]map[string]any{}}
	for kind := range checkpointFields {
		objects, err := r.cluster.List(kind)
		if err != nil {
			return Outcome{}, err
		}
		for _, object := range objects {
			r.names.learnFromObject(kind, object)
			state.Objects[kind+"/"+object.GetName()] = trim(kind, object.Object)
		}
	}
	var err error
	if state.Events, err = r.events(); err != nil {
		return Outcome{}, err
	}
	if state.Calls, err = r.calls(); err != nil {
		return Outcome{}, err
	}
	for _, volume := range r.cluster.Volumes() {
		// The simulator adds a nameless volume to the mock for each static PV.
		if volume.Name != "" {
			state.Volumes = append(state.Volumes, volume.Name)
		}
	}
	if state, err = r.names.normalize(state); err != nil {
		return Outcome{}, err
	}
	state.Events, state.Calls, state.Volumes = sortedSet(state.Events), sortedSet(state.Calls), sortedSet(state.Volumes)
	return state, nil
}

// trim removes the fields that say nothing about storage.
func trim(kind string, object map[string]any) map[string]any {
	delete(object, "apiVersion")
	delete(object, "kind")
	for _, name := range []string{"uid", "resourceVersion", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(object, "metadata", name)
	}
	keepOnly := func(parent string, names ...string) {
		fields, _ := object[parent].(map[string]any)
		maps.DeleteFunc(fields, func(name string, _ any) bool { return !slices.Contains(names, name) })
	}
	switch kind {
	case "Pod":
		keepOnly("spec", "volumes", "nodeName", "nodeSelector")
	case "Node":
		keepOnly("status", "volumesAttached", "volumesInUse")
	}
	return object
}

func (r *runner) events() ([]Event, error) {
	objects, err := r.cluster.List("Event")
	if err != nil {
		return nil, err
	}
	var events []Event
	for _, object := range objects {
		var e corev1.Event
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &e); err != nil {
			return nil, err
		}
		// The node controller's model does not record these two Events, which say nothing about storage.
		if e.Reason != "RegisteredNode" && e.Reason != "RemovingNode" {
			about := e.InvolvedObject.Kind + "/" + e.InvolvedObject.Name
			events = append(events, Event{about, e.ReportingController, e.Type, e.Reason, e.Message})
		}
	}
	return events, nil
}

// startupMethods are called by each sidecar when it starts, before the flow begins.
var startupMethods = []string{"Probe", "GetPluginInfo", "GetPluginCapabilities", "ControllerGetCapabilities"}

func (r *runner) calls() ([]RecordedCall, error) {
	var calls []RecordedCall
	for _, call := range r.cluster.Calls() {
		if slices.Contains(startupMethods, call.Method) {
			continue
		}
		r.names.learnFromCall(call)
		recorded := RecordedCall{Method: call.Method}
		if call.Code != "" {
			recorded.Error = "code = " + call.Code + " desc = " + call.Message
		}
		request, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(call.Request)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(request, &recorded.Request); err != nil {
			return nil, err
		}
		calls = append(calls, recorded)
	}
	return calls, nil
}

// sortedSet goes by the printed form, in which the keys of a map are sorted.
func sortedSet[T any](list []T) []T {
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return slices.CompactFunc(list, func(a, b T) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
}

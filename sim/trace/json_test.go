package trace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/sim/trace"
)

var claimRef = trace.Ref{Kind: "pvc", Namespace: "default", Name: "data"}

func claimIn(phase corev1.PersistentVolumeClaimPhase) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: phase}}
}

func provisioning() trace.Trace {
	return trace.Trace{
		{N: 1, Time: time.Millisecond, Kind: trace.Start, Process: "provisioner", Setup: true},
		{N: 2, Kind: trace.APIRequest, Changes: []trace.Change{{Object: claimRef, After: claimIn(corev1.ClaimPending)}}},
		{N: 3, Kind: trace.Watch, Logs: []trace.LogLine{
			{Time: 13 * time.Millisecond, Process: "provisioner", Source: "controller.go:228", Text: `"Started" claim="<data>"`},
		}},
		{N: 4, Kind: trace.CSIRequest, Request: &csi.CreateVolumeRequest{Name: "v", Parameters: map[string]string{"b": "2", "a": "1"}}},
		{N: 5, Kind: trace.APIRequest, Changes: []trace.Change{
			{Object: claimRef, Before: claimIn(corev1.ClaimPending), After: claimIn(corev1.ClaimBound)},
		}},
	}
}

func asJSON(t *testing.T, steps trace.Trace) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, steps.WriteJSON(&text))
	return text.String()
}

func TestJSONFormat(t *testing.T) {
	steps := provisioning()
	lines := strings.Split(asJSON(t, steps), "\n")
	require.Len(t, lines, len(steps)+1)
	assert.Equal(t, `{"format":1,"n":1,"timeNanos":1000000,"setup":true,"kind":"start","process":"provisioner"}`, lines[0])
	assert.Contains(t, lines[1], `"after":{"kind":"PersistentVolumeClaim","apiVersion":"v1",`)
	assert.Contains(t, lines[2], `"logs":[{"timeNanos":13000000,"process":"provisioner","source":"controller.go:228","text":"\"Started\" claim=\"<data>\""}]`)
	assert.Contains(t, lines[3], `"request":{"type":"csi.v1.CreateVolumeRequest","body":{"name":"v","parameters":{"a":"1","b":"2"}}}`)
	assert.Contains(t, lines[4], `"changes":[{"type":"MODIFIED","object":{"kind":"pvc","namespace":"default","name":"data"},"after":`)
	assert.Equal(t, claimIn(corev1.ClaimPending), steps[1].Changes[0].After, "writing must not change the trace's objects")
}

func TestJSONRoundTrip(t *testing.T) {
	widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "size": int64(3)}}
	steps := append(provisioning(),
		trace.Step{N: 6, Kind: trace.APIRequest, Changes: []trace.Change{{Object: claimRef, Before: claimIn(corev1.ClaimBound)}}},
		trace.Step{N: 7, Kind: trace.APIRequest, Changes: []trace.Change{{Object: trace.Ref{Kind: "widget"}, Before: widget}}},
		trace.Step{N: 8, Kind: trace.APIRequest, Attempted: claimIn(""), Failure: &trace.Failure{Code: "Conflict"}, Fault: true},
	)
	text := asJSON(t, steps)

	read, err := trace.ReadJSON(strings.NewReader(text))
	require.NoError(t, err)
	assert.Equal(t, text, asJSON(t, read))
	assert.Equal(t, corev1.ClaimPending, read[4].Changes[0].Before.(*corev1.PersistentVolumeClaim).Status.Phase)
	assert.True(t, proto.Equal(steps[3].Request, read[3].Request))
	assert.Equal(t, widget, read[6].Changes[0].Before)

	read, err = trace.ReadJSON(strings.NewReader("\ufeff" + text))
	require.NoError(t, err, "an editor may add a byte-order mark")
	assert.Equal(t, text, asJSON(t, read))
}

func TestReadJSONErrors(t *testing.T) {
	const first = `{"format":1,"n":1,"kind":"start"}` + "\n"
	for text, want := range map[string]string{
		`{"format":2,"n":"one"}`:                                  "line 1: the trace has format 2",
		`{"n":1,"kind":"start"}`:                                  "line 1: not the start of a csisim trace",
		first + "\n" + `{"n":2,`:                                  "line 3: not a step in JSON",
		first + `{"n":1,"kind":"start"}`:                          "line 2: step number 1 is out of order",
		first + `{"n":2}`:                                         `line 2: step 2 has no "kind"`,
		first + `{"n":2,"kind":"x","attempted":{}}`:               "line 2: bad object",
		first + `{"n":2,"kind":"x","request":{"type":"no.Such"}}`: `line 2: unknown message type "no.Such"`,
		first + `{"n":2,"kind":"x","changes":[{"type":"DELETED","object":{"kind":"pv"}}]}`: `line 2: the change of pv has no "before"`,
	} {
		_, err := trace.ReadJSON(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

package trace_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/csisim/csisim/sim/trace"
)

func asJSON(t *testing.T, steps trace.Trace) string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, steps.WriteJSON(&text))
	return text.String()
}

func TestJSONFormat(t *testing.T) {
	steps := lifecycle()
	lines := strings.Split(asJSON(t, steps), "\n")
	require.Len(t, lines, len(steps)+1)
	assert.Equal(t, `{"format":1,"n":1,"timeNanos":1000000,"setup":true,"kind":"start","process":"provisioner"}`, lines[0])
	assert.Contains(t, lines[2], `"after":{"kind":"PersistentVolumeClaim","apiVersion":"v1",`)
	assert.Contains(t, lines[4], `"logs":[{"timeNanos":13000000,"process":"provisioner","source":"controller.go:228","text":"\"Started\" claim=\"<data>\""}]`)
	assert.Contains(t, lines[7], `"request":{"type":"csi.v1.CreateVolumeRequest","body":{"name":"`+volumeName+`","parameters":{"a":"1","b":"2"}}}`)
	assert.Contains(t, lines[11], `"changes":[{"type":"MODIFIED","object":{"kind":"pvc","namespace":"default","name":"data"},"after":`)
	assert.Equal(t, newClaim(), steps[2].Changes[0].After, "writing must not change the trace's objects")
}

func TestJSONRoundTrip(t *testing.T) {
	widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget", "size": int64(3)}}
	r := run{Trace: lifecycle()}
	r.write("user", "delete", pvRef, newVolume(), nil)
	unseen := r.add(write("user", "delete", trace.Ref{Kind: "widget", Name: "w"}, widget, nil))
	r.add(trace.Step{Kind: trace.APIRequest, Attempted: newVolume(), Failure: exhausted, Fault: true})
	text := asJSON(t, r.Trace)

	read, err := trace.ReadJSON(strings.NewReader(text))
	require.NoError(t, err)
	assert.Equal(t, text, asJSON(t, read))
	assert.Equal(t, story(t, r.Trace, true), story(t, read, true))
	assert.Equal(t, corev1.ClaimPending, read[11].Changes[0].Before.(*corev1.PersistentVolumeClaim).Status.Phase)
	assert.True(t, proto.Equal(r.Trace[7].Request, read[7].Request))
	assert.Equal(t, widget, read[unseen-1].Changes[0].Before)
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

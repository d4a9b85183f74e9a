package flows

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// generatedNames maps each name that a cluster has generated to a placeholder that is the same in every run.
type generatedNames map[string]string

func (n generatedNames) learnFromObject(kind string, object unstructured.Unstructured) {
	switch kind {
	case "PersistentVolumeClaim":
		n[string(object.GetUID())] = fmt.Sprintf("$UID(%s)", object.GetName())
	case "VolumeAttachment":
		// Its name is a hash of the volume's handle, the driver and the node. The spec tells two on one node apart.
		volume, node := field(object.Object, "spec.source.persistentVolumeName"), field(object.Object, "spec.nodeName")
		n[object.GetName()] = fmt.Sprintf("csi-$HASH(%s, %s)", volume, node)
	}
}

// learnFromCall takes a volume's handle from the driver's answer, because its PV may be gone before it is seen.
func (n generatedNames) learnFromCall(call Call) {
	request, _ := call.Request.(*csi.CreateVolumeRequest)
	response, _ := call.Response.(*csi.CreateVolumeResponse)
	claim, known := n[strings.TrimPrefix(request.GetName(), "pvc-")]
	if handle := response.GetVolume().GetVolumeId(); known && handle != "" {
		n[handle] = strings.Replace(claim, "$UID", "$HANDLE", 1)
	}
}

// expander replaces placeholders with the names of this run.
func (n generatedNames) expander() *strings.Replacer {
	var pairs []string
	for name, placeholder := range n {
		pairs = append(pairs, placeholder, name)
	}
	return strings.NewReplacer(pairs...)
}

// volatile matches the other parts of an outcome's JSON that differ from one run to the next.
var volatile = []struct {
	pattern     *regexp.Regexp
	replacement string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`), "<time>"},
	{regexp.MustCompile(`"resourceVersion":"\d+"`), `"resourceVersion":"<rv>"`},
	// The provisioner has one random identity for volume attributes, and another as the source of Events.
	{regexp.MustCompile(`(csiProvisionerIdentity":")[^"]*`), "$1<identity>"},
	{regexp.MustCompile(`("source":"[^"_]+)_[^"]*`), "${1}_<identity>"},
	// gRPC's words depend on which end of the connection notices the deadline first.
	{regexp.MustCompile(`(DeadlineExceeded desc = )[^"]*`), "$1<any>"},
}

func (n generatedNames) normalize(state Outcome) (Outcome, error) {
	encoded, err := json.Marshal(state)
	if err != nil {
		return Outcome{}, err
	}
	var pairs []string
	for name, placeholder := range n {
		pairs = append(pairs, name, placeholder)
	}
	// The placeholder of a VolumeAttachment holds the name of a PV, so it needs a second pass.
	replacer := strings.NewReplacer(pairs...)
	text := replacer.Replace(replacer.Replace(string(encoded)))
	for _, v := range volatile {
		text = v.pattern.ReplaceAllString(text, v.replacement)
	}
	var normalized Outcome
	err = json.Unmarshal([]byte(text), &normalized)
	return normalized, err
}

package trace

import (
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/resource"
)

func nodeID(request proto.Message) string {
	if request, ok := request.(interface{ GetNodeId() string }); ok {
		return request.GetNodeId()
	}
	return ""
}

// describeSuccess adds what a response says to the described effects of its call. Only
// if the backend is known to report its effects does their absence mean that nothing changed.
func describeSuccess(call *Step, response proto.Message, effects []string, reporting bool) []string {
	switch response := response.(type) {
	case *csi.CreateVolumeResponse:
		volume := response.GetVolume()
		if len(effects) == 0 {
			effects = []string{"returns volume/" + volume.GetVolumeId()}
		}
		if bytes := volume.GetCapacityBytes(); bytes > 0 {
			effects = append(effects, resource.NewQuantity(bytes, resource.BinarySI).String())
		}
		return effects
	case *csi.GetPluginInfoResponse:
		return []string{join(" ", response.GetName(), response.GetVendorVersion())}
	case *csi.NodeGetInfoResponse:
		return []string{"node id " + response.GetNodeId()}
	}
	switch {
	case len(effects) > 0:
		return effects
	case reporting && slices.Contains(reportedMethods, call.Verb):
		return []string{"ok", "nothing to do"}
	}
	return []string{"ok"}
}

// reportedMethods are those whose work has an Op.
var reportedMethods = []string{
	"DeleteVolume", "ControllerPublishVolume", "ControllerUnpublishVolume",
	"NodeStageVolume", "NodeUnstageVolume", "NodePublishVolume", "NodeUnpublishVolume",
}

func describeEffects(effects []Effect, call *Step) []string {
	var phrases []string
	for i, effect := range effects {
		if effect.Op != Creating || !slices.ContainsFunc(effects[i:], func(later Effect) bool { return later.Op == Created }) {
			phrases = append(phrases, effect.describe(call))
		}
	}
	return phrases
}

// describe leaves out the volume and the node where the call, which may be nil, names them.
func (e Effect) describe(call *Step) string {
	volume, node := "volume/"+e.Volume, e.Node
	if call != nil && call.Object.Name == e.Volume && e.Op != Created && e.Op != Creating {
		volume = ""
	}
	if call != nil && strings.HasSuffix(call.Process, "@"+node) {
		node = ""
	}
	// A CSI node id is the driver's choice, and need not look like one.
	if node != "" && !strings.HasPrefix(node, "node") {
		node = "node " + node
	}
	switch {
	case node == "":
	case e.Op == Attached:
		node = "to " + node
	case e.Op == Detached:
		node = "from " + node
	default:
		node = "on " + node
	}
	return join(" ", string(e.Op), volume, node)
}

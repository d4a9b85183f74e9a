package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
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
		source := volume.GetContentSource()
		return present(append(effects, bytesText(volume.GetCapacityBytes()),
			labelled("from snapshot/", source.GetSnapshot().GetSnapshotId()), labelled("from volume/", source.GetVolume().GetVolumeId())))
	case *csi.CreateSnapshotResponse:
		snapshot := response.GetSnapshot()
		effects = slices.DeleteFunc(effects, func(effect string) bool { return effect == readiness(true) })
		if len(effects) == 0 {
			effects = []string{"returns snapshot/" + snapshot.GetSnapshotId()}
		}
		return present(append(effects, bytesText(snapshot.GetSizeBytes()), readiness(snapshot.GetReadyToUse())))
	case *csi.ListSnapshotsResponse:
		if entries := response.GetEntries(); len(entries) == 1 {
			return []string{"snapshot/" + entries[0].GetSnapshot().GetSnapshotId() + " is " + readiness(entries[0].GetSnapshot().GetReadyToUse())}
		}
		return []string{fmt.Sprintf("%d snapshots", len(response.GetEntries()))}
	case *csi.ControllerExpandVolumeResponse:
		effects = orSize(effects, response.GetCapacityBytes())
		if response.GetNodeExpansionRequired() {
			effects = append(effects, "the node must follow")
		}
		return effects
	case *csi.NodeExpandVolumeResponse:
		return orSize(effects, response.GetCapacityBytes())
	case *csi.ControllerModifyVolumeResponse:
		if request, ok := call.Request.(*csi.ControllerModifyVolumeRequest); ok && len(effects) > 0 {
			return present(append(effects, parametersText(request.GetMutableParameters())))
		}
	case *csi.GetCapacityResponse:
		request, _ := call.Request.(*csi.GetCapacityRequest)
		free := cmp.Or(bytesText(response.GetAvailableCapacity()), "0") + " free"
		return present([]string{
			join(" for ", free, parametersText(request.GetAccessibleTopology().GetSegments())),
			labelled("largest volume ", bytesText(response.GetMaximumVolumeSize().GetValue())),
		})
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

func present(phrases []string) []string {
	return slices.DeleteFunc(phrases, func(phrase string) bool { return phrase == "" })
}

// orSize stands in for the effects of an expansion that had none.
func orSize(effects []string, bytes int64) []string {
	if len(effects) > 0 {
		return effects
	}
	return []string{cmp.Or(labelled("returns ", bytesText(bytes)), "ok")}
}

// reportedMethods are those whose work has an Op.
var reportedMethods = []string{
	"DeleteVolume", "DeleteSnapshot", "ControllerPublishVolume", "ControllerUnpublishVolume",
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
	if e.onSnapshot() {
		return e.describeSnapshot(call)
	}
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
	switch e.Op {
	case Expanded:
		return join(" ", "expanded", volume, labelled("to ", bytesText(e.Bytes)))
	case Written:
		return join(" ", "wrote", strconv.Quote(e.Content), labelled("to ", volume))
	case NodeExpanded:
		return join(" ", "expanded the file system", labelled("of ", volume), node, labelled("to ", bytesText(e.Bytes)))
	}
	return join(" ", string(e.Op), volume, node)
}

package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/internal/names"
)

// methods holds the wording for a successful call of each CSI method. An entry is optional. Without one, the result
// is what the backend did during the call, or "ok".
var methods = map[string]method{
	"CreateVolume":              onResponse(describeCreateVolume),
	"DeleteVolume":              describeIdempotent,
	"ControllerPublishVolume":   describeIdempotent,
	"ControllerUnpublishVolume": describeIdempotent,
	"ControllerExpandVolume":    onResponse(describeControllerExpand),
	"ControllerModifyVolume":    describeModify,
	"CreateSnapshot":            onResponse(describeCreateSnapshot),
	"DeleteSnapshot":            describeIdempotent,
	"ListSnapshots":             onResponse(describeListSnapshots),
	"GetCapacity":               onResponse(describeGetCapacity),
	"GetPluginInfo":             onResponse(describePluginInfo),
	"NodeGetInfo":               onResponse(describeNodeInfo),
	"NodeStageVolume":           describeIdempotent,
	"NodeUnstageVolume":         describeIdempotent,
	"NodePublishVolume":         describeIdempotent,
	"NodeUnpublishVolume":       describeIdempotent,
	"NodeExpandVolume":          onResponse(describeNodeExpand),
}

// method puts a successful call into words. Empty phrases are dropped, and no phrases at all select the generic wording.
type method func(successfulCall) []string

type successfulCall struct {
	request, response proto.Message
	// effects describes what the backend did during the call.
	effects []string
	// reportsEffects is set if the backend is known to report its effects. Only then does a call without effects
	// prove that nothing changed.
	reportsEffects bool
}

// onResponse adapts a function that takes a response of one type.
func onResponse[R proto.Message](describe func(successfulCall, R) []string) method {
	return func(call successfulCall) []string {
		if response, ok := call.response.(R); ok {
			return describe(call, response)
		}
		return nil
	}
}

func describeSuccess(methodName string, call successfulCall) []string {
	if describe := methods[methodName]; describe != nil {
		if phrases := nonEmpty(describe(call)); len(phrases) > 0 {
			return phrases
		}
	}
	if len(call.effects) > 0 {
		return call.effects
	}
	return []string{"ok"}
}

// isReadOnly reports whether a CSI method is known to leave the backend as it is.
func isReadOnly(methodName string) bool {
	action := names.MethodNamed(methodName).Action
	return action == names.Describes || action == names.Reads
}

// nodeID returns the node that a request names, if it has such a field.
func nodeID(request proto.Message) string {
	if request, ok := request.(interface{ GetNodeId() string }); ok {
		return request.GetNodeId()
	}
	return ""
}

// describeIdempotent is for methods whose work always shows as an Effect, so that a call without one was a repeat.
func describeIdempotent(call successfulCall) []string {
	if len(call.effects) == 0 && call.reportsEffects {
		return []string{"ok", "nothing to do"}
	}
	return call.effects
}

func describeCreateVolume(call successfulCall, response *csi.CreateVolumeResponse) []string {
	volume, phrases := response.GetVolume(), call.effects
	if len(phrases) == 0 {
		phrases = []string{"returns volume/" + volume.GetVolumeId()}
	}
	source := volume.GetContentSource()
	return append(phrases, bytesText(volume.GetCapacityBytes()),
		labelled("from snapshot/", source.GetSnapshot().GetSnapshotId()),
		labelled("from volume/", source.GetVolume().GetVolumeId()))
}

func describeCreateSnapshot(call successfulCall, response *csi.CreateSnapshotResponse) []string {
	snapshot := response.GetSnapshot()
	// The line ends with the readiness in the response, so the effect that says the same is dropped.
	phrases := slices.DeleteFunc(call.effects, func(effect string) bool { return effect == readiness(true) })
	if len(phrases) == 0 {
		phrases = []string{"returns snapshot/" + snapshot.GetSnapshotId()}
	}
	return append(phrases, bytesText(snapshot.GetSizeBytes()), readiness(snapshot.GetReadyToUse()))
}

func describeListSnapshots(_ successfulCall, response *csi.ListSnapshotsResponse) []string {
	entries := response.GetEntries()
	if len(entries) != 1 {
		return []string{fmt.Sprintf("%d snapshots", len(entries))}
	}
	snapshot := entries[0].GetSnapshot()
	return []string{"snapshot/" + snapshot.GetSnapshotId() + " is " + readiness(snapshot.GetReadyToUse())}
}

func describeControllerExpand(call successfulCall, response *csi.ControllerExpandVolumeResponse) []string {
	phrases := effectsOrSize(call, response.GetCapacityBytes())
	if response.GetNodeExpansionRequired() {
		phrases = append(phrases, "the node must follow")
	}
	return phrases
}

func describeNodeExpand(call successfulCall, response *csi.NodeExpandVolumeResponse) []string {
	return effectsOrSize(call, response.GetCapacityBytes())
}

// effectsOrSize describes an expansion by its effects, or else by the size in its response.
func effectsOrSize(call successfulCall, bytes int64) []string {
	if len(call.effects) > 0 {
		return call.effects
	}
	return []string{cmp.Or(labelled("returns ", bytesText(bytes)), "ok")}
}

func describeModify(call successfulCall) []string {
	if request, ok := call.request.(*csi.ControllerModifyVolumeRequest); ok && len(call.effects) > 0 {
		return append(call.effects, parametersText(request.GetMutableParameters()))
	}
	return nil
}

func describeGetCapacity(call successfulCall, response *csi.GetCapacityResponse) []string {
	request, _ := call.request.(*csi.GetCapacityRequest)
	free := cmp.Or(bytesText(response.GetAvailableCapacity()), "0") + " free"
	return []string{
		join(" for ", free, parametersText(request.GetAccessibleTopology().GetSegments())),
		labelled("largest volume ", bytesText(response.GetMaximumVolumeSize().GetValue())),
	}
}

func describePluginInfo(_ successfulCall, response *csi.GetPluginInfoResponse) []string {
	return []string{join(" ", response.GetName(), response.GetVendorVersion())}
}

func describeNodeInfo(_ successfulCall, response *csi.NodeGetInfoResponse) []string {
	return []string{"node id " + response.GetNodeId()}
}

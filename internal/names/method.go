package names

// Service is a gRPC service of the CSI spec.
type Service string

// The services of the CSI spec. csisim calls only the first three.
const (
	IdentityService         Service = "Identity"
	ControllerService       Service = "Controller"
	NodeService             Service = "Node"
	GroupControllerService  Service = "GroupController"
	SnapshotMetadataService Service = "SnapshotMetadata"
)

// Action says what a CSI method does.
type Action int

const (
	// Describes is for a method by which a caller learns who the plugin is, whether it is ready and what it supports.
	Describes Action = iota + 1
	// Reads is for a method that reports on the storage backend.
	Reads
	// Creates is for a method that makes a volume, a snapshot, an attachment or a mount.
	Creates
	// Removes is for a method that undoes one that creates.
	Removes
	// Modifies is for a method that changes a volume in place.
	Modifies
)

// Method describes one CSI method.
type Method struct {
	Name    string
	Service Service
	// Subject is Volume or Snapshot if a request names one. A trace has it as the kind of the call's object.
	Subject string
	Action  Action
}

// Mutates reports whether the method changes anything in the backend or on a node.
func (m Method) Mutates() bool {
	return m.Action == Creates || m.Action == Removes || m.Action == Modifies
}

// Methods lists every method of the CSI spec, in the spec's order. One test fails if the spec has a method that is
// missing here, and another if the audit ignores a method of CSIMethods that mutates.
var Methods = []Method{
	{"GetPluginInfo", IdentityService, "", Describes},
	{"GetPluginCapabilities", IdentityService, "", Describes},
	{"Probe", IdentityService, "", Describes},

	{"CreateVolume", ControllerService, Volume, Creates},
	{"DeleteVolume", ControllerService, Volume, Removes},
	{"ControllerPublishVolume", ControllerService, Volume, Creates},
	{"ControllerUnpublishVolume", ControllerService, Volume, Removes},
	{"ValidateVolumeCapabilities", ControllerService, Volume, Reads},
	{"ListVolumes", ControllerService, "", Reads},
	{"ControllerListVolumeHealth", ControllerService, "", Reads},
	{"ControllerGetVolumeHealth", ControllerService, Volume, Reads},
	{"GetCapacity", ControllerService, "", Reads},
	{"ControllerGetCapabilities", ControllerService, "", Describes},
	{"CreateSnapshot", ControllerService, Snapshot, Creates},
	{"DeleteSnapshot", ControllerService, Snapshot, Removes},
	{"ListSnapshots", ControllerService, Snapshot, Reads},
	{"GetSnapshot", ControllerService, Snapshot, Reads},
	{"ControllerExpandVolume", ControllerService, Volume, Modifies},
	{"ControllerGetVolume", ControllerService, Volume, Reads},
	{"ControllerModifyVolume", ControllerService, Volume, Modifies},

	{"GroupControllerGetCapabilities", GroupControllerService, "", Describes},
	{"CreateVolumeGroupSnapshot", GroupControllerService, "", Creates},
	{"DeleteVolumeGroupSnapshot", GroupControllerService, "", Removes},
	{"GetVolumeGroupSnapshot", GroupControllerService, "", Reads},

	{"GetMetadataAllocated", SnapshotMetadataService, Snapshot, Reads},
	{"GetMetadataDelta", SnapshotMetadataService, "", Reads},

	{"NodeStageVolume", NodeService, Volume, Creates},
	{"NodeUnstageVolume", NodeService, Volume, Removes},
	{"NodePublishVolume", NodeService, Volume, Creates},
	{"NodeUnpublishVolume", NodeService, Volume, Removes},
	{"NodeGetVolumeStats", NodeService, Volume, Reads},
	{"NodeGetVolumeHealth", NodeService, Volume, Reads},
	{"NodeGetStorageHealth", NodeService, "", Reads},
	{"NodeExpandVolume", NodeService, Volume, Modifies},
	{"NodeGetCapabilities", NodeService, "", Describes},
	{"NodeGetInfo", NodeService, "", Describes},
}

// CSIMethods names the methods of the Identity, Controller and Node services.
var CSIMethods = func() (methods []string) {
	for _, method := range Methods {
		if method.Service == IdentityService || method.Service == ControllerService || method.Service == NodeService {
			methods = append(methods, method.Name)
		}
	}
	return methods
}()

var methodsByName = func() map[string]Method {
	byName := map[string]Method{}
	for _, method := range Methods {
		byName[method.Name] = method
	}
	return byName
}()

// MethodNamed returns the zero Method if the CSI spec has none of that name.
func MethodNamed(name string) Method { return methodsByName[name] }

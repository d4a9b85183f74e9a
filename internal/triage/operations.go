package triage

// Operation is something that a component tries to do.
type Operation string

// The operations on a volume or a snapshot.
const (
	Provision      Operation = "provision"
	Bind           Operation = "bind"
	Delete         Operation = "delete"
	Attach         Operation = "attach"
	Detach         Operation = "detach"
	Stage          Operation = "stage"
	Mount          Operation = "mount"
	Unmount        Operation = "unmount"
	Unstage        Operation = "unstage"
	Resize         Operation = "resize"
	ResizeOnNode   Operation = "resize the file system of"
	Modify         Operation = "modify"
	Snapshot       Operation = "take the snapshot for"
	DeleteSnapshot Operation = "delete the snapshot for"
	// SyncSnapshot is the taking or the deletion of a snapshot, where the text does not say which.
	SyncSnapshot Operation = "process"
	Release      Operation = "remove its finalizer from"
	CleanUp      Operation = "clean up after"
	// Call is a CSI call whose method the text does not give.
	Call Operation = "complete a call for"
)

// The operations that a component needs in order to work at all.
const (
	Connect  Operation = "reach the driver"
	Register Operation = "register the driver"
	Watch    Operation = "watch the API"
	Lead     Operation = "hold its Lease"
	Run      Operation = "keep running"
	// Work is for a well-known error in a line whose wording does not say what failed.
	Work Operation = "do its work"
)

// onVolume reports whether the operation is on a volume or a snapshot.
func (o Operation) onVolume() bool {
	return o != Connect && o != Register && o != Watch && o != Lead && o != Run && o != Work
}

// Method is the operation's CSI method, if it has one.
func (o Operation) Method() string { return methods[o] }

var methods = map[Operation]string{
	Provision: "CreateVolume", Delete: "DeleteVolume", Attach: "ControllerPublishVolume", Detach: "ControllerUnpublishVolume",
	Stage: "NodeStageVolume", Mount: "NodePublishVolume", Unmount: "NodeUnpublishVolume", Unstage: "NodeUnstageVolume",
	Resize: "ControllerExpandVolume", ResizeOnNode: "NodeExpandVolume", Modify: "ControllerModifyVolume",
	Snapshot: "CreateSnapshot", DeleteSnapshot: "DeleteSnapshot",
}

// OperationOf returns the operation of a CSI method, or "".
func OperationOf(method string) Operation {
	for operation, own := range methods {
		if own == method {
			return operation
		}
	}
	return ""
}

// Package trace holds the record of a run as plain data, and its text and JSON forms.
//
// Checks and drawings read a trace; none of them reaches into the engine. Objects and
// messages in a trace are shared with it and must not be changed.
package trace

import (
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime"
)

// Epoch is the wall-clock reading at virtual time zero.
var Epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Trace is the steps of one run, in order. Step number N is at index N-1.
type Trace []Step

// Kind says what sort of thing crossed a process boundary.
type Kind string

// The kinds of step.
const (
	APIRequest Kind = "api-request" // the API server handles a request
	APIReply   Kind = "api-reply"   // its answer reaches the caller
	Watch      Kind = "watch"       // one watch event reaches a process
	CSIRequest Kind = "csi-request" // a call reaches a driver
	CSIReply   Kind = "csi-reply"   // its answer, or its deadline, reaches the caller
	Pause      Kind = "pause"       // a driver's backend passes a pause point
	Start      Kind = "start"       // a process starts
	Crash      Kind = "crash"       // a process dies
	Freeze     Kind = "freeze"      // a process stops in its tracks, as by SIGSTOP
	Thaw       Kind = "thaw"        // it goes on
	Time       Kind = "time"        // the clock moves, up to Step.Time
	Note       Kind = "note"        // the scenario speaks: Verb is a command or "comment"
)

// Step is one thing crossing a process boundary, with everything that followed from it
// before the world was still again.
type Step struct {
	N int
	// Time is virtual time since Epoch.
	Time time.Duration
	// Setup marks the steps that bring the cluster up, before the scenario begins.
	Setup bool
	Kind  Kind
	// Process is the caller of a request or reply, and the receiver of a watch event.
	// The scenario's own actions are by "user".
	Process string
	// Verb is an API verb such as "patch" or "patch-status", "watch" for a watch event,
	// a CSI method such as "CreateVolume", or the name of a pause point.
	Verb   string
	Object Ref
	// Peer is the driver process of a CSI step.
	Peer string
	// Cause is the number of the request that a reply answers, or of the write that a
	// watch event reports.
	Cause int
	// Detail is the type of a watch event, the reason for a crash, or the text of a note.
	Detail string
	// Failure is set on an API request that was refused, on a request that a fault
	// stopped, and on a reply that carries an error.
	Failure *Failure
	// Fault marks a step whose outcome was injected.
	Fault bool

	// Attempted is the object that a refused update or patch would have stored.
	Attempted runtime.Object
	// Changes are what an API request stored. A no-op has none.
	Changes []Change
	// Version is the resourceVersion that a watch event or a list brought to a cache.
	Version string

	// Request is the message of a CSI step and Response that of a successful reply.
	// Secrets are stripped.
	Request, Response proto.Message
	// Served lists the CSI handlers that returned, whether or not their caller will hear.
	Served []Served
	// Effects are what storage backends did.
	Effects []Effect
	// Events are the Kubernetes Events that were recorded.
	Events []Event
	Logs   []LogLine
	// Mutations are cached objects that were found changed in place.
	Mutations []Mutation
}

// Ref names an API object, or what a CSI call is about.
type Ref struct {
	// Kind is the short lower-case name that scripts use, such as "pv", "pvc" or "pod".
	// For CSI calls it is "volume", and Name is the volume's id (its name in CreateVolume),
	// or likewise "snapshot".
	Kind      string
	Namespace string
	Name      string
}

// String gives "pv/NAME" or "pvc/NAMESPACE/NAME", leaving out the default namespace.
func (r Ref) String() string {
	switch {
	case r.Name == "":
		return r.Kind
	case r.Namespace == "" || r.Namespace == "default":
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}

// Failure is an error as a caller sees it.
type Failure struct {
	// Code is an API reason such as "Conflict", or a gRPC code such as "Aborted".
	Code    string
	Message string
	// HasDetails says that a gRPC status had details, which the CSI spec forbids.
	HasDetails bool
}

// Change is one write to the store. Before is nil for a creation and After for a removal.
// Secrets' values are stripped.
type Change struct {
	Object        Ref
	Before, After runtime.Object
}

// Served is the answer of a driver's handler.
type Served struct {
	// Call is the number of the request step.
	Call     int
	Response proto.Message
	Failure  *Failure
}

// Op is something that a storage backend can do to a volume.
type Op string

// The operations of a backend.
const (
	// Creating means that the volume exists but is not usable yet. Created follows.
	Creating    Op = "creating"
	Created     Op = "created"
	Deleted     Op = "deleted"
	Attached    Op = "attached"
	Detached    Op = "detached"
	Staged      Op = "staged"
	Unstaged    Op = "unstaged"
	Published   Op = "published"
	Unpublished Op = "unpublished"
	// Expanded gives the disk's new size, and NodeExpanded that of the file system on it.
	Expanded     Op = "expanded"
	NodeExpanded Op = "node-expanded"
	// Written means that the volume has other Content.
	Written Op = "written"
	// Modified means that the volume has other mutable parameters.
	Modified Op = "modified"
	// SnapshotCut means that a snapshot exists but cannot be restored yet. SnapshotReady follows.
	SnapshotCut     Op = "snapshot-cut"
	SnapshotReady   Op = "snapshot-ready"
	SnapshotDeleted Op = "snapshot-deleted"
)

// Effect is a change in a storage backend's true state.
type Effect struct {
	// Driver is the CSI driver's name.
	Driver string
	Op     Op
	// Volume is the volume's id, which for a snapshot is that of its source.
	Volume string
	// Snapshot is the snapshot's id.
	Snapshot string
	// Name is the name in the CreateVolume or CreateSnapshot that made the thing.
	Name string
	// Bytes is the size of what was made or expanded, and zero if the backend does not say.
	Bytes int64
	// Content stands for the data in what was made, and is empty if the backend does not say.
	Content string
	// Node is the CSI node id, for attachments and mounts.
	Node string
	// Path is the staging or target path, for mounts.
	Path string
}

// Event is one occurrence of a Kubernetes Event.
type Event struct {
	Process string
	Object  Ref
	// Type is "Normal" or "Warning".
	Type    string
	Reason  string
	Message string
}

// Mutation says that a process changed an object in its informer's cache, which it shares
// with its other workers.
type Mutation struct {
	Process string
	Object  Ref
}

// LogLine is one line of a process's log.
type LogLine struct {
	Time    time.Duration
	Process string
	// Error marks klog's severity E.
	Error bool
	// Source is the file and line that logged, such as "controller.go:228".
	Source string
	// Text is what klog prints after its header.
	Text string
}

package state

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// Call is one CSI call that creates, changes or removes something.
type Call struct {
	direction
	request                    *trace.Step
	csiName                    *CSIName
	resource                   *Resource
	sentAt, endedAt, repliedAt int
	delivered, served          bool
	fromDeposedLeader          bool
	abandoned                  bool
	reply                      *trace.Step
	failure                    *trace.Failure
	response                   proto.Message
}

// Request returns the step that sent the call.
func (c *Call) Request() *trace.Step { return c.request }

// CSIName returns the name of the volume or snapshot that the call is about.
func (c *Call) CSIName() *CSIName { return c.csiName }

// Resource returns what the call creates, changes or removes.
func (c *Call) Resource() *Resource { return c.resource }

// SentAt returns the step of the request.
func (c *Call) SentAt() int { return c.sentAt }

// EndedAt returns the step at which the handler returned or died. It is SentAt if the call was never delivered.
func (c *Call) EndedAt() int { return c.endedAt }

// RepliedAt returns the step at which the caller received an outcome, which may be a timeout.
func (c *Call) RepliedAt() int { return c.repliedAt }

// Delivered reports whether the request reached the driver.
func (c *Call) Delivered() bool { return c.delivered }

// Served reports whether the handler has returned.
func (c *Call) Served() bool { return c.served }

// FromDeposedLeader reports whether the caller had lost its Lease to another replica when it sent the call.
func (c *Call) FromDeposedLeader() bool { return c.fromDeposedLeader }

// Abandoned reports whether the driver returned an error after the caller had timed out or died.
func (c *Call) Abandoned() bool { return c.abandoned }

// Reply returns the step RepliedAt, or nil.
func (c *Call) Reply() *trace.Step { return c.reply }

// Failure returns the driver's own error, whatever the caller received, or nil.
func (c *Call) Failure() *trace.Failure { return c.failure }

// Response returns the driver's own response, whatever the caller received, or nil.
func (c *Call) Response() proto.Message { return c.response }

func (st *State) recordRequest(step *trace.Step) {
	c := &Call{request: step, sentAt: step.N, delivered: step.Failure == nil, fromDeposedLeader: st.IsDeposed(step.Process)}
	var id, node, path string
	node = names.ParseProcess(step.Peer).Node
	switch r := step.Request.(type) {
	case *csi.CreateVolumeRequest:
		c.direction = direction{Provision, false}
	case *csi.DeleteVolumeRequest:
		c.direction, id = direction{Provision, true}, r.GetVolumeId()
	case *csi.ControllerPublishVolumeRequest:
		c.direction, id, node = direction{Attach, false}, r.GetVolumeId(), r.GetNodeId()
	case *csi.ControllerUnpublishVolumeRequest:
		c.direction, id, node = direction{Attach, true}, r.GetVolumeId(), r.GetNodeId()
	case *csi.NodeStageVolumeRequest:
		c.direction, id, path = direction{Stage, false}, r.GetVolumeId(), r.GetStagingTargetPath()
	case *csi.NodeUnstageVolumeRequest:
		c.direction, id, path = direction{Stage, true}, r.GetVolumeId(), r.GetStagingTargetPath()
	case *csi.NodePublishVolumeRequest:
		c.direction, id, path = direction{Publish, false}, r.GetVolumeId(), r.GetTargetPath()
	case *csi.NodeUnpublishVolumeRequest:
		c.direction, id, path = direction{Publish, true}, r.GetVolumeId(), r.GetTargetPath()
	case *csi.CreateSnapshotRequest:
		c.direction = direction{Provision, false}
	case *csi.DeleteSnapshotRequest:
		c.direction, id = direction{Provision, true}, r.GetSnapshotId()
	case *csi.ControllerExpandVolumeRequest:
		c.operation, id = ControllerExpand, r.GetVolumeId()
	case *csi.NodeExpandVolumeRequest:
		c.operation, id = NodeExpand, r.GetVolumeId()
	case *csi.ControllerModifyVolumeRequest:
		c.operation, id = Modify, r.GetVolumeId()
	default:
		// The method changes nothing. A test fails if one that mutates, according to names.Methods, lands here.
		return
	}
	d := st.ensureDriver(step.Peer)
	switch step.Request.(type) {
	case *csi.CreateSnapshotRequest, *csi.DeleteSnapshotRequest:
		d = d.snapshots
	}
	d.requested |= c.operation
	if d.sharesNodeIDs && c.operation&(Provision|AnyChange) == 0 {
		return
	}
	if c.operation == Attach {
		node = d.nodeOf(node)
	}
	if create, ok := step.Request.(interface{ GetName() string }); ok {
		c.csiName = d.ensureCSIName(create.GetName())
		c.resource = &c.csiName.creation
	} else {
		disk := d.ensureDisk(id, "")
		c.csiName, c.resource = disk.csiName, disk.ensureResource(c.operation, node, path)
	}
	notify(st.hooks.Request, c)
	st.calls[c.sentAt] = c
	c.resource.calls, c.csiName.calls = append(c.resource.calls, c), append(c.csiName.calls, c)
	if c.delivered {
		st.runningCalls = append(st.runningCalls, c)
	} else {
		c.endedAt = c.sentAt
	}
}

func (st *State) recordServed(served trace.Served) {
	c := st.calls[served.Call]
	if c == nil {
		return
	}
	c.served, c.endedAt, c.failure, c.response = true, st.current.N, served.Failure, served.Response
	c.abandoned = c.failure != nil && st.callerGaveUp(c)
	st.runningCalls = slices.DeleteFunc(st.runningCalls, func(other *Call) bool { return other == c })
	notify(st.hooks.Served, c)
	if c.failure != nil {
		return
	}
	d, res := c.csiName.driver, c.resource
	if !c.undo {
		d.succeeded |= c.operation
	}
	overtaken := res.lastSuccess != nil && res.lastSuccess.sentAt > c.sentAt
	if !overtaken {
		res.lastSuccess = c
	}
	if c.Creates() {
		if c.CreatedID() == "" {
			return
		}
		res = &d.ensureDisk(c.CreatedID(), c.csiName.name).resource
		overtaken = res.lastSuccess != nil && res.lastSuccess.endedAt >= c.sentAt
	}
	st.recordMissingReports(c)
	if (d.reported|AnyChange)&c.operation == 0 && !overtaken && c.undo == (res.presentSince > 0) {
		st.recordTransition(Transition{resource: res, undo: c.undo, inferred: true})
	}
}

// callerGaveUp reports whether the caller had timed out or died when the handler returned. It also reads later steps,
// because a handler that returns at its deadline does so one step before its caller notices.
func (st *State) callerGaveUp(c *Call) bool {
	for n := c.sentAt + 1; n <= len(st.steps); n++ {
		switch s := st.Step(n); {
		case s.Kind == trace.Crash && s.Process == c.request.Process:
			return n <= c.endedAt
		case s.Kind == trace.CSIReply && s.Cause == c.sentAt:
			timedOut := s.Failure != nil && !s.Fault && (s.Failure.Code == "DeadlineExceeded" || s.Failure.Code == "Canceled")
			return n < c.endedAt || timedOut
		}
	}
	return false
}

func (st *State) recordReply(step *trace.Step) {
	c := st.calls[step.Cause]
	if c == nil {
		return
	}
	c.repliedAt, c.reply = step.N, step
	notify(st.hooks.Replied, c)
}

func (st *State) recordCrash(step *trace.Step) {
	if process := names.ParseProcess(step.Process); process.Role == names.Kubelet {
		st.ensureNode(process.Node).kubeletRuns = false
	}
	st.runningCalls = slices.DeleteFunc(st.runningCalls, func(c *Call) bool {
		if c.request.Peer == step.Process {
			c.endedAt = step.N
		}
		return c.endedAt > 0
	})
}

// Performs reports whether the call performs an operation.
func (c *Call) Performs(operation Operation) bool { return c.operation == operation && !c.undo }

// Undoes reports whether the call reverses an operation.
func (c *Call) Undoes(operation Operation) bool { return c.operation == operation && c.undo }

// Method returns the name of the CSI method.
func (c *Call) Method() string { return c.request.Verb }

// Creates reports whether the call is a CreateVolume or a CreateSnapshot.
func (c *Call) Creates() bool { return c.Performs(Provision) }

// Succeeded reports whether the driver returned OK, whatever the caller received.
func (c *Call) Succeeded() bool { return c.served && c.failure == nil }

// Subject returns what the request calls the volume or snapshot: its name in a creation, and otherwise its id.
func (c *Call) Subject() string {
	if c.Creates() {
		return c.csiName.name
	}
	return c.resource.disk.id
}

// Key identifies what the call is about, so that findings about different resources are kept apart.
func (c *Call) Key() string { return c.csiName.driver.name + "/" + c.Subject() + "@" + c.resource.node }

// CreatedVolume returns the volume in the response to a CreateVolume, or nil.
func (c *Call) CreatedVolume() *csi.Volume {
	response, _ := c.response.(*csi.CreateVolumeResponse)
	return response.GetVolume()
}

// IsFinal reports whether the caller takes a gRPC code to mean that the call is over and did nothing.
func (c *Call) IsFinal(code string) bool {
	switch code {
	case "Canceled", "DeadlineExceeded", "Unavailable", "Aborted":
		return false
	case "ResourceExhausted":
		return c.operation&(AnyMount|AnyChange) == 0 && !c.csiName.IsSnapshot()
	}
	return true
}

// FailedFinally reports whether the driver returned a final code. It ignores an error that came after the caller had
// given up, since that most often only says that the handler's context ended.
func (c *Call) FailedFinally() bool {
	return c.failure != nil && !c.abandoned && c.IsFinal(c.failure.Code)
}

// CallerForgetsOn reports whether this code makes the caller stop tracking the operation, so that it will clean nothing
// up. The attacher and the resizer never stop.
func (c *Call) CallerForgetsOn(code string) bool {
	return !c.undo && c.operation&(Attach|AnyChange) == 0 && c.IsFinal(code)
}

// RunningAt reports whether the handler had not ended before step n.
func (c *Call) RunningAt(n int) bool { return c.delivered && (c.endedAt == 0 || c.endedAt >= n) }

// LastCallSince returns the latest call that reached the driver after step n, to undo the resource's operation or else
// to perform it. It returns nil if there is none.
func (res *Resource) LastCallSince(n int, undo bool) *Call {
	for _, c := range slices.Backward(res.calls) {
		if c.sentAt <= n {
			break
		}
		if c.delivered && c.undo == undo {
			return c
		}
	}
	return nil
}

// LastAttemptSince returns the latest call to perform the operation that reached the driver after step n, or nil.
func (res *Resource) LastAttemptSince(n int) *Call { return res.LastCallSince(n, false) }

// LastUndoSince returns the latest call to undo the operation that reached the driver after step n, or nil.
func (res *Resource) LastUndoSince(n int) *Call { return res.LastCallSince(n, true) }

// CallThatMayCreate returns a call that, judging by the answers alone, may have created the resource or may still do
// so. It returns nil if there is none.
func (res *Resource) CallThatMayCreate() *Call {
	for _, c := range slices.Backward(res.calls) {
		if c.sentAt < res.externalChangeAt || c.undo && c.Succeeded() {
			break
		}
		if c.delivered && !c.undo && !c.FailedFinally() {
			return c
		}
	}
	return nil
}

// LastCall returns the latest matching call about the name or its disks, or nil.
func (cn *CSIName) LastCall(match func(*Call) bool) *Call {
	for _, c := range slices.Backward(cn.calls) {
		if match(c) {
			return c
		}
	}
	return nil
}

// HasRunningCall reports whether a handler is still working on the name or one of its disks.
func (st *State) HasRunningCall(cn *CSIName) bool {
	return slices.ContainsFunc(st.runningCalls, func(c *Call) bool { return c.csiName == cn })
}

// FailureHasExcuse reports whether something besides the request can explain the driver's error: an overlapping call
// for the same volume, or a disturbance of the backend.
func (st *State) FailureHasExcuse(c *Call) bool {
	return st.BackendWasDisturbed(c) || c.csiName.LastCall(func(other *Call) bool {
		return other != c && other.sentAt <= c.endedAt && other.RunningAt(c.sentAt)
	}) != nil
}

// BackendWasDisturbed reports whether, while the call ran, a fault was injected at a pause point or the scenario
// changed the backend.
func (st *State) BackendWasDisturbed(c *Call) bool {
	for n := c.sentAt; n <= c.endedAt; n++ {
		if s := st.Step(n); s.Kind == trace.Pause && s.Failure != nil || s.Kind == trace.Note && len(s.Effects) > 0 {
			return true
		}
	}
	return false
}

// SameRequest reports whether two calls ask for the same. It ignores the preferred topologies, whose order a retry may
// change.
func SameRequest(a, b *Call) bool {
	if !a.Creates() || a.csiName.IsSnapshot() {
		return proto.Equal(a.request.Request, b.request.Request)
	}
	var bare [2]proto.Message
	for i, c := range []*Call{a, b} {
		request := proto.Clone(c.request.Request).(*csi.CreateVolumeRequest)
		if request.AccessibilityRequirements != nil {
			request.AccessibilityRequirements.Preferred = nil
		}
		bare[i] = request
	}
	return proto.Equal(bare[0], bare[1])
}

// Conflicts reports whether a failed call rightly got AlreadyExists, because another call asked for the same resource
// with other arguments.
func (c *Call) Conflicts() bool {
	return c.failure.Code == "AlreadyExists" && slices.ContainsFunc(c.resource.calls, func(other *Call) bool {
		return other.delivered && !other.undo && !SameRequest(other, c)
	})
}

// SingleNode reports whether a ControllerPublishVolume asks for a mode that allows one node.
func (c *Call) SingleNode() bool {
	request, _ := c.request.Request.(*csi.ControllerPublishVolumeRequest)
	switch request.GetVolumeCapability().GetAccessMode().GetMode() {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
		csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
		return true
	}
	return false
}

// Steps returns the steps of the request and of the driver's answer. A nil call has none.
func (c *Call) Steps() []int {
	if c == nil {
		return nil
	}
	return []int{c.sentAt, c.endedAt}
}

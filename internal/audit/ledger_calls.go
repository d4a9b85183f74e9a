package audit

import (
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/sim/trace"
)

// call is one CSI call that makes, changes or undoes something.
type call struct {
	direction
	request *trace.Step
	family  *family
	slot    *slot
	// sent is the step of its request. ended is when its handler returned or died, which is at
	// once if it was never delivered. heard is when its caller got an outcome.
	sent, ended, heard int
	delivered, served  bool
	// late says that its caller was no longer the leader.
	late bool
	// abandoned says that its caller had timed out or died, and so could not hear the driver's refusal.
	abandoned bool
	// reply is the step heard.
	reply *trace.Step
	// refusal and response are the driver's own answer, whatever the caller heard.
	refusal  *trace.Failure
	response proto.Message
}

func (l *ledger) bookRequest(step *trace.Step) {
	c := &call{request: step, sent: step.N, delivered: step.Failure == nil, late: l.deposed(step.Process)}
	var id, node, path string
	var snapshot bool
	_, node, _ = strings.Cut(step.Peer, "@")
	switch r := step.Request.(type) {
	case *csi.CreateVolumeRequest:
		c.direction = direction{volumeLayer, false}
	case *csi.DeleteVolumeRequest:
		c.direction, id = direction{volumeLayer, true}, r.GetVolumeId()
	case *csi.ControllerPublishVolumeRequest:
		c.direction, id, node = direction{attachLayer, false}, r.GetVolumeId(), r.GetNodeId()
	case *csi.ControllerUnpublishVolumeRequest:
		c.direction, id, node = direction{attachLayer, true}, r.GetVolumeId(), r.GetNodeId()
	case *csi.NodeStageVolumeRequest:
		c.direction, id, path = direction{stageLayer, false}, r.GetVolumeId(), r.GetStagingTargetPath()
	case *csi.NodeUnstageVolumeRequest:
		c.direction, id, path = direction{stageLayer, true}, r.GetVolumeId(), r.GetStagingTargetPath()
	case *csi.NodePublishVolumeRequest:
		c.direction, id, path = direction{targetLayer, false}, r.GetVolumeId(), r.GetTargetPath()
	case *csi.NodeUnpublishVolumeRequest:
		c.direction, id, path = direction{targetLayer, true}, r.GetVolumeId(), r.GetTargetPath()
	case *csi.CreateSnapshotRequest:
		c.direction, snapshot = direction{volumeLayer, false}, true
	case *csi.DeleteSnapshotRequest:
		c.direction, id, snapshot = direction{volumeLayer, true}, r.GetSnapshotId(), true
	case *csi.ControllerExpandVolumeRequest:
		c.layer, id = growLayer, r.GetVolumeId()
	case *csi.NodeExpandVolumeRequest:
		c.layer, id = nodeGrowLayer, r.GetVolumeId()
	case *csi.ControllerModifyVolumeRequest:
		c.layer, id = modifyLayer, r.GetVolumeId()
	default:
		return
	}
	d := l.driverAt(step.Peer)
	if snapshot {
		d = d.snapshots
	}
	d.asked |= c.layer
	if d.blurred && c.layer&(volumeLayer|changeLayers) == 0 {
		return
	}
	if c.layer == attachLayer {
		node = d.nodeOf(node)
	}
	if create, ok := step.Request.(interface{ GetName() string }); ok {
		c.family = d.family(create.GetName())
		c.slot = &c.family.creates
	} else {
		k := d.disk(id, "")
		c.family, c.slot = k.family, k.slotAt(c.layer, node, path)
	}
	for _, l.running = range l.checks {
		if l.running.request != nil {
			l.running.request(l, c)
		}
	}
	l.calls[c.sent] = c
	c.slot.calls, c.family.calls = append(c.slot.calls, c), append(c.family.calls, c)
	if c.delivered {
		l.open = append(l.open, c)
	} else {
		c.ended = c.sent
	}
}

func (l *ledger) bookServed(served trace.Served) {
	c := l.calls[served.Call]
	if c == nil {
		return
	}
	c.served, c.ended, c.refusal, c.response = true, l.now.N, served.Failure, served.Response
	c.abandoned = c.refusal != nil && l.callerGaveUp(c)
	l.open = slices.DeleteFunc(l.open, func(other *call) bool { return other == c })
	for _, l.running = range l.checks {
		if l.running.served != nil && !l.isStandIn(c.request.Peer) {
			l.running.served(l, c)
		}
	}
	if c.refusal != nil {
		return
	}
	d, s := c.family.driver, c.slot
	if !c.undo {
		d.succeeded |= c.layer
	}
	overtaken := s.lastOK != nil && s.lastOK.sent > c.sent
	if !overtaken {
		s.lastOK = c
	}
	if c.creates() {
		if c.createdID() == "" {
			return
		}
		s = &d.disk(c.createdID(), c.family.name).slot
		overtaken = s.lastOK != nil && s.lastOK.ended >= c.sent
	}
	l.noteSilence(c)
	if (d.reports|changeLayers)&c.layer == 0 && !overtaken && c.undo == (s.made > 0) {
		l.move(transition{slot: s, undo: c.undo, inferred: true})
	}
}

// callerGaveUp looks ahead too: a handler that returns at its deadline does so a step before its caller notices.
func (l *ledger) callerGaveUp(c *call) bool {
	for n := c.sent + 1; n <= len(l.steps); n++ {
		switch s := l.at(n); {
		case s.Kind == trace.Crash && s.Process == c.request.Process:
			return n <= c.ended
		case s.Kind == trace.CSIReply && s.Cause == c.sent:
			timedOut := s.Failure != nil && !s.Fault && (s.Failure.Code == "DeadlineExceeded" || s.Failure.Code == "Canceled")
			return n < c.ended || timedOut
		}
	}
	return false
}

// bookReply notes an injected error that a caller takes as the driver's last word.
func (l *ledger) bookReply(step *trace.Step) {
	c := l.calls[step.Cause]
	if c == nil {
		return
	}
	c.heard, c.reply = step.N, step
	if injected := step.Fault || c.request.Fault; injected && step.Failure != nil && c.forgets(step.Failure.Code) {
		c.family.mistakes = append(c.family.mistakes, driverMistake{layers: c.layer, step: step.N, injected: true, over: c.remembered})
	}
}

func (l *ledger) bookCrash(step *trace.Step) {
	if node, ok := strings.CutPrefix(step.Process, "kubelet@"); ok {
		l.node(node).kubelet = false
	}
	l.open = slices.DeleteFunc(l.open, func(c *call) bool {
		if c.request.Peer == step.Process {
			c.ended = step.N
		}
		return c.ended > 0
	})
}

func (c *call) verb() string    { return c.request.Verb }
func (c *call) creates() bool   { return c.direction == direction{volumeLayer, false} }
func (c *call) succeeded() bool { return c.served && c.refusal == nil }

// subject is the volume as the caller names it.
func (c *call) subject() string {
	if c.creates() {
		return c.family.name
	}
	return c.slot.disk.id
}

// key is the object of a finding about the call.
func (c *call) key() string { return c.family.driver.name + "/" + c.subject() + "@" + c.slot.node }

// created is the volume in the answer to a CreateVolume, or nil.
func (c *call) created() *csi.Volume {
	response, _ := c.response.(*csi.CreateVolumeResponse)
	return response.GetVolume()
}

// isFinal reports whether a gRPC code says that the call is over, and did nothing.
func (c *call) isFinal(code string) bool {
	switch code {
	case "Canceled", "DeadlineExceeded", "Unavailable", "Aborted":
		return false
	case "ResourceExhausted":
		return c.layer&(mountLayers|changeLayers) == 0 && !c.family.ofSnapshots()
	}
	return true
}

// refusedFinally leaves out an error that nobody was there to hear, which is most often the handler's context ending.
func (c *call) refusedFinally() bool {
	return c.refusal != nil && !c.abandoned && c.isFinal(c.refusal.Code)
}

// forgets reports whether the caller forgets the operation on this code. The attacher and the resizer never do.
func (c *call) forgets(code string) bool {
	return !c.undo && c.layer&(attachLayer|changeLayers) == 0 && c.isFinal(code)
}

// runningAt reports whether the handler had not ended before step n.
func (c *call) runningAt(n int) bool { return c.delivered && (c.ended == 0 || c.ended >= n) }

// askedSince gives the latest call in one direction that reached the driver after step n.
func (s *slot) askedSince(n int, undo bool) *call {
	for _, c := range slices.Backward(s.calls) {
		if c.sent <= n {
			break
		}
		if c.delivered && c.undo == undo {
			return c
		}
	}
	return nil
}

// possible gives a call that may have made the slot, or may yet, going by the answers alone.
func (s *slot) possible() *call {
	for _, c := range slices.Backward(s.calls) {
		if c.sent < s.outside || c.undo && c.succeeded() {
			break
		}
		if c.delivered && !c.undo && !c.refusedFinally() {
			return c
		}
	}
	return nil
}

// lastCall gives the family's latest matching call, or nil.
func (f *family) lastCall(match func(*call) bool) *call {
	for _, c := range slices.Backward(f.calls) {
		if match(c) {
			return c
		}
	}
	return nil
}

// busy reports whether a handler is still at work on the family.
func (l *ledger) busy(f *family) bool {
	return slices.ContainsFunc(l.open, func(c *call) bool { return c.family == f })
}

// provoked reports whether something beyond the request can explain a refusal: another call
// for the volume, a fault in the backend, or the scenario's own hand.
func (l *ledger) provoked(c *call) bool {
	return l.disturbed(c) || c.family.lastCall(func(other *call) bool {
		return other != c && other.sent <= c.ended && other.runningAt(c.sent)
	}) != nil
}

func (l *ledger) disturbed(c *call) bool {
	for n := c.sent; n <= c.ended; n++ {
		if s := l.at(n); s.Kind == trace.Pause && s.Failure != nil || s.Kind == trace.Note && len(s.Effects) > 0 {
			return true
		}
	}
	return false
}

// sameRequest ignores the order of preference among topologies, which a retry may change.
func sameRequest(a, b *call) bool {
	if !a.creates() || a.family.ofSnapshots() {
		return proto.Equal(a.request.Request, b.request.Request)
	}
	var bare [2]proto.Message
	for i, c := range []*call{a, b} {
		request := proto.Clone(c.request.Request).(*csi.CreateVolumeRequest)
		if request.AccessibilityRequirements != nil {
			request.AccessibilityRequirements.Preferred = nil
		}
		bare[i] = request
	}
	return proto.Equal(bare[0], bare[1])
}

// conflicts reports whether a refusal is the AlreadyExists that a changed request earns.
func (c *call) conflicts() bool {
	return c.refusal.Code == "AlreadyExists" && slices.ContainsFunc(c.slot.calls, func(other *call) bool {
		return other.delivered && !other.undo && !sameRequest(other, c)
	})
}

// singleNode reports whether a ControllerPublishVolume asks for a mode that allows one node.
func (c *call) singleNode() bool {
	request, _ := c.request.Request.(*csi.ControllerPublishVolumeRequest)
	switch request.GetVolumeCapability().GetAccessMode().GetMode() {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
		csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
		return true
	}
	return false
}

// steps gives the request and the driver's answer. A nil call has none.
func (c *call) steps() []int {
	if c == nil {
		return nil
	}
	return []int{c.sent, c.ended}
}

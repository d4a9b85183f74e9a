package reconstruct

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/podlog"
)

// started is the Text of the message that stands for a sidecar's start. It is not a flow message. Its Detail is
// booting if the process has not begun its work yet.
const started, booting = "starts", "booting"

// maxEarly bounds containerParser.early. It is small, because any other container in a log may log Events too.
const maxEarly = 4

// containerParser turns one container's entries into flow messages. Some lines, such as CSI responses, do not name
// their object, so it infers that from the lines around them.
type containerParser struct {
	drivers *driverInfos
	driver  *driverInfo
	emit    func(message)
	// isSidecar is set once the container has logged something that only a provisioner or an attacher logs.
	isSidecar bool
	// early holds its latest messages from before that.
	early []message
	// last holds each sidecar's latest message.
	last map[string]message
	// openCalls holds the calls about a volume that have no response yet. otherCalls holds the methods of the other
	// calls that have none.
	openCalls  []message
	otherCalls []string
	// unresolved holds a response and the lines after it that name no object. The next line that names one decides
	// what they are about.
	unresolved []message
	// provisioning names the PVCs whose provisioning has begun and has not reached the driver yet.
	provisioning []string
}

// bounded keeps a log with no responses from filling memory.
func bounded[T any](items []T) []T { return items[max(0, len(items)-256):] }

func (p *containerParser) parse(entry podlog.Entry) {
	p.noteDriver(entry)
	// Only a container that has logged before is restarting. Otherwise this may be a standby replica.
	if sidecar := bootingSidecar(entry.Message); sidecar != "" && p.last[sidecar].Text != "" {
		p.emit(message{Line: entry.Line, Time: entry.Time, Sidecar: sidecar, Text: started, Detail: booting})
	}
	if sidecar := startMessages[entry.Message]; sidecar != "" {
		p.resolve(nil)
		p.isSidecar, p.openCalls, p.otherCalls, p.provisioning = true, nil, nil, nil
		p.emit(message{Line: entry.Line, Time: entry.Time, Sidecar: sidecar, Text: started})
		return
	}
	m, ok := parseMessage(entry)
	if !ok {
		return
	}
	if !p.isSidecar && knownMessages[m.Text].kind != "" {
		p.isSidecar = true
		for _, early := range p.early {
			p.complete(early)
		}
		p.early = nil
	}
	if m.Text == call {
		aboutVolume := p.readCall(&m, entry)
		if !aboutVolume {
			return
		}
	}
	switch {
	case m.Text == response && m.Attachment == "" && len(p.otherCalls) > 0 && len(p.openCalls) == 0:
		p.readDriverInfo(p.otherCalls[len(p.otherCalls)-1], entry.Fields["response"])
		p.otherCalls = p.otherCalls[:len(p.otherCalls)-1]
	case m.Text == response:
		p.resolve(nil)
		m.Body = entry.Fields["response"]
		p.unresolved = []message{m}
		if m.Attachment != "" {
			p.resolve(&m)
		}
	case !p.isSidecar && m.Text != call:
		p.early = append(p.early[max(0, len(p.early)-maxEarly+1):], m)
	case m.identifiers == identifiers{} && len(p.unresolved) > 0:
		p.unresolved = bounded(append(p.unresolved, m))
	default:
		p.resolve(&m)
		p.complete(m)
	}
}

// readCall completes the message for a CSI call, and reports whether the call is about a volume.
func (p *containerParser) readCall(m *message, entry podlog.Entry) bool {
	m.Method, m.Body = path.Base(entry.Fields["method"]), entry.Fields["request"]
	m.Detail = m.Method
	// Errors from decoding are ignored, because a truncated request still shows that there was a call.
	switch m.Method {
	case createVolume:
		var request csi.CreateVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Volume = provisioner, names.PVC, volumeKey(request.GetName())
		if len(p.provisioning) == 1 {
			m.Claim, p.provisioning = p.provisioning[0], nil
		}
	case deleteVolume:
		var request csi.DeleteVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Handle = provisioner, names.PV, request.GetVolumeId()
	case publish, unpublish:
		var request csi.ControllerPublishVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Handle, m.NodeID = attacher, names.VA, request.GetVolumeId(), request.GetNodeId()
		m.Attachment = cmp.Or(m.Attachment, p.last[attacher].Attachment)
	default:
		p.otherCalls = bounded(append(p.otherCalls, m.Method))
		return false
	}
	p.openCalls = bounded(append(p.openCalls, *m))
	return true
}

// resolve decides which call the unresolved response answers, and emits it. It goes by the next message, if there is
// one.
func (p *containerParser) resolve(next *message) {
	if len(p.unresolved) == 0 {
		return
	}
	// While a call that is not about a volume is open too, the response is taken to answer that one, unless the next
	// line reports an outcome.
	if len(p.otherCalls) > 0 && len(p.unresolved) == 1 && p.unresolved[0].Attachment == "" &&
		(next == nil || next.Code == "" && !next.is(failing)) {
		p.otherCalls, p.unresolved = p.otherCalls[:len(p.otherCalls)-1], nil
		return
	}
	at := -1
	if next != nil {
		at = slices.IndexFunc(p.openCalls, func(open message) bool {
			return open.Attachment != "" && open.Attachment == next.Attachment ||
				open.Volume != "" && open.Volume == next.Volume && open.Kind == next.Kind
		})
		if at < 0 && next.Attachment == "" {
			at = slices.IndexFunc(p.openCalls, func(open message) bool {
				return open.Sidecar == next.Sidecar && open.Kind == next.Kind
			})
		}
	}
	var request message
	if at < 0 && len(p.openCalls) > 0 && p.unresolved[0].Attachment == "" {
		at = 0
	}
	if at >= 0 {
		request = p.openCalls[at]
		p.openCalls = slices.Delete(p.openCalls, at, at+1)
	} else if next != nil {
		// The log starts after the call.
		request = message{Sidecar: next.Sidecar, Kind: next.Kind, identifiers: next.identifiers}
	}
	if request.Method == deleteVolume && next != nil && next.Kind == names.PV && next.Sidecar == provisioner {
		request.identifiers = identifiers{Volume: next.Volume}
	}
	for _, m := range p.unresolved {
		if m.Text == response {
			m.Sidecar, m.Kind, m.Method = request.Sidecar, request.Kind, request.Method
			if m.Attachment != "" {
				m.Sidecar, m.Kind = attacher, names.VA
			}
		}
		m.identifiers = request.identifiers
		if m.Kind != "" {
			p.complete(m)
		}
	}
	p.unresolved = nil
}

// complete fills in the identifiers that a message lacks from the messages before it, and emits it.
func (p *containerParser) complete(m message) {
	if m.Text == "content source" && len(p.provisioning) > 0 {
		m.Claim = p.provisioning[0]
	}
	if last := p.last[m.Sidecar]; m.identifiers == (identifiers{}) || m.Kind == names.VA && m.Attachment == "" {
		m.identifiers = last.identifiers
	} else if m.Text == call && m.Method == deleteVolume && last.Text == "no deletion secrets" {
		m.Volume = last.Volume
	}
	p.provisioning = slices.DeleteFunc(p.provisioning, func(claim string) bool {
		return claim == m.Claim && m.Detail != "Provisioning" && m.Text != "content source"
	})
	if m.Text == "Started provisioning" {
		p.provisioning = bounded(append(p.provisioning, m.Claim))
	}
	if m.Text != "Event occurred" {
		p.last[m.Sidecar] = m
	}
	if p.isSidecar && m.identifiers != (identifiers{}) {
		m.Driver = p.driver.name
		p.emit(m)
	}
}

// driverInfo is what the logs say about a CSI driver.
type driverInfo struct {
	name, version string
	// These list the driver's capabilities. They are nil if they were not logged.
	plugin, controller []string
}

// driverInfos has an entry for each driver that the logs name, and one for all containers that name none.
type driverInfos struct {
	named   map[string]*driverInfo
	unnamed driverInfo
}

// setDriver records which driver the container serves. The bound keeps a log with endless names from filling memory.
func (p *containerParser) setDriver(name string) {
	if name == "" || name == p.driver.name {
		return
	}
	if p.drivers.named[name] == nil && len(p.drivers.named) < 10_000 {
		name = strings.Clone(name)
		p.drivers.named[name] = &driverInfo{name: name}
	}
	p.driver = cmp.Or(p.drivers.named[name], p.driver)
}

func (p *containerParser) noteDriver(entry podlog.Entry) {
	if name, ok := strings.CutPrefix(entry.Message, "Detected CSI driver "); ok {
		p.setDriver(name)
	} else if knownMessages[entry.Message].sidecar == attacher || entry.Message == "CSI driver name" {
		p.setDriver(entry.Fields["driver"])
	}
}

// readDriverInfo reads the response to one of the calls with which a sidecar probes its driver.
func (p *containerParser) readDriverInfo(method, body string) {
	var info csi.GetPluginInfoResponse
	var plugin csi.GetPluginCapabilitiesResponse
	var controller csi.ControllerGetCapabilitiesResponse
	switch h := p.driver; {
	case method == "GetPluginInfo" && podlog.DecodeCSI(body, &info) == nil:
		p.setDriver(info.GetName())
		p.driver.version = cmp.Or(p.driver.version, info.GetVendorVersion())
	case method == "GetPluginCapabilities" && h.plugin == nil && podlog.DecodeCSI(body, &plugin) == nil:
		for _, capability := range plugin.GetCapabilities() {
			if service := capability.GetService(); service != nil {
				h.plugin = append(h.plugin, service.GetType().String())
			}
		}
	case method == "ControllerGetCapabilities" && h.controller == nil && podlog.DecodeCSI(body, &controller) == nil:
		for _, capability := range controller.GetCapabilities() {
			h.controller = append(h.controller, capability.GetRpc().GetType().String())
		}
	}
}

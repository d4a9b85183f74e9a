package reconstruct

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/internal/podlog"
)

// started is the Text of the message that stands for a sidecar's start. It is no flow message.
// Its Detail is booting if the process has not begun its work yet.
const started, booting = "starts", "booting"

// mostEarly is small, because every other container of a log may have Events too.
const mostEarly = 4

// speaker follows one container's log, and gives a subject to the lines that have none.
type speaker struct {
	drivers *handshakes
	driver  *handshake
	emit    func(message)
	// sidecar says that it has said something that only a provisioner or an attacher says.
	sidecar bool
	// early holds what it said until then.
	early []message
	last  map[string]message
	// open holds the calls that await their response, and asked the methods of those that are not about a volume.
	open  []message
	asked []string
	// unplaced starts with a response, whose subject is that of the next line that has one.
	unplaced []message
	// waiting names the claims whose provisioning has begun and has not reached the driver.
	waiting []string
}

// bounded keeps a log with no responses from filling memory.
func bounded[T any](items []T) []T { return items[max(0, len(items)-256):] }

func (s *speaker) hear(entry podlog.Entry) {
	s.noteDriver(entry)
	// A replica that starts beside the one that works has said nothing before.
	if sidecar := boots(entry.Message); sidecar != "" && s.last[sidecar].Text != "" {
		s.emit(message{Line: entry.Line, Time: entry.Time, Sidecar: sidecar, Text: started, Detail: booting})
	}
	if sidecar := starts[entry.Message]; sidecar != "" {
		s.flush(nil)
		s.sidecar, s.open, s.asked, s.waiting = true, nil, nil, nil
		s.emit(message{Line: entry.Line, Time: entry.Time, Sidecar: sidecar, Text: started})
		return
	}
	m, ok := flowOf(entry)
	if !ok {
		return
	}
	if !s.sidecar && vocabulary[m.Text].kind != "" {
		s.sidecar = true
		for _, early := range s.early {
			s.say(early)
		}
		s.early = nil
	}
	switch {
	case m.Text == call && !s.readCall(&m, entry):
	case m.Text == response && m.Attachment == "" && len(s.asked) > 0 && len(s.open) == 0:
		s.answer(s.asked[len(s.asked)-1], entry.Fields["response"])
		s.asked = s.asked[:len(s.asked)-1]
	case m.Text == response:
		s.flush(nil)
		m.Body = entry.Fields["response"]
		s.unplaced = []message{m}
		if m.Attachment != "" {
			s.flush(&m)
		}
	case !s.sidecar && m.Text != call:
		s.early = append(s.early[max(0, len(s.early)-mostEarly+1):], m)
	case m.names == names{} && len(s.unplaced) > 0:
		s.unplaced = bounded(append(s.unplaced, m))
	default:
		s.flush(&m)
		s.say(m)
	}
}

// readCall reports whether a call is about a volume.
func (s *speaker) readCall(m *message, entry podlog.Entry) bool {
	m.Method, m.Body = path.Base(entry.Fields["method"]), entry.Fields["request"]
	m.Detail = m.Method
	// A request that was cut short still says that there was a call.
	switch m.Method {
	case createVolume:
		var request csi.CreateVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Volume = provisioner, "pvc", volumeKey(request.GetName())
		if len(s.waiting) == 1 {
			m.Claim, s.waiting = s.waiting[0], nil
		}
	case deleteVolume:
		var request csi.DeleteVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Handle = provisioner, "pv", request.GetVolumeId()
	case publish, unpublish:
		var request csi.ControllerPublishVolumeRequest
		_ = podlog.DecodeCSI(m.Body, &request)
		m.Sidecar, m.Kind, m.Handle, m.NodeID = attacher, "va", request.GetVolumeId(), request.GetNodeId()
		m.Attachment = cmp.Or(m.Attachment, s.last[attacher].Attachment)
	default:
		s.asked = bounded(append(s.asked, m.Method))
		return false
	}
	s.open = bounded(append(s.open, *m))
	return true
}

// flush places a response, by the next message if there is one.
func (s *speaker) flush(next *message) {
	if len(s.unplaced) == 0 {
		return
	}
	// With both sorts of call open, a response is about a volume if the next line speaks of it.
	if len(s.asked) > 0 && len(s.unplaced) == 1 && s.unplaced[0].Attachment == "" && (next == nil || next.Code == "" && !next.is(failing)) {
		s.asked, s.unplaced = s.asked[:len(s.asked)-1], nil
		return
	}
	at := -1
	if next != nil {
		at = slices.IndexFunc(s.open, func(c message) bool {
			return c.Attachment != "" && c.Attachment == next.Attachment || c.Volume != "" && c.Volume == next.Volume && c.Kind == next.Kind
		})
		if at < 0 && next.Attachment == "" {
			at = slices.IndexFunc(s.open, func(c message) bool { return c.Sidecar == next.Sidecar && c.Kind == next.Kind })
		}
	}
	var asker message
	if at < 0 && len(s.open) > 0 && s.unplaced[0].Attachment == "" {
		at = 0
	}
	if at >= 0 {
		asker = s.open[at]
		s.open = slices.Delete(s.open, at, at+1)
	} else if next != nil {
		// The log starts after the call.
		asker = message{Sidecar: next.Sidecar, Kind: next.Kind, names: next.names}
	}
	if asker.Method == deleteVolume && next != nil && next.Kind == "pv" && next.Sidecar == provisioner {
		asker.names = names{Volume: next.Volume}
	}
	for _, m := range s.unplaced {
		if m.Text == response {
			m.Sidecar, m.Kind, m.Method = asker.Sidecar, asker.Kind, asker.Method
			if m.Attachment != "" {
				m.Sidecar, m.Kind = attacher, "va"
			}
		}
		m.names = asker.names
		if m.Kind != "" {
			s.say(m)
		}
	}
	s.unplaced = nil
}

func (s *speaker) say(m message) {
	if m.Text == "content source" && len(s.waiting) > 0 {
		m.Claim = s.waiting[0]
	}
	if last := s.last[m.Sidecar]; m.names == (names{}) || m.Kind == "va" && m.Attachment == "" {
		m.names = last.names
	} else if m.Text == call && m.Method == deleteVolume && last.Text == "no deletion secrets" {
		m.Volume = last.Volume
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(claim string) bool {
		return claim == m.Claim && m.Detail != "Provisioning" && m.Text != "content source"
	})
	if m.Text == "Started provisioning" {
		s.waiting = bounded(append(s.waiting, m.Claim))
	}
	if m.Text != "Event occurred" {
		s.last[m.Sidecar] = m
	}
	if s.sidecar && m.names != (names{}) {
		m.Driver = s.driver.name
		s.emit(m)
	}
}

// handshake is what the logs say of the driver.
type handshake struct {
	name, version string
	// These are nil if they were not logged.
	plugin, controller []string
}

// handshakes has one for each driver that the logs name, and one for the containers that name none.
type handshakes struct {
	named   map[string]*handshake
	unnamed handshake
}

// serve notes that the container is of a driver. The bound keeps a log of endless names from filling memory.
func (s *speaker) serve(name string) {
	if name == "" || name == s.driver.name {
		return
	}
	if s.drivers.named[name] == nil && len(s.drivers.named) < 10_000 {
		name = strings.Clone(name)
		s.drivers.named[name] = &handshake{name: name}
	}
	s.driver = cmp.Or(s.drivers.named[name], s.driver)
}

func (s *speaker) noteDriver(entry podlog.Entry) {
	if name, ok := strings.CutPrefix(entry.Message, "Detected CSI driver "); ok {
		s.serve(name)
	} else if vocabulary[entry.Message].sidecar == attacher || entry.Message == "CSI driver name" {
		s.serve(entry.Fields["driver"])
	}
}

func (s *speaker) answer(method, body string) {
	var info csi.GetPluginInfoResponse
	var plugin csi.GetPluginCapabilitiesResponse
	var controller csi.ControllerGetCapabilitiesResponse
	switch h := s.driver; {
	case method == "GetPluginInfo" && podlog.DecodeCSI(body, &info) == nil:
		s.serve(info.GetName())
		s.driver.version = cmp.Or(s.driver.version, info.GetVendorVersion())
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

package reconstruct

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/podlog"
)

// source is what an input has besides flow messages. It tells why one that has none is of no use.
type source struct {
	name            string
	entries, events int
	// other is a sidecar whose log is not read.
	other string
	// calls shows -v=5, and started that a provisioner or an attacher begins in it.
	calls, started bool
	used           bool
}

// otherSidecars tells them by the start of a message, a source file, a method or an Event's reason.
var otherSidecars = []struct {
	name  string
	signs []string
}{
	{"resizer", []string{
		"Starting external resizer", "Started PVC processing", "No need to resize", "ControllerExpandVolume", "ControllerModifyVolume",
		"Resizing", "VolumeResize", "VolumeModify", "FileSystemResizeRequired",
	}},
	{"snapshotter", []string{"Starting CSI snapshotter", "snapshot_controller", "CreateSnapshot", "DeleteSnapshot"}},
}

func (s *source) note(entry podlog.Entry) {
	s.entries++
	if s.used {
		return
	}
	if entry.Message == "Event occurred" && strings.HasPrefix(entry.Fields["kind"], "PersistentVolume") {
		s.events++
	}
	s.calls = s.calls || entry.Message == call || entry.Message == response
	s.started = s.started || starts[entry.Message] != "" || boots(entry.Message) != ""
	for _, text := range []string{entry.Message, entry.Source, path.Base(entry.Fields["method"]), entry.Fields["reason"]} {
		for _, sidecar := range otherSidecars {
			if slices.ContainsFunc(sidecar.signs, func(sign string) bool { return strings.HasPrefix(text, sign) }) {
				s.other = cmp.Or(s.other, sidecar.name)
			}
		}
	}
}

// lack says why an input has no flow messages.
func (s *source) lack() string {
	const louder = "run the sidecar with -v=5, which logs each sync and each call"
	none := fmt.Sprintf("none of its %d lines is a provisioner's or an attacher's about a claim, a volume or an attachment", s.entries)
	switch {
	case s.entries == 0:
		return "there is no line of a klog log in it, as text or JSON"
	case s.other != "" && !s.started:
		return fmt.Sprintf("it is a %s's log, and only a provisioner's and an attacher's are read", s.other)
	case s.events > 0 && s.other == "":
		return "all that it says of claims and volumes is Events, which is too little to follow; " + louder
	case s.calls && s.started:
		return "it has the sidecar's start, but no work on a claim, a volume or an attachment; take the log of a later time, or of the replica that leads"
	case s.calls:
		return none
	case s.started:
		return none + "; " + louder
	}
	return none + "; if it is the log of one, " + louder
}

// chooseDriver takes the handshake of the driver that the messages are of.
func (l *Log) chooseDriver() error {
	first := map[string]*message{}
	for i := range l.messages {
		if m := &l.messages[i]; m.Driver != "" && first[m.Driver] == nil {
			first[m.Driver] = m
		}
	}
	names := slices.Sorted(maps.Keys(first))
	if len(names) > 1 {
		var places []string
		for _, name := range names[:min(len(names), 5)] {
			m := first[name]
			places = append(places, fmt.Sprintf("%s:%d is the %s of %q", l.files[m.File], m.Line, m.Sidecar, printable(name)))
		}
		return fmt.Errorf("the logs are of %d drivers, and a script has one: %s; give the logs of one driver, or keep to one volume with --object NAME",
			len(names), strings.Join(places, ", and "))
	}
	// Another container of the pod may have named the driver.
	if len(names) == 0 && len(l.drivers.named) == 1 {
		names = slices.Collect(maps.Keys(l.drivers.named))
	}
	l.driver = l.drivers.unnamed
	if len(names) == 1 {
		l.driver = *l.drivers.named[names[0]]
	}
	for i := range l.messages {
		l.driver.name = cmp.Or(l.driver.name, l.messages[i].VolumeDriver)
	}
	return nil
}

// assumeSources owns up to the inputs that had no part, and to a doubt about the driver.
func (c *cast) assumeSources() {
	for _, s := range c.sources {
		if !s.used {
			c.assume("that %s does not matter: %s", printable(s.name), s.lack())
		}
	}
	for i := range c.messages {
		if name := c.messages[i].VolumeDriver; name != "" && name != c.driver.name {
			c.assume("that the logs are all of the driver %s, though a volume in them is of %s", printable(c.driver.name), printable(name))
		}
	}
}

// isQuiet reports whether a sidecar's log lacks a line that -v=5 would have put between two that it has.
func (c *cast) isQuiet(sidecar string) bool {
	for i := range c.messages {
		m := &c.messages[i]
		if m.Sidecar != sidecar {
			continue
		}
		for j := c.before(i); j >= 0; j = c.before(j) {
			earlier := &c.messages[j]
			asks := earlier.is(begins) || earlier.Text == "Attaching" || earlier.Text == "Detaching" || earlier.Detail == "Provisioning"
			if asks && (m.Code != "" || m.Detail == "ProvisioningSucceeded") || earlier.Text == "handleProtectionFinalizer" && m.is(begins) {
				return true
			}
		}
	}
	return false
}

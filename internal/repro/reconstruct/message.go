// Package reconstruct turns the logs of a provisioner and an attacher into a script under which the
// embedded ones say the same things.
//
// It reads the flow messages, works out a cast of volumes and what the user did to them, follows
// the log step by step in a simulated cluster, and repairs the order where that falls short.
package reconstruct

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/podlog"
)

const (
	provisioner = "provisioner"
	attacher    = "attacher"

	call     = "GRPC call"
	response = "GRPC response"

	stillAttached = "still attached"

	createVolume = "CreateVolume"
	deleteVolume = "DeleteVolume"
	publish      = "ControllerPublishVolume"
	unpublish    = "ControllerUnpublishVolume"
)

// message is a flow message: a line about a claim, a volume or an attachment. Its fields are
// exported for the spool.
type message struct {
	File, Line int
	Time       time.Duration
	Sidecar    string
	// Text and Detail are what must be the same in a run. An empty Detail matches any.
	Text, Detail string
	// Kind is that of the object whose sync logged it: "pvc", "pv" or "va".
	Kind string
	names
	facts

	lane lane
}

// names are those that a message gives its subject. Volume is a PersistentVolume's name, or the UID in it.
type names struct{ Claim, Volume, Attachment, Handle string }

type facts struct {
	// Method is that of a call, or of the call whose outcome the message gives. Code is that outcome.
	Method, Code, Reason string
	// Trouble marks a message with an error in it.
	Trouble, NoClass bool
	Need             need
	// APIFault is the code of a fault that would cause the API error in the message.
	APIFault string
	// Body is a call's request or response.
	Body                       string
	Class, Node, NodeID, Owner string
	// SourceKind and Source name the claim or snapshot that a claim could not be made from.
	SourceKind, Source string
	// These come from a PersistentVolume that was logged whole.
	Phase                      string
	Deleting, Retain, Attached bool
	Block                      bool
	Bytes                      int64
	Attributes, VolumeDriver   string
	// Driver is the one that the sidecar has said that it serves.
	Driver string
}

func (m *message) says(other *message) bool {
	return m.lane == other.lane && (m.Text == other.Text && (m.Detail == "" || m.Detail == other.Detail) || m.postpones() && other.postpones())
}

// postpones is true of the line that puts off a deletion, which older provisioners word as a failure.
func (m *message) postpones() bool {
	return m.Detail == stillAttached && (m.Text == "Volume deletion postponed" || m.Text == "Volume deletion failed")
}

func (m *message) is(trait trait) bool { return vocabulary[m.Text].traits&trait != 0 }

func (m *message) String() string {
	text := m.Text
	if text == "Started provisioning" || text == "Started deleting" {
		text = "Started"
	}
	if m.Detail == "" {
		return text
	}
	return text + " (" + m.Detail + ")"
}

var (
	rpcError     = regexp.MustCompile(`(?s)rpc error: code = (\w+) desc = (.*)`)
	newFinalizer = regexp.MustCompile(`found new finalizers [^{\[]*(?:\[\]string\{|\[)([^}\]]*)`)
	attachedTo   = regexp.MustCompile(`is still attached to node ([\w.-]+)`)
	noSource     = regexp.MustCompile(`for DataSource Type (PersistentVolumeClaim|VolumeSnapshot) by Name ([\w.-]+)`)
	failedSync   = regexp.MustCompile(`^error syncing (claim|volume) "([^"]+)"`)
	uidAtEnd     = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// volumeKey is the same for a claim's UID and for the name of its volume, whatever the prefix.
func volumeKey(name string) string { return cmp.Or(uidAtEnd.FindString(name), name) }

// flowOf reads an entry, and reports whether it can be a flow message. Calls are completed by the reader.
func flowOf(entry podlog.Entry) (message, bool) {
	fields := entry.Fields
	m := message{Line: entry.Line, Time: entry.Time, Text: entry.Message}
	m.Claim, m.Attachment = fields["PVC"], fields["VolumeAttachment"]
	m.Volume = cmp.Or(fields["PV"], fields["PersistentVolume"], fields["volume"], fields["claimUID"])
	m.Class, m.Node, m.NodeID, m.Owner = fields["StorageClass"], fields["CSINode"], fields["nodeID"], fields["attacher"]
	trouble := cmp.Or(fields["err"], fields["error"])

	switch m.Text {
	case "Started":
		// The library says this both of a claim and of a volume.
		m.Text += map[bool]string{true: " provisioning", false: " deleting"}[m.Claim != ""]
	case "Retrying syncing claim", "Retrying syncing volume":
		m.Volume = fields["key"]
	case "Unhandled Error":
		if found := failedSync.FindStringSubmatch(trouble); found != nil {
			m.Text, m.Volume = "error syncing "+found[1], found[2]
		}
	case "Event occurred":
		m.Detail, trouble = fields["reason"], fields["message"]
		switch fields["kind"] {
		case "PersistentVolumeClaim":
			m.Kind, m.Claim, m.Volume = "pvc", fields["object"], fields["uid"]
		case "PersistentVolume":
			m.Kind, m.Volume = "pv", strings.TrimPrefix(fields["object"], "/")
		}
	case "Volume deletion postponed":
		trouble = fields["reason"]
	case "handleProtectionFinalizer":
		m.readVolume(m.Volume)
	default:
		if len(fields) == 0 {
			trouble = m.readProse()
		}
	}
	known, listed := vocabulary[m.Text]
	m.Volume, m.Sidecar, m.Kind = volumeKey(m.Volume), known.sidecar, cmp.Or(m.Kind, known.kind)
	if known.succeeds != "" {
		m.Method, m.Code = known.succeeds, "OK"
	}
	m.readTrouble(trouble)
	if !listed {
		m.guessSpeaker(fields)
	}
	return m, m.Kind != "" || m.Text == call || m.Text == response
}

// guessSpeaker places a message of some other version by its keys.
func (m *message) guessSpeaker(fields map[string]string) {
	switch {
	case m.Attachment != "":
		m.Sidecar, m.Kind = attacher, "va"
	case fields["PersistentVolume"] != "":
		m.Sidecar, m.Kind = attacher, "pv"
	case m.Claim != "":
		m.Sidecar, m.Kind = provisioner, "pvc"
	case fields["PV"] != "":
		m.Sidecar, m.Kind = provisioner, "pv"
	}
}

// readProse reads the provisioner's messages that have no keys, and gives the error in them.
func (m *message) readProse() (trouble string) {
	for _, form := range prose {
		found := form.pattern.FindStringSubmatch(m.Text)
		if found == nil {
			continue
		}
		trouble, m.Text = m.Text, form.text
		for i, name := range form.pattern.SubexpNames() {
			switch name {
			case "volume":
				m.Volume = found[i]
			case "handle":
				m.Handle = found[i]
			case "selected":
				// Some versions give the node's name, and some a truth value.
				if found[i] != "" && found[i] != "false" {
					m.Node = anyNode
				}
			}
		}
		if !strings.Contains(trouble, "rpc error") {
			return ""
		}
		return trouble
	}
	return ""
}

// anyNode stands for a selected node whose name is not given.
const anyNode = "*"

var (
	dumpedName       = regexp.MustCompile(`^&PersistentVolume\{ObjectMeta:\{(\S+) .*?(\+0000 UTC|\+\d{4} \w+) (<nil>|\d{4})`)
	dumpedClaim      = regexp.MustCompile(`ClaimRef:&ObjectReference\{Kind:\w*,Namespace:([^,]*),Name:([^,]*),`)
	dumpedPhase      = regexp.MustCompile(`PersistentVolumeStatus\{Phase:(\w*)`)
	dumpedHandle     = regexp.MustCompile(`VolumeHandle:([^,]*),`)
	dumpedClass      = regexp.MustCompile(`,StorageClassName:([^,]*),`)
	dumpedSize       = regexp.MustCompile(`Capacity:ResourceList\{storage: \{\{(\d{1,18}) (\d{1,2})\}`)
	dumpedAttributes = regexp.MustCompile(`,VolumeAttributesClassName:\*([^,]*),`)
	dumpedDriver     = regexp.MustCompile(`CSIPersistentVolumeSource\{Driver:([^,]*),`)
)

func group(pattern *regexp.Regexp, text string) string {
	if found := pattern.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

// readVolume reads a PersistentVolume that Go has printed.
func (m *message) readVolume(dump string) {
	name := dumpedName.FindStringSubmatch(dump)
	if name == nil {
		if strings.ContainsAny(dump, "{ ") {
			m.Volume = ""
		}
		return
	}
	m.Volume, m.Deleting = name[1], name[3] != "<nil>"
	m.Phase, m.Handle, m.Class = group(dumpedPhase, dump), group(dumpedHandle, dump), group(dumpedClass, dump)
	m.Retain, m.Attached = strings.Contains(dump, "ReclaimPolicy:Retain"), strings.Contains(dump, "external-attacher/")
	m.Block, m.Attributes, m.VolumeDriver = strings.Contains(dump, ",VolumeMode:*Block"), group(dumpedAttributes, dump), group(dumpedDriver, dump)
	if size := dumpedSize.FindStringSubmatch(dump); size != nil {
		// A size that does not fit stays unknown.
		if bytes, err := strconv.ParseFloat(size[1]+"e"+size[2], 64); err == nil && bytes < 1<<62 {
			m.Bytes = int64(bytes)
		}
	}
	if claim := dumpedClaim.FindStringSubmatch(dump); claim != nil {
		m.Claim = claim[1] + "/" + claim[2]
	}
	m.Detail = m.Phase
	if m.Deleting {
		m.Detail += ", Terminating"
	}
}

// apiErrors sorts the API server's errors, by words in them. Those without a fault come about by themselves.
var apiErrors = []struct{ words, class, fault string }{
	{"the object has been modified", "Conflict", ""},
	{"\" not found", "NotFound", ""},
	{"Internal error occurred", "API error", "InternalError"}, {"etcdserver:", "API error", "InternalError"},
	{"Timeout: request did not", "API error", "Timeout"}, {"context deadline exceeded", "API error", "Timeout"}, {"i/o timeout", "API error", "Timeout"},
	{"unable to handle the request", "API error", "ServiceUnavailable"}, {"connection refused", "API error", "ServiceUnavailable"},
	{"connection reset", "API error", "ServiceUnavailable"}, {"connection lost", "API error", "ServiceUnavailable"},
	{"too many requests", "API error", "TooManyRequests"}, {"forbidden: ", "Forbidden", "Forbidden"},
}

func (m *message) readTrouble(text string) {
	if found := noSource.FindStringSubmatch(text); found != nil {
		m.SourceKind, m.Source = found[1], found[2]
	}
	m.NoClass = strings.Contains(strings.ToLower(text), "storageclass") && strings.Contains(text, "not found")
	class := ""
	if found := rpcError.FindStringSubmatch(text); found != nil {
		m.Code, m.Reason, class = found[1], found[2], found[1]
	} else if finalizers := group(newFinalizer, text); finalizers != "" {
		class = "new finalizers " + strings.NewReplacer(`"`, "", `\`, "", ",", "").Replace(finalizers)
	} else if node := group(attachedTo, text); node != "" {
		// Older provisioners give its Event the reason of a failure.
		m.Node, m.Detail, class = node, strings.Replace(m.Detail, "VolumeFailedDelete", "VolumeDelete", 1), stillAttached
	} else if m.Text != response && m.readLack(text) {
		class = string(m.Need.Lack)
	} else if m.Text == response {
		m.Code, class = "OK", "OK"
		if text != "" {
			m.Code, m.Reason, class = "Unknown", text, "Unknown"
		}
	} else {
		for _, known := range apiErrors {
			if class == "" && strings.Contains(text, known.words) {
				class, m.APIFault = known.class, known.fault
			}
		}
	}
	m.Detail, m.Trouble = strings.TrimSpace(m.Detail+" "+class), class != "" && class != "OK"
}

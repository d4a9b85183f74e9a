package reconstruct

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/podlog"
)

// lane is one line of work: a sidecar's syncs of one object.
type lane struct {
	sidecar, kind string
	volume        *volume
	// node is that of an attachment. One of another driver has no volume, and its name here.
	node string
}

// volume is a claim, its PersistentVolume and its disk.
type volume struct {
	namespace, claim, class string
	// static is the name of a volume that no provisioner made.
	static, handle          string
	retain, delayed, shared bool
	// provisioned says that the log shows its making.
	provisioned bool
	// reclaimed says that the provisioner sets about deleting it.
	reclaimed bool
	// spare marks a static volume that has no claim: it was seen free, and never seen used.
	spare, seenFree, seenUsed bool
	// block, bytes and attributes, its VolumeAttributesClass, come from a PersistentVolume that was logged whole.
	block      bool
	bytes      int64
	attributes string
	request    *csi.CreateVolumeRequest
	capability *csi.VolumeCapability
	local      bool
	// These are the Secrets that it was at some time found to lack.
	createSecret, publishSecret need
	// deletedInUse says that its PersistentVolume was deleted under a pod, and forced that the finalizers were taken off.
	deletedInUse, forced bool
	// source is what it is a copy of, and original that volume if the log has it.
	source   *corev1.TypedLocalObjectReference
	original *volume
	nodes    []string
}

func (v *volume) ref() string {
	if v.spare {
		return "pv/" + v.static
	}
	return "pvc/" + strings.TrimPrefix(v.namespace+"/", "default/") + v.claim
}

// cast is what the log is about.
type cast struct {
	*Log
	volumes []*volume
	nodes   []string
	// classes has the volume that each StorageClass takes its settings from.
	classes map[string]*volume
	// levels has the -v of each sidecar that speaks.
	levels map[string]int
	// assumed lists what the log does not say.
	assumed []string
}

func (c *cast) assume(format string, arguments ...any) {
	if text := fmt.Sprintf(format, arguments...); !slices.Contains(c.assumed, text) {
		c.assumed = append(c.assumed, text)
	}
}

// newCast gives each message its lane.
func newCast(log *Log) (*cast, error) {
	c := &cast{Log: log, levels: map[string]int{}, classes: map[string]*volume{}}
	for _, sidecar := range []string{provisioner, attacher} {
		if log.has(sidecar) {
			c.levels[sidecar] = log.level(sidecar)
		}
	}
	c.nameClaimsVolumes()
	kin := newKinship()
	foreign := map[string]string{}
	for i := range c.messages {
		m := &c.messages[i]
		kin.note(m, false)
		if m.Owner != "" && foreign[m.Attachment] == "" {
			foreign[m.Attachment] = fmt.Sprintf("foreign-%d", len(foreign)+1)
		}
	}
	byRoot := map[string]*volume{}
	for i := range c.messages {
		m := &c.messages[i]
		m.lane = (lane{sidecar: m.Sidecar, kind: m.Kind, node: foreign[m.Attachment]})
		if m.lane.node != "" {
			continue
		}
		root := kin.of(m, false)
		if byRoot[root] == nil {
			byRoot[root] = &volume{}
			c.volumes = append(c.volumes, byRoot[root])
		}
		m.lane.volume = byRoot[root]
		m.lane.volume.learn(m)
	}
	if len(c.volumes) > maxVolumes {
		return nil, tooBusy(strings.Join(c.files, ", "), fmt.Sprintf("%d volumes, and the limit is %d", len(c.volumes), maxVolumes), nil)
	}
	c.findSources()
	c.nameVolumes()
	c.placeAttachments()
	c.spreadOutcomes()
	c.assumeSources()
	c.assumeRequests()
	return c, nil
}

// nameClaimsVolumes gives a Volume to the messages that have only a claim's name, which may be used again.
func (c *cast) nameClaimsVolumes() {
	owners := map[string]string{}
	for _, sure := range []bool{true, false} {
		for i := range c.messages {
			if m := &c.messages[i]; m.Claim != "" && m.Volume != "" && owners[m.Volume] == "" && (m.Text != call) == sure {
				owners[m.Volume] = m.Claim
			}
		}
	}
	var unnamed []*message
	current := map[string]string{}
	for i := range c.messages {
		m := &c.messages[i]
		switch {
		case m.Kind != "pvc":
		case m.Volume == "" && m.Text != "Started provisioning" && current[m.Claim] != "":
			m.Volume = current[m.Claim]
		case m.Volume == "":
			unnamed, current[m.Claim] = append(unnamed, m), ""
		default:
			if owners[m.Volume] == "" && len(unnamed) > 0 {
				owners[m.Volume] = unnamed[0].Claim
			}
			m.Claim = owners[m.Volume]
			current[m.Claim] = m.Volume
			unnamed = slices.DeleteFunc(unnamed, func(earlier *message) bool {
				if earlier.Claim == m.Claim {
					earlier.Volume = m.Volume
				}
				return earlier.Volume != ""
			})
		}
	}
	for _, m := range unnamed {
		for _, other := range c.messages {
			if other.Claim == m.Claim && other.Volume != "" && other.Time <= m.Time {
				m.Volume = other.Volume
			}
		}
		// A log that starts with a failure may name the claim only in the Event after it.
		for _, other := range slices.Backward(c.messages) {
			if m.Volume == "" && m.Trouble && other.Kind == "pvc" && other.Trouble && other.Reason == m.Reason && other.Time <= m.Time &&
				other.Volume != "" && owners[other.Volume] == "" {
				m.Volume, owners[other.Volume] = other.Volume, m.Claim
			}
		}
	}
}

func (v *volume) learn(m *message) {
	if namespace, name, ok := strings.Cut(m.Claim, "/"); ok && v.claim == "" {
		v.namespace, v.claim = namespace, name
	}
	v.class, v.handle = cmp.Or(v.class, m.Class), cmp.Or(v.handle, m.Handle)
	v.provisioned = v.provisioned || m.Kind == "pvc"
	free := m.Phase == "Pending" || m.Phase == "Available"
	v.seenFree = v.seenFree || free
	v.seenUsed = v.seenUsed || m.Phase != "" && !free || m.Attached || m.Sidecar == attacher || m.is(released)
	// Its first class is the one that it was made with.
	v.block, v.bytes, v.attributes = v.block || m.Block, cmp.Or(v.bytes, m.Bytes), cmp.Or(v.attributes, m.Attributes)
	v.reclaimed = v.reclaimed || m.is(released) && m.Text != retained
	v.retain = v.retain || m.Retain || m.Text == retained
	v.delayed = v.delayed || m.Text == rescheduled || m.Node == anyNode
	if m.Volume != "" && !uidAtEnd.MatchString(m.Volume) {
		v.static = valid(m.Volume, "")
	}
	if m.Source != "" {
		v.source = &corev1.TypedLocalObjectReference{Kind: m.SourceKind, Name: valid(m.Source, "source")}
	}
	v.noteLack(m)
	var created csi.CreateVolumeResponse
	var published csi.ControllerPublishVolumeRequest
	switch {
	case m.Text == call && m.Method == createVolume && v.request == nil:
		if request := new(csi.CreateVolumeRequest); podlog.DecodeCSI(m.Body, request) == nil && len(request.GetVolumeCapabilities()) > 0 {
			v.request, v.capability = request, request.GetVolumeCapabilities()[0]
		}
	case m.Text == call && m.Method == publish && v.capability == nil && podlog.DecodeCSI(m.Body, &published) == nil:
		v.capability = published.GetVolumeCapability()
	case m.Text == response && m.Method == createVolume && podlog.DecodeCSI(m.Body, &created) == nil:
		v.local = v.local || len(created.GetVolume().GetAccessibleTopology()) > 0
	}
}

// assumeRequests owns up to what the logged calls have and the script's will not.
func (c *cast) assumeRequests() {
	for i := range c.messages {
		if m := &c.messages[i]; m.Text == call && strings.Contains(m.Body, `"secrets":"***stripped***"`) {
			c.assume("that %s needs none of the secrets that it was given", m.Method)
		}
	}
	for _, v := range c.volumes {
		if count := len(v.request.GetVolumeCapabilities()); count > 1 {
			c.assume("that the first of the %d access modes of %s is enough", count, v.ref())
		}
	}
}

// findSources ties each clone to its original. A copy that was made of something else becomes an empty volume.
func (c *cast) findSources() {
	for _, v := range c.volumes {
		handle := v.request.GetVolumeContentSource().GetVolume().GetVolumeId()
		for _, other := range c.volumes {
			named := v.source != nil && v.source.Kind == "PersistentVolumeClaim" && v.source.Name == other.claim && v.namespace == other.namespace
			if other != v && other.original != v && (handle != "" && handle == other.handle || named && v.original == nil) {
				v.original = other
			}
		}
		switch {
		case v.original != nil:
			v.source = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim"}
		case v.request.GetVolumeContentSource() != nil:
			v.source = nil
			c.assume("that a clone or a restore whose source the log does not show can be an empty volume")
		case v.source != nil && v.source.Kind == "VolumeSnapshot":
			v.source.APIGroup = new("snapshot.storage.k8s.io")
		}
	}
}

// placeAttachments gives each attachment a node of its own among those of its volume.
func (c *cast) placeAttachments() {
	nodes := map[string]string{}
	for _, byID := range []bool{false, true} {
		for i := range c.messages {
			m := &c.messages[i]
			name := valid(map[bool]string{false: m.Node, true: m.NodeID}[byID], "")
			if v := m.lane.volume; m.Kind == "va" && v != nil && nodes[m.Attachment] == "" && name != "" && len(name) < 64 && !slices.Contains(v.nodes, name) {
				nodes[m.Attachment], v.nodes = name, append(v.nodes, name)
			}
		}
	}
	for i := range c.messages {
		m := &c.messages[i]
		v := m.lane.volume
		if m.Kind != "va" || v == nil {
			continue
		}
		for number := 1; nodes[m.Attachment] == ""; number++ {
			if name := fmt.Sprintf("node-%d", number); !slices.Contains(v.nodes, name) {
				nodes[m.Attachment], v.nodes = name, append(v.nodes, name)
				c.assume("the nodes of attachments that the log does not place")
			}
		}
		m.lane.node = nodes[m.Attachment]
		c.addNode(m.lane.node)
	}
}

func (c *cast) addNode(name string) {
	if !slices.Contains(c.nodes, name) {
		c.nodes = append(c.nodes, name)
	}
}

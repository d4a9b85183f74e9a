package reconstruct

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/podlog"
	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/triage"
)

// syncKey identifies one sidecar's syncs of one object, much as a work queue key does. It points to a volume and not
// to an object's name, because names differ between the log and a simulated run.
type syncKey struct {
	sidecar, kind string
	volume        *volume
	// node is the node of a VolumeAttachment. For a VolumeAttachment of another driver, volume is nil and node holds
	// the name that the script gives to the attachment.
	node string
}

// volume is what the log shows of a PVC, its PV and the disk behind them.
type volume struct {
	namespace, claim, class string
	// static is the PV's name if it was pre-provisioned. handle is the driver's volume id.
	static, handle string
	// These stand for the Retain policy, WaitForFirstConsumer and ReadWriteMany.
	retain, waitsForPod, shared bool
	// provisioned says that the log shows the provisioner working on the PVC.
	provisioned bool
	// reclaimed says that the provisioner starts to delete the PV.
	reclaimed bool
	// unclaimed marks a pre-provisioned PV without a PVC: it was seen unbound, and never seen in use.
	unclaimed, seenFree, seenUsed bool
	// block, bytes and attributes come from a PV that was logged in full. attributes names its VolumeAttributesClass.
	block      bool
	bytes      int64
	attributes string
	request    *csi.CreateVolumeRequest
	capability *csi.VolumeCapability
	local      bool
	// These are the Secrets that a sidecar at some point did not find.
	createSecret, publishSecret precondition
	// deletedInUse says that the PV was deleted while a pod used it, and forced that its finalizers were removed too.
	deletedInUse, forced bool
	// source is the PVC's data source. original is the volume that it is a clone of, if the log has that volume.
	source   *corev1.TypedLocalObjectReference
	original *volume
	nodes    []string
	// selects says that the PVC has a selector, and restored that its source is a snapshot that exists.
	selects, restored bool
	// logged has the names that the log gives, and dumped is the PVC that they lead to in the dump.
	logged           triage.Objects
	dumped           *corev1.PersistentVolumeClaim
	dumpedParameters map[string]string
}

func (v *volume) ref() string {
	if v.unclaimed {
		return "pv/" + v.static
	}
	return "pvc/" + strings.TrimPrefix(v.namespace+"/", "default/") + v.claim
}

// inventory is a log together with the volumes, nodes and StorageClasses that it is about.
type inventory struct {
	*Log
	volumes []*volume
	nodes   []string
	// classes has the volume that each StorageClass takes its settings from.
	classes map[string]*volume
	// levels has the -v of each sidecar that has messages in the log.
	levels map[string]int
	// assumed lists, for the user, what the script needs and the log does not say.
	assumed []string
}

func (inv *inventory) assume(format string, arguments ...any) {
	if text := fmt.Sprintf(format, arguments...); !slices.Contains(inv.assumed, text) {
		inv.assumed = append(inv.assumed, text)
	}
}

// newInventory groups the messages by volume, and gives each message its key.
func newInventory(log *Log) (*inventory, error) {
	inv := &inventory{Log: log, levels: map[string]int{}, classes: map[string]*volume{}}
	for _, sidecar := range []string{provisioner, attacher} {
		if log.has(sidecar) {
			inv.levels[sidecar] = log.level(sidecar)
		}
	}
	inv.linkClaimsToVolumes()
	aliases := newVolumeAliases()
	foreign := map[string]string{}
	for i := range inv.messages {
		m := &inv.messages[i]
		aliases.add(m, false)
		if m.Owner != "" && foreign[m.Attachment] == "" {
			foreign[m.Attachment] = fmt.Sprintf("foreign-%d", len(foreign)+1)
		}
	}
	byRoot := map[string]*volume{}
	for i := range inv.messages {
		m := &inv.messages[i]
		m.key = (syncKey{sidecar: m.Sidecar, kind: m.Kind, node: foreign[m.Attachment]})
		if m.key.node != "" {
			continue
		}
		root := aliases.rootOf(m, false)
		if byRoot[root] == nil {
			byRoot[root] = &volume{}
			inv.volumes = append(inv.volumes, byRoot[root])
		}
		m.key.volume = byRoot[root]
		m.key.volume.learn(m)
	}
	if len(inv.volumes) > maxVolumes {
		return nil, tooBusy(strings.Join(inv.files, ", "),
			fmt.Sprintf("%d volumes, and the limit is %d", len(inv.volumes), maxVolumes), nil)
	}
	inv.consultDump()
	inv.findDataSources()
	inv.nameVolumes()
	inv.placeAttachments()
	inv.attributeErrors()
	inv.assumeInputs()
	inv.assumeRequests()
	return inv, nil
}

// linkClaimsToVolumes fills in Volume for the messages that have only a PVC's name. The name alone is not enough,
// because a PVC may be deleted and created again.
func (inv *inventory) linkClaimsToVolumes() {
	owners := map[string]string{}
	for _, sure := range []bool{true, false} {
		for i := range inv.messages {
			if m := &inv.messages[i]; m.Claim != "" && m.Volume != "" && owners[m.Volume] == "" && (m.Text != call) == sure {
				owners[m.Volume] = m.Claim
			}
		}
	}
	var unnamed []*message
	current := map[string]string{}
	for i := range inv.messages {
		m := &inv.messages[i]
		switch {
		case m.Kind != names.PVC:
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
		for _, other := range inv.messages {
			if other.Claim == m.Claim && other.Volume != "" && other.Time <= m.Time {
				m.Volume = other.Volume
			}
		}
		// A log that starts with a failure may name the claim only in the Event after it.
		for _, other := range slices.Backward(inv.messages) {
			if m.Volume == "" && m.HasError && other.Kind == names.PVC && other.HasError && other.Reason == m.Reason &&
				other.Time <= m.Time &&
				other.Volume != "" && owners[other.Volume] == "" {
				m.Volume, owners[other.Volume] = other.Volume, m.Claim
			}
		}
	}
}

// learn records what a message reveals about the volume.
func (v *volume) learn(m *message) {
	if namespace, name, ok := strings.Cut(m.Claim, "/"); ok && v.claim == "" {
		v.namespace, v.claim = namespace, name
	}
	v.class, v.handle = cmp.Or(v.class, m.Class), cmp.Or(v.handle, m.Handle)
	v.selects = v.selects || m.HasSelector
	v.logged.Add(triage.Objects{Claim: m.Claim, UID: uidAtEnd.FindString(m.Volume), Attachment: m.Attachment, Handle: m.Handle})
	v.provisioned = v.provisioned || m.Kind == names.PVC
	free := m.Phase == "Pending" || m.Phase == "Available"
	v.seenFree = v.seenFree || free
	v.seenUsed = v.seenUsed || m.Phase != "" && !free || m.Attached || m.Sidecar == attacher || m.is(released)
	// The first VolumeAttributesClass in the log is the one that the volume was created with.
	v.block, v.bytes, v.attributes = v.block || m.Block, cmp.Or(v.bytes, m.Bytes), cmp.Or(v.attributes, m.Attributes)
	v.reclaimed = v.reclaimed || m.is(released) && m.Text != retained
	v.retain = v.retain || m.Retain || m.Text == retained
	v.waitsForPod = v.waitsForPod || m.Text == rescheduled || m.Node == anyNode
	if m.Volume != "" && !uidAtEnd.MatchString(m.Volume) {
		v.static = apply.ValidOr(m.Volume, "")
	}
	if m.Source != "" {
		v.source = &corev1.TypedLocalObjectReference{Kind: m.SourceKind, Name: apply.ValidOr(m.Source, "source")}
	}
	v.learnPrecondition(m)
	var created csi.CreateVolumeResponse
	var published csi.ControllerPublishVolumeRequest
	switch {
	case m.Text == call && m.Method == createVolume && v.request == nil:
		if request := new(csi.CreateVolumeRequest); podlog.DecodeCSI(m.Body, request) == nil &&
			len(request.GetVolumeCapabilities()) > 0 {
			v.request, v.capability = request, request.GetVolumeCapabilities()[0]
		}
	case m.Text == call && m.Method == publish && v.capability == nil && podlog.DecodeCSI(m.Body, &published) == nil:
		v.capability = published.GetVolumeCapability()
	case m.Text == response && m.Method == createVolume && podlog.DecodeCSI(m.Body, &created) == nil:
		v.local = v.local || len(created.GetVolume().GetAccessibleTopology()) > 0
	}
}

// consultDump takes from the dump what the log does not say of the volumes.
func (inv *inventory) consultDump() {
	if len(inv.dump) == 0 {
		return
	}
	for _, v := range inv.volumes {
		v.logged.Volume = v.static
		inv.dump.Complete(&v.logged)
		v.learn(&message{identifiers: identifiers{Claim: v.logged.Claim}, facts: facts{Class: v.logged.Class}})
		v.dumped, inv.driver.name = inv.dump.Claim(v.logged), cmp.Or(inv.driver.name, v.logged.Driver)
		v.dumpedParameters = inv.dump.Parameters(v.class)
		if class := inv.dump.Class(v.class); class != nil && v.provisioned && class.VolumeBindingMode != nil {
			v.waitsForPod = v.waitsForPod || *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
		}
	}
	for i := range inv.messages {
		if m := &inv.messages[i]; m.Kind == names.VA && m.Node == "" {
			attachment := triage.Objects{Attachment: m.Attachment}
			inv.dump.Complete(&attachment)
			m.Node = attachment.Node
		}
	}
}

// assumeRequests tells the user what the logged calls have that the script's calls will lack.
func (inv *inventory) assumeRequests() {
	for i := range inv.messages {
		if m := &inv.messages[i]; m.Text == call && strings.Contains(m.Body, `"secrets":"***stripped***"`) {
			inv.assume("that %s needs none of the secrets that it was given", m.Method)
		}
	}
	for _, v := range inv.volumes {
		if count := len(v.request.GetVolumeCapabilities()); count > 1 {
			inv.assume("that the first of the %d access modes of %s is enough", count, v.ref())
		}
	}
}

// findDataSources links each clone to its original, and each restore to a snapshot. A clone of a volume that the log does
// not show becomes an empty volume.
func (inv *inventory) findDataSources() {
	for _, v := range inv.volumes {
		handle := v.request.GetVolumeContentSource().GetVolume().GetVolumeId()
		for _, other := range inv.volumes {
			named := v.source != nil && v.source.Kind == "PersistentVolumeClaim" && v.source.Name == other.claim &&
				v.namespace == other.namespace
			if other != v && other.original != v && (handle != "" && handle == other.handle || named && v.original == nil) {
				v.original = other
			}
		}
		switch {
		case v.original != nil:
			v.source = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim"}
		case v.request.GetVolumeContentSource().GetSnapshot() != nil:
			v.restored = true
			v.source = cmp.Or(v.source, &corev1.TypedLocalObjectReference{Kind: "VolumeSnapshot", Name: "backup"})
			if v.dumped != nil && v.dumped.Spec.DataSource != nil {
				v.source.Name = apply.ValidOr(v.dumped.Spec.DataSource.Name, v.source.Name)
			}
			v.source.APIGroup = new(snapshotv1.GroupName)
		case v.request.GetVolumeContentSource() != nil:
			v.source = nil
			inv.assume("that a clone whose source the log does not show can be an empty volume")
		case v.source != nil && v.source.Kind == "VolumeSnapshot":
			v.source.APIGroup = new(snapshotv1.GroupName)
		}
	}
}

// placeAttachments gives each VolumeAttachment a node, which differs from those of the volume's other attachments. It
// prefers a logged node name, then a logged node id, and invents a name if there is neither.
func (inv *inventory) placeAttachments() {
	nodes := map[string]string{}
	for _, byID := range []bool{false, true} {
		for i := range inv.messages {
			m := &inv.messages[i]
			name := apply.ValidOr(map[bool]string{false: m.Node, true: m.NodeID}[byID], "")
			if v := m.key.volume; m.Kind == names.VA && v != nil && nodes[m.Attachment] == "" && name != "" &&
				len(name) < 64 && !slices.Contains(v.nodes, name) {
				nodes[m.Attachment], v.nodes = name, append(v.nodes, name)
			}
		}
	}
	for i := range inv.messages {
		m := &inv.messages[i]
		v := m.key.volume
		if m.Kind != names.VA || v == nil {
			continue
		}
		for number := 1; nodes[m.Attachment] == ""; number++ {
			if name := fmt.Sprintf("node-%d", number); !slices.Contains(v.nodes, name) {
				nodes[m.Attachment], v.nodes = name, append(v.nodes, name)
				inv.assume("the nodes of attachments that the log does not place")
			}
		}
		m.key.node = nodes[m.Attachment]
		inv.addNode(m.key.node)
	}
}

func (inv *inventory) addNode(name string) {
	if !slices.Contains(inv.nodes, name) {
		inv.nodes = append(inv.nodes, name)
	}
}

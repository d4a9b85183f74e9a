package reconstruct

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/apply"
)

// beforeLog is the position of an action that came before the log starts.
const beforeLog = -1

// action is something that the user must have done for the log to be as it is.
type action struct {
	// at is the index of the first message that needs it.
	at int
	// build returns the command. It is a function because later messages may still reveal more about the volume.
	build func() record.Command
	// why is the evidence for the action, as a comment for the script.
	why string
	// waitBefore lets the cluster finish what it is doing before the action. waitAfter lets it see the action before
	// the next one.
	waitBefore, waitAfter bool
	// onPVOf is set if the command acts on a volume's PV. Only a run knows the PV's name, so the command has just the
	// kind until then.
	onPVOf *volume
	// awaitGone is a VolumeAttachment that must be gone before the next action.
	awaitGone syncKey
}

// stall keeps a process whose log is not given from taking steps, from one message up to another.
type stall struct {
	process  string
	from, to int
}

// reconstruction is an inventory together with the user's actions that explain the log.
type reconstruction struct {
	*inventory
	actions []action
	stalls  []stall
	// pods has the volume of each pod, by namespace and name.
	pods map[string]*volume
	// silenced holds the volumes that a sidecar does not mention again after a restart.
	silenced map[sidecarVolume]bool
	// restartGaps holds, for each restart, the indexes of the sidecar's messages before and after it.
	restartGaps [][2]int

	// missing holds the preconditions that the actions so far have left unmet.
	missing []precondition

	// done marks what must not be added twice, such as the creation of a StorageClass.
	done   map[string]bool
	states map[*volume]*volumeState
}

// volumeState is the state in which the actions so far have left a volume.
type volumeState struct {
	// running has the pod on each node.
	running map[string]string
	// attachments says for each node whether the volume is attaching, detaching or gone.
	attachments       map[string]messageFlags
	releasedAt        int
	claimDeleted      bool
	volumeDeleted     bool
	finalizersRemoved bool
	// podInferred says that a pod has been added to explain an attachment that the log only implies.
	podInferred bool
}

// newReconstruction goes through the messages in order, and adds the actions that each one needs.
func newReconstruction(inv *inventory) *reconstruction {
	r := &reconstruction{
		inventory: inv,
		pods:      map[string]*volume{},
		silenced:  map[sidecarVolume]bool{},
		done:      map[string]bool{},
		states:    map[*volume]*volumeState{},
	}
	if inv.usesTrivialHandler() {
		r.add(beforeLog, "", inv.attachingDriver)
	}
	for i := range inv.messages {
		m := &inv.messages[i]
		if m.key.volume == nil {
			r.inferForeignAttachment(i)
			continue
		}
		r.inferPreconditions(i)
		r.ensureClaim(i)
		switch m.Kind {
		case names.VA:
			r.inferFromAttachment(i)
		case names.PV:
			r.inferFromVolume(i)
		default:
			r.inferFromClaim(i)
		}
	}
	r.inferRestarts()
	slices.SortStableFunc(r.actions, func(a, b action) int { return cmp.Compare(a.at, b.at) })
	return r
}

func (r *reconstruction) add(at int, why string, build func() record.Command) {
	r.actions = append(r.actions, action{at: at, build: build, why: why})
}

func (r *reconstruction) do(at int, why string, words ...string) {
	r.add(at, why, func() record.Command { return command(words...) })
}

func (r *reconstruction) lastAction() *action { return &r.actions[len(r.actions)-1] }

// once reports whether this is the first call with the name.
func (r *reconstruction) once(name string) bool {
	first := !r.done[name]
	r.done[name] = true
	return first
}

// addOnce creates an object before the log starts, unless an earlier message has needed it too.
func (r *reconstruction) addOnce(object, why string, build func() record.Command) {
	isNew := r.once(object)
	if isNew {
		r.add(beforeLog, why, build)
	}
}

// because quotes message i as the evidence for a conclusion.
func (r *reconstruction) because(i int, conclusion string) string {
	m := &r.messages[i]
	return fmt.Sprintf("At %s the %s logs %q, so %s.", r.when(i), m.Sidecar, printable(m.String()), conclusion)
}

func (r *reconstruction) when(i int) string {
	return fmt.Sprintf("%.3fs", (r.messages[i].Time - r.messages[0].Time).Seconds())
}

// inferForeignAttachment creates another driver's VolumeAttachment, and changes it once for each further time that
// the attacher skips it.
func (r *reconstruction) inferForeignAttachment(i int) {
	m := &r.messages[i]
	if m.Owner == "" {
		return
	}
	isNew := r.once(m.key.node)
	if isNew {
		r.add(r.syncStart(i), r.because(i, "another driver has an attachment"), func() record.Command {
			return r.foreignAttachmentOf(m)
		})
	} else {
		r.do(r.syncStart(i), "", "annotate", "va/"+m.key.node, fmt.Sprint("example.com/change=", i))
	}
}

// ensureClaim creates the PVC of message i and all that it needs, if this is the first message about its volume.
func (r *reconstruction) ensureClaim(i int) {
	v := r.messages[i].key.volume
	if r.states[v] != nil {
		return
	}
	r.states[v] = &volumeState{running: map[string]string{}, attachments: map[string]messageFlags{}}
	at, why := i, r.because(i, "there is a new claim")
	if v.unclaimed {
		// There is no claim for a pod to use or for the user to delete.
		r.states[v].claimDeleted = true
		r.add(i, r.because(i, "there is a volume that no claim takes"), func() record.Command { return r.staticVolumeOf(v) })
		return
	}
	volumeAt := beforeLog
	if phase := r.messages[i].Phase; v.static != "" && (phase == "Pending" || phase == "Available") {
		volumeAt = i
	} else if !v.provisioned || r.messages[i].Kind != names.PVC {
		at, why = beforeLog, fmt.Sprintf("The log does not show how %s got its volume.", v.ref())
		r.assume("that %s was bound before the log starts", v.ref())
	}
	r.addNamespace(v.namespace)
	if v.static != "" {
		r.add(volumeAt, "", func() record.Command { return r.staticVolumeOf(v) })
	} else {
		r.addOnce("sc/"+v.class, v.aboutSecrets(), func() record.Command { return r.classOf(v) })
	}
	if v.attributes != "" {
		r.addOnce("vac/"+v.attributes, "", func() record.Command { return r.attributesOf(v) })
	}
	if v.restored {
		r.ensureSnapshot(v)
	}
	r.add(at, why, func() record.Command { return r.claimOf(v) })
	// A clone needs its original bound.
	r.lastAction().waitBefore = v.original != nil && r.states[v.original] != nil
	if v.waitsForPod {
		r.startPod(at, "Its class waits for a pod.", v, r.someNode(v))
	}
}

// ensureSnapshot creates the snapshot from which a volume is restored.
func (r *reconstruction) ensureSnapshot(v *volume) {
	r.assume("the snapshot from which %s is restored, and the PVC of which it was taken", v.ref())
	for i := range r.originalClasses() {
		r.addOnce(fmt.Sprint(originalClass, i), "", func() record.Command { return r.originalClasses()[i] })
	}
	name := v.namespace + "/" + v.source.Name
	r.addOnce("original/"+name, "CreateVolume restores a snapshot, so there was a volume to take it of.", func() record.Command {
		return apply.Object(v.originalOf())
	})
	r.addOnce("vs/"+name, "The snapshot is ready when the log starts.", func() record.Command {
		return apply.Snapshot(metav1.ObjectMeta{Namespace: v.namespace, Name: v.source.Name}, v.originalOf().Name, originalClass)
	})
}

func (r *reconstruction) addNamespace(name string) {
	if name != "default" {
		r.addOnce("ns/"+name, "", func() record.Command { return apply.Namespace(name) })
	}
}

// inferFromClaim deletes a StorageClass that the provisioner had and now cannot find, and creates it again when
// provisioning resumes.
func (r *reconstruction) inferFromClaim(i int) {
	m := &r.messages[i]
	v := m.key.volume
	switch missing := "missing " + v.class; {
	case m.NoClass && r.previous(r.firstOfError(i)) >= 0 && r.messages[r.syncStart(i)].is(startsSync) && !r.done[missing]:
		r.done[missing] = true
		r.do(r.firstOfError(i), r.because(i, "the class is deleted"), "delete", "sc/"+v.class)
	case m.is(startsSync) && r.done[missing]:
		delete(r.done, missing)
		r.add(i, r.because(i, "the class is back"), func() record.Command { return r.classOf(v) })
	}
}

// someNode chooses a node for a pod that the attacher's log does not show.
func (r *reconstruction) someNode(v *volume) string {
	if len(v.nodes) > 0 {
		return v.nodes[0]
	}
	for i := range r.messages {
		if m := &r.messages[i]; m.key.volume == v && apply.ValidOr(m.Node, "") != "" && len(m.Node) < 64 {
			r.addNode(m.Node)
			return m.Node
		}
	}
	if len(r.nodes) == 0 {
		r.addNode("node-1")
	}
	return r.nodes[0]
}

func (r *reconstruction) startPod(at int, why string, v *volume, node string) {
	s := r.states[v]
	if s.running[node] != "" || s.claimDeleted {
		return
	}
	name := fmt.Sprintf("pod-%d", len(r.pods)+1)
	s.running[node], r.pods[v.namespace+"/"+name] = name, v
	r.add(at, why, func() record.Command { return r.podOf(v, name, node) })
}

func (r *reconstruction) stopPod(at int, why string, v *volume, node string) {
	if name := r.states[v].running[node]; name != "" {
		delete(r.states[v].running, node)
		r.do(at, why, "delete", "pod/"+strings.TrimPrefix(v.namespace+"/", "default/")+name)
	}
}

// startPodBeforeLog explains a volume that is already attached when the log starts.
func (r *reconstruction) startPodBeforeLog(v *volume, node string) {
	r.assume("that a pod on %s used %s before the log starts", node, v.ref())
	r.startPod(beforeLog, "A pod has had it attached.", v, node)
}

// gone is the state of an attachment that the driver has detached.
const gone = terminating

// inferFromAttachment starts a pod for each attach, and deletes it for each detach.
func (r *reconstruction) inferFromAttachment(i int) {
	m := &r.messages[i]
	v, node, at := m.key.volume, m.key.node, r.syncStart(i)
	s := r.states[v]
	was := s.attachments[node]
	switch {
	case m.is(attached) && was == 0 && !v.provisioned:
		s.attachments[node] = attaching
		r.startPodBeforeLog(v, node)
	case (m.is(attaching|attached) || m.Method == publish) && was != attaching:
		for other, status := range s.attachments {
			if other != node && status != gone {
				v.shared = true
				r.assume("that %s is ReadWriteMany, since it was on two nodes at once", v.ref())
			}
		}
		if was == 0 && !v.provisioned && r.attachedBefore(i) {
			r.startPodBeforeLog(v, node)
			r.stopPod(beforeLog, "That pod is gone, and the attacher's finalizer stays on the volume.", v, node)
		}
		s.attachments[node] = attaching
		r.startPod(at, r.because(i, "a pod on "+node+" wants the volume"), v, node)
	case m.is(detaching) || m.Method == unpublish:
		if was == 0 && v.provisioned {
			r.startPod(at, "", v, node)
		} else if was == 0 {
			r.startPodBeforeLog(v, node)
		}
		s.attachments[node] = max(was, detaching)
		if m.Method == unpublish && m.Code == "OK" {
			s.attachments[node] = gone
		}
		r.stopPod(at, r.because(i, "the pod is deleted"), v, node)
	}
}

// attachedBefore reports whether a volume had an attachment before the first one that the log shows. The sign is a
// new VolumeAttachment whose PV already has the attacher's finalizer.
func (r *reconstruction) attachedBefore(i int) bool {
	logs := func(text string) bool {
		return slices.ContainsFunc(r.syncRest(i), func(j int) bool { return r.messages[j].Text == text })
	}
	return len(r.states[r.messages[i].key.volume].attachments) == 0 &&
		logs("PersistentVolume finalizer is already set") && logs("VolumeAttachment finalizer added")
}

// inferFromVolume deletes the pods, the PVC or the PV, as a message about a PV requires.
func (r *reconstruction) inferFromVolume(i int) {
	m := &r.messages[i]
	v, at := m.key.volume, r.syncStart(i)
	s := r.states[v]
	// Besides a Released phase, a DeleteVolume or its postponement shows that the PVC is gone.
	freed := m.is(released) || m.Phase == "Released" || m.Code != "" || m.Node != ""
	// No pod can start once the PVC is gone, so one that a later message needs must start now.
	heldLater := freed && !s.claimDeleted && slices.ContainsFunc(r.messages[i:], func(later message) bool {
		return later.key == m.key && later.Node != ""
	})
	if len(v.nodes) == 0 && (m.Sidecar == attacher || m.Attached || heldLater) && !s.podInferred {
		s.podInferred = true
		node := r.someNode(v)
		if v.provisioned && r.previous(at) >= 0 {
			r.startPod(at, r.because(i, "a pod has had the volume attached"), v, node)
		} else {
			r.startPodBeforeLog(v, node)
		}
	}
	deleting := m.is(terminating) || m.Deleting
	switch {
	case deleting && v.forced && m.Text == volumeGone:
		r.deleteVolume(at, i, true)
		return
	// Only a user deletes a PV that is in use, or that is to be retained.
	case m.Text == stillInUse && !s.claimDeleted,
		m.Deleting && !freed,
		deleting && (v.retain || v.static != "" && !v.reclaimed || v.deletedInUse):
		r.deleteVolume(at, i, false)
	}
	// A deleted volume loses its finalizers only after its claim has gone.
	freed = freed || deleting && (!s.volumeDeleted || m.Text == volumeGone || strings.Contains(m.Detail, "finalizers"))
	if freed || m.Sidecar == attacher && len(v.nodes) == 0 && m.Text != stillInUse && !m.is(startsSync) ||
		r.usesTrivialHandler() && m.Sidecar == attacher {
		for _, node := range slices.Sorted(maps.Keys(s.running)) {
			r.stopPod(at, r.because(i, "the pod is deleted"), v, node)
		}
	}
	if freed && !s.claimDeleted {
		s.claimDeleted, s.releasedAt = true, at
		r.do(at, r.because(i, "the claim is deleted"), "delete", v.ref())
	}
	if _, logged := r.levels[attacher]; strings.Contains(m.Detail, stillAttached) && !logged {
		r.stalls = append(r.stalls, stall{attacher, s.releasedAt, i})
	}
}

package reconstruct

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/record"
)

// history is the place of a deed that came before the log starts.
const history = -1

// deed is something that the user must have done.
type deed struct {
	// at is the index of the first message that needs it.
	at int
	// make is put off until all is known of the volume.
	make func() record.Command
	// why is a sentence for the script.
	why string
	// patient lets the cluster finish what it is doing first, and lingers lets it learn of the deed before the next.
	patient, lingers bool
	// ends is an attachment that must be gone before the next deed.
	ends lane
}

// lag keeps a process that has no log from taking steps, from one message up to another.
type lag struct {
	process  string
	from, to int
}

// plot is the user's part.
type plot struct {
	*cast
	deeds []deed
	lags  []lag
	// pods has the volume of each pod, by namespace and name.
	pods map[string]*volume
	// silenced has the volumes that a sidecar says no more of after a restart.
	silenced map[subject]bool
	// gaps has, for each restart, the sidecar's messages before and after it.
	gaps [][2]int

	// lacking has what the deeds so far have left missing.
	lacking []need

	made   map[string]bool
	states map[*volume]*state
}

// state is where the deeds so far have left a volume.
type state struct {
	// running has the pod on each node.
	running map[string]string
	// attachments has, for each node, the trait of the latest message.
	attachments   map[string]trait
	releasedAt    int
	claimDeleted  bool
	volumeDeleted bool
}

func newPlot(c *cast) *plot {
	p := &plot{cast: c, pods: map[string]*volume{}, silenced: map[subject]bool{}, made: map[string]bool{}, states: map[*volume]*state{}}
	if c.trivial() {
		p.add(history, "", c.attachingDriver)
	}
	for i := range c.messages {
		m := &c.messages[i]
		if m.lane.volume == nil {
			p.passBy(i)
			continue
		}
		p.followLacks(i)
		p.claim(i)
		if m.Kind == "va" {
			p.followAttachment(i)
		} else if m.Kind == "pv" {
			p.followVolume(i)
		} else {
			p.followClass(i)
		}
	}
	p.restarts()
	slices.SortStableFunc(p.deeds, func(a, b deed) int { return cmp.Compare(a.at, b.at) })
	return p
}

func (p *plot) add(at int, why string, make func() record.Command) {
	p.deeds = append(p.deeds, deed{at: at, make: make, why: why})
}

func (p *plot) do(at int, why string, words ...string) {
	p.add(at, why, func() record.Command { return command(words...) })
}

func (p *plot) once(name string) bool {
	first := !p.made[name]
	p.made[name] = true
	return first
}

// because quotes the evidence for a deed.
func (p *plot) because(i int, conclusion string) string {
	m := &p.messages[i]
	return fmt.Sprintf("At %s the %s logs %q, so %s.", p.when(i), m.Sidecar, printable(m.String()), conclusion)
}

func (p *plot) when(i int) string {
	return fmt.Sprintf("%.3fs", (p.messages[i].Time - p.messages[0].Time).Seconds())
}

// passBy gives another driver's attachment a change for each time that it is skipped.
func (p *plot) passBy(i int) {
	if m := &p.messages[i]; m.Owner == "" {
		return
	} else if p.once(m.lane.node) {
		p.add(p.syncStart(i), p.because(i, "another driver has an attachment"), func() record.Command { return p.foreignOf(m) })
	} else {
		p.do(p.syncStart(i), "", "annotate", "va/"+m.lane.node, fmt.Sprint("example.com/change=", i))
	}
}

func (p *plot) claim(i int) {
	v := p.messages[i].lane.volume
	if p.states[v] != nil {
		return
	}
	p.states[v] = &state{running: map[string]string{}, attachments: map[string]trait{}}
	at, why := i, p.because(i, "there is a new claim")
	if v.spare {
		// There is no claim for a pod to use or for the user to delete.
		p.states[v].claimDeleted = true
		p.add(i, p.because(i, "there is a volume that no claim takes"), func() record.Command { return p.staticOf(v) })
		return
	}
	volumeAt := history
	if phase := p.messages[i].Phase; v.static != "" && (phase == "Pending" || phase == "Available") {
		volumeAt = i
	} else if !v.provisioned || p.messages[i].Kind != "pvc" {
		at, why = history, fmt.Sprintf("The log does not show how %s got its volume.", v.ref())
		p.assume("that %s was bound before the log starts", v.ref())
	}
	p.addNamespace(v.namespace)
	if v.static != "" {
		p.add(volumeAt, "", func() record.Command { return p.staticOf(v) })
	} else if p.once("sc/" + v.class) {
		p.add(history, v.aboutSecrets(), func() record.Command { return p.classOf(v) })
	}
	if v.attributes != "" && p.once("vac/"+v.attributes) {
		p.add(history, "", func() record.Command { return p.attributesOf(v) })
	}
	p.add(at, why, func() record.Command { return p.claimOf(v) })
	// A clone needs its original bound.
	p.deeds[len(p.deeds)-1].patient = v.original != nil && p.states[v.original] != nil
	if v.delayed {
		p.startPod(at, "Its class waits for a pod.", v, p.someNode(v))
	}
}

func (p *plot) addNamespace(name string) {
	if name != "default" && p.once("ns/"+name) {
		p.add(history, "", func() record.Command { return namespace(name) })
	}
}

// followClass deletes a class that the provisioner has had and now misses, and makes it again if it is needed.
func (p *plot) followClass(i int) {
	m := &p.messages[i]
	v := m.lane.volume
	switch missing := "missing " + v.class; {
	case m.NoClass && p.before(p.firstOfError(i)) >= 0 && p.messages[p.syncStart(i)].is(begins) && p.once(missing):
		p.do(p.firstOfError(i), p.because(i, "the class is deleted"), "delete", "sc/"+v.class)
	case m.is(begins) && p.made[missing]:
		delete(p.made, missing)
		p.add(i, p.because(i, "the class is back"), func() record.Command { return p.classOf(v) })
	}
}

// someNode is for a pod that the attacher's log does not show.
func (p *plot) someNode(v *volume) string {
	if len(v.nodes) > 0 {
		return v.nodes[0]
	}
	for i := range p.messages {
		if m := &p.messages[i]; m.lane.volume == v && valid(m.Node, "") != "" && len(m.Node) < 64 {
			p.addNode(m.Node)
			return m.Node
		}
	}
	if len(p.nodes) == 0 {
		p.addNode("node-1")
	}
	return p.nodes[0]
}

func (p *plot) startPod(at int, why string, v *volume, node string) {
	s := p.states[v]
	if s.running[node] != "" || s.claimDeleted {
		return
	}
	name := fmt.Sprintf("pod-%d", len(p.pods)+1)
	s.running[node], p.pods[v.namespace+"/"+name] = name, v
	p.add(at, why, func() record.Command { return p.podOf(v, name, node) })
}

func (p *plot) stopPod(at int, why string, v *volume, node string) {
	if name := p.states[v].running[node]; name != "" {
		delete(p.states[v].running, node)
		p.do(at, why, "delete", "pod/"+strings.TrimPrefix(v.namespace+"/", "default/")+name)
	}
}

// podInHistory is for a log that starts after the attach.
func (p *plot) podInHistory(v *volume, node string) {
	p.assume("that a pod on %s used %s before the log starts", node, v.ref())
	p.startPod(history, "A pod has had it attached.", v, node)
}

// gone is the trait of an attachment that the driver has undone.
const gone = terminating

func (p *plot) followAttachment(i int) {
	m := &p.messages[i]
	v, node, at := m.lane.volume, m.lane.node, p.syncStart(i)
	s := p.states[v]
	was := s.attachments[node]
	switch {
	case m.is(attached) && was == 0 && !v.provisioned:
		s.attachments[node] = attaching
		p.podInHistory(v, node)
	case (m.is(attaching|attached) || m.Method == publish) && was != attaching:
		for other, trait := range s.attachments {
			if other != node && trait != gone {
				v.shared = true
				p.assume("that %s is ReadWriteMany, since it was on two nodes at once", v.ref())
			}
		}
		if was == 0 && !v.provisioned && p.attachedBefore(i) {
			p.podInHistory(v, node)
			p.stopPod(history, "That pod is gone, and the attacher's finalizer stays on the volume.", v, node)
		}
		s.attachments[node] = attaching
		p.startPod(at, p.because(i, "a pod on "+node+" wants the volume"), v, node)
	case m.is(detaching) || m.Method == unpublish:
		if was == 0 && v.provisioned {
			p.startPod(at, "", v, node)
		} else if was == 0 {
			p.podInHistory(v, node)
		}
		s.attachments[node] = max(was, detaching)
		if m.Method == unpublish && m.Code == "OK" {
			s.attachments[node] = gone
		}
		p.stopPod(at, p.because(i, "the pod is deleted"), v, node)
	}
}

// attachedBefore reports whether the first attachment that the log shows of a volume is new, and not its first.
func (p *plot) attachedBefore(i int) bool {
	says := func(text string) bool {
		return slices.ContainsFunc(p.syncRest(i), func(j int) bool { return p.messages[j].Text == text })
	}
	return len(p.states[p.messages[i].lane.volume].attachments) == 0 && says("PersistentVolume finalizer is already set") && says("VolumeAttachment finalizer added")
}

func (p *plot) followVolume(i int) {
	m := &p.messages[i]
	v, at := m.lane.volume, p.syncStart(i)
	s := p.states[v]
	freed := m.is(released) || m.Phase == "Released" || m.Code != "" || m.Node != ""
	// No pod can come once the claim has gone.
	heldLater := freed && !s.claimDeleted && slices.ContainsFunc(p.messages[i:], func(later message) bool { return later.lane == m.lane && later.Node != "" })
	if len(v.nodes) == 0 && (m.Sidecar == attacher || m.Attached || heldLater) && p.once("attached "+v.ref()) {
		if node := p.someNode(v); v.provisioned && p.before(at) >= 0 {
			p.startPod(at, p.because(i, "a pod has had the volume attached"), v, node)
		} else {
			p.podInHistory(v, node)
		}
	}
	deleting := m.is(terminating) || m.Deleting
	switch {
	case deleting && v.forced && m.Text == volumeGone:
		p.deleteVolume(at, i, true)
		return
	// Nothing but a user deletes a volume that is in use, or that is to be kept.
	case m.Text == stillInUse && !s.claimDeleted, m.Deleting && !freed, deleting && (v.retain || v.static != "" && !v.reclaimed || v.deletedInUse):
		p.deleteVolume(at, i, false)
	}
	// A deleted volume loses its finalizers only after its claim has gone.
	freed = freed || deleting && (!s.volumeDeleted || m.Text == volumeGone || strings.Contains(m.Detail, "finalizers"))
	if freed || m.Sidecar == attacher && len(v.nodes) == 0 && m.Text != stillInUse && !m.is(begins) || p.trivial() && m.Sidecar == attacher {
		for _, node := range slices.Sorted(maps.Keys(s.running)) {
			p.stopPod(at, p.because(i, "the pod is deleted"), v, node)
		}
	}
	if freed && !s.claimDeleted {
		s.claimDeleted, s.releasedAt = true, at
		p.do(at, p.because(i, "the claim is deleted"), "delete", v.ref())
	}
	if _, logged := p.levels[attacher]; strings.Contains(m.Detail, stillAttached) && !logged {
		p.lags = append(p.lags, lag{attacher, s.releasedAt, i})
	}
}

// volumeOf, before a claim, stands for its PersistentVolume, whose name only a run knows.
const volumeOf = "the volume of "

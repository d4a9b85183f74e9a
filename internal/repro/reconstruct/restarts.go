package reconstruct

import (
	"fmt"
	"maps"
	"slices"

	"github.com/csisim/csisim/internal/record"
)

// subject is a volume as one sidecar sees it.
type subject struct {
	sidecar string
	volume  *volume
}

func (m *message) subject() subject { return subject{m.Sidecar, m.lane.volume} }

// restarts crashes a sidecar after its last message, and starts it before its next, or at the end.
func (p *plot) restarts() {
	for n, start := range p.starts {
		speaks := func(m message) bool { return m.Sidecar == start.Sidecar }
		last, next := start.Line-1, start.Line
		for last >= 0 && !speaks(p.messages[last]) {
			last--
		}
		for next < len(p.messages) && !speaks(p.messages[next]) {
			next++
		}
		ends := next == len(p.messages)
		if p.outdone(n, last, next) || last < 0 && (ends || !p.findsWork(next)) || start.Detail == booting && !ends {
			continue
		}
		why := fmt.Sprintf("The %s is not running yet.", start.Sidecar)
		if last >= 0 {
			why = fmt.Sprintf("At %s the %s logs %q, and no more before it starts anew.", p.when(last), start.Sidecar, printable(p.messages[last].String()))
		}
		p.deeds = slices.Insert(p.deeds, 0, deed{at: last + 1, why: why, make: func() record.Command { return command("crash", start.Sidecar) }})
		if start.Detail == booting {
			p.assume("that nothing happens while the %s is down: the log ends before it is back at work", start.Sidecar)
			continue
		}
		if last >= 0 && !ends {
			p.gaps = append(p.gaps, [2]int{last, next})
		}
		for _, v := range p.volumes {
			p.explainSilence(subject{start.Sidecar, v}, last, next)
		}
		why = fmt.Sprintf("The %s starts anew, and has no flow message before the log ends.", start.Sidecar)
		if !ends {
			why = fmt.Sprintf("Before %s the %s starts anew.", p.when(next), start.Sidecar)
		}
		p.do(next, why, "start", start.Sidecar)
		p.deeds[len(p.deeds)-1].patient = true
	}
}

// outdone reports whether start n gives way to another between the same two messages: the last that got to work counts.
func (p *plot) outdone(n, last, next int) bool {
	start := &p.starts[n]
	for k, other := range p.starts {
		if other.Sidecar == start.Sidecar && last < other.Line && other.Line <= next &&
			(other.Detail == start.Detail && k > n || other.Detail != booting && start.Detail == booting) {
			return true
		}
	}
	return false
}

// findsWork reports whether a sidecar's first message is of something that came before it started.
func (p *plot) findsWork(i int) bool {
	m := &p.messages[i]
	if v := m.lane.volume; v == nil || v.provisioned || m.Phase == "Pending" {
		return false
	}
	return m.Kind != "va" || slices.ContainsFunc(p.syncRest(i), func(j int) bool { return p.messages[j].is(attached | detaching) })
}

// explainSilence is for a volume that a sidecar had in hand by message last, and does not speak of again. A new
// process takes up all unfinished work, so the user must have withdrawn it before message next.
func (p *plot) explainSilence(s subject, last, next int) {
	v := s.volume
	var all []message
	for i, m := range p.messages {
		if m.subject() == s && i > last {
			return
		} else if m.lane.volume == v {
			all = append(all, m)
		}
	}
	if p.silenced[s] || !slices.ContainsFunc(all, func(m message) bool { return m.subject() == s }) {
		return
	}
	p.silenced[s] = true
	state := p.states[v]
	why := fmt.Sprintf("The new %s says nothing of %s, so the ", s.sidecar, v.ref())
	if s.sidecar == attacher {
		// Once the driver has been called, a finalizer keeps the attachment for the new attacher.
		for _, node := range slices.Sorted(maps.Keys(state.running)) {
			if state.attachments[node] == attaching && p.levels[attacher] >= 4 && !slices.ContainsFunc(all, func(m message) bool {
				return m.lane.node == node && (m.Method == publish || m.is(attached) || m.Text == "VolumeAttachment finalizer is already set")
			}) {
				p.stopPod(next, why+"pod is deleted.", v, node)
				p.deeds[len(p.deeds)-1].ends = lane{kind: "va", volume: v, node: node}
				p.assume("that the pod of %s was deleted while the attacher was down, since the new one says nothing of it before the log ends", v.ref())
			}
		}
		return
	}
	if slices.ContainsFunc(all, func(m message) bool {
		return m.Kind != "pvc" || m.Text == "Volume saved" || m.Text == "PersistentVolume already exists, skipping" || m.Detail == "ProvisioningSucceeded"
	}) {
		return
	}
	if p.levels[provisioner] < 4 {
		p.assume("that %s got its volume: the provisioner stopped while making it, and below -v=4 a leak looks the same", v.ref())
		return
	}
	for _, node := range slices.Sorted(maps.Keys(state.running)) {
		p.stopPod(next, why+"pod is deleted.", v, node)
	}
	p.do(next, why+"claim is deleted before it has a PersistentVolume.", "delete", v.ref())
	p.assume("that %s was deleted while the provisioner was down, since the new one says nothing of it before the log ends", v.ref())
	if all[len(all)-1].Text == call {
		p.assume("the fate of the CreateVolume for %s, which has no answer: if the driver made the disk, it leaks", v.ref())
	}
}

// checkRestarts counts what a run says where a restart has left the log silent. Places has the index
// in said of each message that matched.
func (p *plot) checkRestarts(a *alignment, said []message, places []int) {
	lastWord := map[subject]int{}
	for i := range p.messages {
		if a.matched[i] {
			lastWord[p.messages[i].subject()] = places[i]
		}
	}
	a.beyond = map[subject]int{}
	for j := range said {
		m := &said[j]
		within := func(gap [2]int) bool {
			return p.messages[gap[0]].Sidecar == m.Sidecar && a.matched[gap[0]] && a.matched[gap[1]] && places[gap[0]] < j && j < places[gap[1]]
		}
		switch {
		case !p.wouldShow(m):
		case p.silenced[m.subject()] && j > lastWord[m.subject()]:
			a.beyond[m.subject()]++
			a.overrun++
		case slices.ContainsFunc(p.gaps, within):
			a.overrun++
		}
	}
}

package reconstruct

import (
	"fmt"
	"maps"
	"slices"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
)

// sidecarVolume is a volume as one sidecar sees it.
type sidecarVolume struct {
	sidecar string
	volume  *volume
}

func (m *message) sidecarVolume() sidecarVolume { return sidecarVolume{m.Sidecar, m.key.volume} }

// inferRestarts adds a crash and a start for each start of a sidecar in the log. The crash comes after the sidecar's
// last message, and the start before its next one, or at the end.
func (r *reconstruction) inferRestarts() {
	for n, start := range r.starts {
		bySidecar := func(m message) bool { return m.Sidecar == start.Sidecar }
		last, next := start.Line-1, start.Line
		for last >= 0 && !bySidecar(r.messages[last]) {
			last--
		}
		for next < len(r.messages) && !bySidecar(r.messages[next]) {
			next++
		}
		ends := next == len(r.messages)
		if r.superseded(n, last, next) || last < 0 && (ends || !r.findsWork(next)) || start.Detail == booting && !ends {
			continue
		}
		why := fmt.Sprintf("The %s is not running yet.", start.Sidecar)
		if last >= 0 {
			why = fmt.Sprintf("At %s the %s logs %q, and no more before it starts anew.", r.when(last), start.Sidecar,
				printable(r.messages[last].String()))
		}
		r.actions = slices.Insert(r.actions, 0, action{at: last + 1, why: why, build: func() record.Command {
			return command("crash", start.Sidecar)
		}})
		if start.Detail == booting {
			r.assume("that nothing happens while the %s is down: the log ends before it is back at work", start.Sidecar)
			continue
		}
		if last >= 0 && !ends {
			r.restartGaps = append(r.restartGaps, [2]int{last, next})
		}
		for _, v := range r.volumes {
			r.explainSilence(sidecarVolume{start.Sidecar, v}, last, next)
		}
		why = fmt.Sprintf("The %s starts anew, and has no flow message before the log ends.", start.Sidecar)
		if !ends {
			why = fmt.Sprintf("Before %s the %s starts anew.", r.when(next), start.Sidecar)
		}
		r.do(next, why, "start", start.Sidecar)
		r.lastAction().waitBefore = true
	}
}

// superseded reports whether start n can be left out, because of another start between the same two messages. Of
// those, only the last one that began its work counts.
func (r *reconstruction) superseded(n, last, next int) bool {
	start := &r.starts[n]
	for k, other := range r.starts {
		if other.Sidecar == start.Sidecar && last < other.Line && other.Line <= next &&
			(other.Detail == start.Detail && k > n || other.Detail != booting && start.Detail == booting) {
			return true
		}
	}
	return false
}

// findsWork reports whether a sidecar's first message is about something that happened before the sidecar started.
func (r *reconstruction) findsWork(i int) bool {
	m := &r.messages[i]
	if v := m.key.volume; v == nil || v.provisioned || m.Phase == "Pending" {
		return false
	}
	return m.Kind != names.VA || slices.ContainsFunc(r.syncRest(i), func(j int) bool {
		return r.messages[j].is(attached | detaching)
	})
}

// explainSilence handles a volume that a sidecar was working on up to message last, and does not mention again. A
// restarted sidecar resumes all unfinished work, so the user must have deleted the object before message next.
func (r *reconstruction) explainSilence(s sidecarVolume, last, next int) {
	v := s.volume
	var all []message
	for i, m := range r.messages {
		if m.sidecarVolume() == s && i > last {
			return
		} else if m.key.volume == v {
			all = append(all, m)
		}
	}
	if r.silenced[s] || !slices.ContainsFunc(all, func(m message) bool { return m.sidecarVolume() == s }) {
		return
	}
	r.silenced[s] = true
	state := r.states[v]
	why := fmt.Sprintf("The new %s says nothing of %s, so the ", s.sidecar, v.ref())
	if s.sidecar == attacher {
		// Once the driver has been called, a finalizer keeps the attachment for the new attacher.
		for _, node := range slices.Sorted(maps.Keys(state.running)) {
			if state.attachments[node] == attaching && r.levels[attacher] >= 4 &&
				!slices.ContainsFunc(all, func(m message) bool {
					return m.key.node == node && (m.Method == publish || m.is(attached) ||
						m.Text == "VolumeAttachment finalizer is already set")
				}) {
				r.stopPod(next, why+"pod is deleted.", v, node)
				r.lastAction().awaitGone = syncKey{kind: names.VA, volume: v, node: node}
				r.assume("that the pod of %s was deleted while the attacher was down, "+
					"since the new one says nothing of it before the log ends", v.ref())
			}
		}
		return
	}
	if slices.ContainsFunc(all, func(m message) bool {
		return m.Kind != names.PVC || m.Text == "Volume saved" ||
			m.Text == "PersistentVolume already exists, skipping" || m.Detail == "ProvisioningSucceeded"
	}) {
		return
	}
	if r.levels[provisioner] < 4 {
		r.assume("that %s got its volume: the provisioner stopped while making it, and below -v=4 a leak looks the same", v.ref())
		return
	}
	for _, node := range slices.Sorted(maps.Keys(state.running)) {
		r.stopPod(next, why+"pod is deleted.", v, node)
	}
	r.do(next, why+"claim is deleted before it has a PersistentVolume.", "delete", v.ref())
	r.assume("that %s was deleted while the provisioner was down, "+
		"since the new one says nothing of it before the log ends", v.ref())
	if all[len(all)-1].Text == call {
		r.assume("the fate of the CreateVolume for %s, which has no answer: if the driver made the disk, it leaks", v.ref())
	}
}

// checkRestarts counts the messages that a run has where a restart has left the log silent. For each matched message
// of the log, places has the index of its match in simulated.
func (r *reconstruction) checkRestarts(a *alignment, simulated []message, places []int) {
	lastMatch := map[sidecarVolume]int{}
	for i := range r.messages {
		if a.matched[i] {
			lastMatch[r.messages[i].sidecarVolume()] = places[i]
		}
	}
	a.afterSilence = map[sidecarVolume]int{}
	for j := range simulated {
		m := &simulated[j]
		within := func(gap [2]int) bool {
			return r.messages[gap[0]].Sidecar == m.Sidecar && a.matched[gap[0]] && a.matched[gap[1]] &&
				places[gap[0]] < j && j < places[gap[1]]
		}
		switch {
		case !r.wouldShow(m):
		case r.silenced[m.sidecarVolume()] && j > lastMatch[m.sidecarVolume()]:
			a.afterSilence[m.sidecarVolume()]++
			a.overrun++
		case slices.ContainsFunc(r.restartGaps, within):
			a.overrun++
		}
	}
}

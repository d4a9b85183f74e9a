package reconstruct

import (
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
)

// The methods in this file find the messages that belong to one sync. A log is called quiet if it is below -v=4,
// where the sidecars do not log the start of a sync.

// attributeErrors names the CSI call behind each gRPC error, and moves each API fault to the first message that it
// caused.
func (inv *inventory) attributeErrors() {
	for i := range inv.messages {
		m := &inv.messages[i]
		if m.Code != "" && m.Method == "" {
			m.Method = map[string]string{names.PVC: createVolume, names.PV: deleteVolume, names.VA: publish}[m.Kind]
			if inv.detaches(i) {
				m.Method = unpublish
			}
		}
		// The lines after a failed save repeat its error, and an Event always does.
		if j := inv.previous(i); m.Text == "Event occurred" ||
			j >= 0 && strings.HasPrefix(m.Text, "error syncing") && inv.faultBefore(j) {
			m.APIFault = ""
		} else if first := inv.firstOfError(i); m.APIFault != "" && first != i && !strings.HasPrefix(m.Text, "Failed to save") {
			inv.messages[first].APIFault, m.APIFault = m.APIFault, ""
		}
	}
}

// faultBefore reports whether a sync has had an API error by message i.
func (inv *inventory) faultBefore(i int) bool {
	for ; i >= 0 && !inv.messages[i].is(startsSync); i = inv.previous(i) {
		if inv.messages[i].APIFault != "" {
			return true
		}
	}
	return false
}

// firstOfError is the first of the messages that one error causes.
func (inv *inventory) firstOfError(i int) int {
	for j := inv.previous(i); j >= 0 && inv.messages[j].is(failing); j = inv.previous(j) {
		i = j
	}
	return i
}

// previous returns the index of the previous message with the same key, or -1.
func (inv *inventory) previous(i int) int {
	for j := i - 1; j >= 0; j-- {
		if inv.messages[j].key == inv.messages[i].key {
			return j
		}
	}
	return -1
}

// syncStart returns the index of the first message of the sync that message i belongs to, as far as the log has that
// sync. In a quiet log it returns i.
func (inv *inventory) syncStart(i int) int {
	first := i
	for j := i; j >= 0; j = inv.previous(j) {
		if inv.messages[j].is(startsSync) {
			return j
		} else if inv.levels[inv.messages[j].Sidecar] >= 4 && inv.messages[j].Text != ignored {
			first = j
		}
	}
	return first
}

// attemptStart is syncStart, except that in a quiet log it takes a gap in time as the start of a sync.
func (inv *inventory) attemptStart(i int) int {
	if inv.levels[inv.messages[i].Sidecar] >= 4 {
		return inv.syncStart(i)
	}
	for j := inv.previous(i); j >= 0 && inv.messages[i].Time-inv.messages[j].Time < shortestGap; j = inv.previous(j) {
		i = j
	}
	return i
}

// syncRest lists the messages from i to the end of its sync.
func (inv *inventory) syncRest(i int) []int {
	const longest = 24
	rest := []int{i}
	for j := i + 1; j < len(inv.messages) && len(rest) < longest; j++ {
		if inv.messages[j].key != inv.messages[i].key {
			continue
		} else if inv.messages[j].is(startsSync) || inv.levels[inv.messages[i].Sidecar] < 4 {
			break
		}
		rest = append(rest, j)
	}
	return rest
}

// syncAround lists the messages of the whole sync. If there is only one, it lists the previous message with it.
func (inv *inventory) syncAround(i int) []int {
	if around := inv.syncRest(inv.syncStart(i)); len(around) > 1 {
		return around
	}
	return []int{max(0, inv.previous(i)), i}
}

// detaches reports whether a message's sync is a detach.
func (inv *inventory) detaches(i int) bool {
	return slices.ContainsFunc(inv.syncAround(i), func(j int) bool { return inv.messages[j].is(detaching) })
}

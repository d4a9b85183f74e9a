package reconstruct

import (
	"slices"
	"strings"
)

// These methods find their way among the messages of one sync.

// spreadOutcomes names the call behind each gRPC error, and moves each API error to the first message that it caused.
func (c *cast) spreadOutcomes() {
	for i := range c.messages {
		m := &c.messages[i]
		if m.Code != "" && m.Method == "" {
			m.Method = map[string]string{"pvc": createVolume, "pv": deleteVolume, "va": publish}[m.Kind]
			if c.detaches(i) {
				m.Method = unpublish
			}
		}
		// The lines after a failed save repeat its error, and an Event always does.
		if j := c.before(i); m.Text == "Event occurred" || j >= 0 && strings.HasPrefix(m.Text, "error syncing") && c.faultBefore(j) {
			m.APIFault = ""
		} else if first := c.firstOfError(i); m.APIFault != "" && first != i && !strings.HasPrefix(m.Text, "Failed to save") {
			c.messages[first].APIFault, m.APIFault = m.APIFault, ""
		}
	}
}

// faultBefore reports whether a sync has had an API error by message i.
func (c *cast) faultBefore(i int) bool {
	for ; i >= 0 && !c.messages[i].is(begins); i = c.before(i) {
		if c.messages[i].APIFault != "" {
			return true
		}
	}
	return false
}

// firstOfError is the first of the messages that one error causes.
func (c *cast) firstOfError(i int) int {
	for j := c.before(i); j >= 0 && c.messages[j].is(failing); j = c.before(j) {
		i = j
	}
	return i
}

// before is the index of the previous message in a message's lane, or -1.
func (c *cast) before(i int) int {
	for j := i - 1; j >= 0; j-- {
		if c.messages[j].lane == c.messages[i].lane {
			return j
		}
	}
	return -1
}

// syncStart is the index of the message that began a message's sync, or of the first if the log starts
// within it. In a quiet log it is the message itself.
func (c *cast) syncStart(i int) int {
	first := i
	for j := i; j >= 0; j = c.before(j) {
		if c.messages[j].is(begins) {
			return j
		} else if c.levels[c.messages[j].Sidecar] >= 4 && c.messages[j].Text != ignored {
			first = j
		}
	}
	return first
}

// attemptStart is syncStart, but in a quiet log it goes by the silence before a sync.
func (c *cast) attemptStart(i int) int {
	if c.levels[c.messages[i].Sidecar] >= 4 {
		return c.syncStart(i)
	}
	for j := c.before(i); j >= 0 && c.messages[i].Time-c.messages[j].Time < shortestGap; j = c.before(j) {
		i = j
	}
	return i
}

// syncRest lists the messages from i to the end of its sync.
func (c *cast) syncRest(i int) []int {
	const longest = 24
	rest := []int{i}
	for j := i + 1; j < len(c.messages) && len(rest) < longest; j++ {
		if c.messages[j].lane != c.messages[i].lane {
			continue
		} else if c.messages[j].is(begins) || c.levels[c.messages[i].Sidecar] < 4 {
			break
		}
		rest = append(rest, j)
	}
	return rest
}

func (c *cast) syncAround(i int) []int {
	if around := c.syncRest(c.syncStart(i)); len(around) > 1 {
		return around
	}
	return []int{max(0, c.before(i)), i}
}

// detaches reports whether a message's sync is a detach.
func (c *cast) detaches(i int) bool {
	return slices.ContainsFunc(c.syncAround(i), func(j int) bool { return c.messages[j].is(detaching) })
}

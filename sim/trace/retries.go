package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// retries remembers the failures that a story has told, and counts their repetitions.
type retries struct {
	known map[string]*retry
	// keys holds those of known, by process and action.
	keys map[[2]string][]string
	// pending are those that were repeated since the last line.
	pending []*retry
}

type retry struct {
	last  line
	count int
	// action and code are empty for a line that only echoes a failure.
	action, code string
}

func retryKey(l line, action string) string {
	return join("\x00", l.who, l.what, action, strings.Join(l.result, "\x00"))
}

func (r *retries) knows(l line, action string) bool { return r.known[retryKey(l, action)] != nil }

// count reports whether the line repeats an earlier one, and so needs no telling now.
func (r *retries) count(l line, action, code string) bool {
	key := retryKey(l, action)
	known := r.known[key]
	if known == nil {
		if r.known == nil {
			r.known, r.keys = map[string]*retry{}, map[[2]string][]string{}
		}
		doing := [2]string{l.who, action}
		r.keys[doing] = append(r.keys[doing], key)
		r.known[key] = &retry{last: l, action: action, code: code}
		return false
	}
	if known.count == 0 {
		r.pending = append(r.pending, known)
	}
	known.last = l
	known.count++
	return true
}

// failed reports whether an action has failed since it last succeeded.
func (r *retries) failed(process, action string) bool {
	return len(r.keys[[2]string{process, action}]) > 0
}

// forget makes the next failure of an action that has just succeeded news again.
func (r *retries) forget(process, action string) {
	doing := [2]string{process, action}
	for _, key := range r.keys[doing] {
		delete(r.known, key)
	}
	delete(r.keys, doing)
}

// drain returns a line for each repeated failure, at the time of its last repetition.
// Echoes go untold where the same process's failures are counted.
func (r *retries) drain() []line {
	var lines []line
	for _, repeated := range r.pending {
		l := repeated.last
		if repeated.code == "" && slices.ContainsFunc(r.pending, func(other *retry) bool { return other.code != "" && other.last.who == l.who }) {
			continue
		}
		subject, _, _ := strings.Cut(l.result[0], ": ")
		subject = cmp.Or(repeated.code, subject)
		if repeated.count == 1 {
			l.result = []string{"… once more: " + subject}
		} else {
			l.result = []string{fmt.Sprintf("… %d more times: %s", repeated.count, subject)}
		}
		lines = append(lines, l)
	}
	for _, repeated := range r.pending {
		repeated.count = 0
	}
	r.pending = nil
	slices.SortStableFunc(lines, func(a, b line) int { return a.step - b.step })
	return lines
}

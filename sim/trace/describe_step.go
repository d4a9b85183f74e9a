package trace

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// String gives the step as one line that depends on no other step. Names are whole.
func (s Step) String() string {
	l := s.line()
	var own []Effect
	for _, effect := range s.Effects {
		if s.Kind == CSIRequest && effect.concerns(s.Object) {
			own = append(own, effect)
		} else {
			l.result = append(l.result, effect.describe(nil))
		}
	}
	effects := describeEffects(own, &s)
	switch i := slices.IndexFunc(s.Served, func(served Served) bool { return served.Call == s.N }); {
	case i < 0:
		l.result = append(l.result, effects...)
	case s.Served[i].Failure != nil:
		l.result = append(append(l.result, effects...), s.Served[i].Failure.describe(false))
	default:
		l.result = append(l.result, describeSuccess(&s, s.Served[i].Response, effects, false)...)
	}
	return oneLine(join(": ", join(" ", fmt.Sprintf("#%d", s.N), clock(s.Time), l.who, l.what, l.listing), strings.Join(l.result, ", ")))
}

// String gives "Type Reason: message" on one line.
func (e Event) String() string {
	return oneLine(join(": ", join(" ", e.Type, e.Reason), e.Message))
}

func (s *Step) troubled() bool { return s.Failure != nil || s.Fault }

// action tells one request from another, and is the same for a retry.
func (s *Step) action() string {
	return join(" ", s.Verb, s.Object.String(), nodeID(s.Request))
}

// line tells as much of a step as can be told without knowing the others.
func (s *Step) line() line {
	l := line{step: s.N, time: s.Time, who: s.Process, what: join(" ", s.Verb, s.Object.String())}
	switch s.Kind {
	case APIRequest:
		l.result = s.describeChanges()
	case CSIRequest:
	case APIReply, CSIReply:
		l.result = []string{"hears ok"}
		if s.Failure != nil {
			l.result = []string{"hears " + s.Failure.describe(s.Fault)}
			return l
		}
	case Watch:
		l.what = "sees " + s.Object.String()
		if result := join(" at version ", s.Detail, s.Version); result != "" {
			l.result = []string{result}
		}
	case Pause:
		l.what = "reaches " + l.what
	case Start:
		l.what = "starts"
	case Crash:
		l.what = "crashes"
		if s.Detail != "" {
			// The Failure says the same, followed by a stack.
			l.result = []string{s.Detail}
			return l
		}
	case Freeze:
		l.what = "freezes"
		return l
	case Thaw:
		l.what = "thaws"
	case Time:
		l.what = "time passes"
	case Note:
		first, rest, _ := strings.Cut(s.Detail, "\n")
		l.who, l.what, l.listing = cmp.Or(s.Process, "user"), join(" ", l.what, first), rest
	default:
		l.what = join(" ", string(s.Kind), l.what, s.Detail)
	}
	if s.Failure != nil {
		l.result = append(l.result, s.Failure.describe(s.Fault))
	} else if s.Fault && s.Kind != Crash {
		l.result = append(l.result, "injected")
	}
	return l
}

func (s *Step) describeChanges() []string {
	var phrases []string
	for i, change := range s.Changes {
		// A pod is marked as deleted in the same request that removes it.
		if i+1 < len(s.Changes) && s.Changes[i+1].Object == change.Object && s.Changes[i+1].After == nil {
			continue
		}
		described := describeChange(change, s.Verb)
		if change.Object != s.Object {
			described[0] = change.Object.String() + ": " + described[0]
		}
		phrases = append(phrases, described...)
	}
	switch {
	case len(phrases) > 0 || s.Failure != nil:
		return phrases
	case s.Version != "":
		return []string{"at version " + s.Version}
	case s.Verb == "get" || s.Verb == "list" || s.Verb == "open-watch":
		return []string{"ok"}
	}
	return []string{"no change"}
}

func (f *Failure) describe(injected bool) string {
	text := join(": ", cmp.Or(f.Code, "failed"), plainError(boilerplate.ReplaceAllString(f.Message, "")))
	if injected {
		text = strings.TrimSuffix(text, ": injected fault")
		return "injected " + text
	}
	return text
}

var (
	rpcError = regexp.MustCompile(`rpc error: code = (\w+) desc = `)
	// boilerplate is the part of an error that repeats the code and the object.
	boilerplate = regexp.MustCompile(`^Operation cannot be fulfilled on \S+ "[^"]*": ` +
		`|; please apply your changes to the latest version and try again$` +
		`|^\S+ "[^"]*" (is invalid: (metadata\.finalizers: Forbidden: )?|is forbidden: |not found$|already exists$)` +
		`|^context deadline exceeded$|, found new finalizers \[\]string\{.*\}$`)
)

func plainError(message string) string {
	return rpcError.ReplaceAllString(message, "$1: ")
}

package tracedata

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// Selector matches steps by process, verb and object. Unlike a step number, it keeps its meaning when the order of
// steps changes. Its text form is
//
//	PROCESS VERB [OBJECT] [--reply]
//
// as in "provisioner create pv" or "attacher watch pv/pvc-*". Every word may hold the
// wildcards * and ?. It matches requests, or with --reply their replies.
type Selector struct {
	Process string
	Verb    string
	// An empty part of Object matches anything, except that a name without a namespace is in the default namespace.
	Object Ref
	Reply  bool
}

// ParseSelector reads a selector's text.
func ParseSelector(text string) (Selector, error) {
	var selector Selector
	var words []string
	for word := range strings.FieldsSeq(text) {
		switch {
		case word == "--reply":
			selector.Reply = true
		case strings.HasPrefix(word, "-"):
			return Selector{}, fmt.Errorf("unknown flag %q in %q: a step is PROCESS VERB [OBJECT] [--reply]", word, text)
		default:
			if _, err := path.Match(word, ""); err != nil {
				return Selector{}, fmt.Errorf("bad wildcard in %q", word)
			}
			words = append(words, word)
		}
	}
	if len(words) < 2 || len(words) > 3 {
		return Selector{}, fmt.Errorf(
			"%q is not a step: want PROCESS VERB [OBJECT] [--reply], as in \"provisioner create pv\"", text)
	}
	selector.Process, selector.Verb = words[0], words[1]
	if len(words) == 3 {
		var err error
		if selector.Object, err = ParseRef(words[2]); err != nil {
			return Selector{}, err
		}
	}
	return selector, nil
}

// Selector returns a selector that matches this step, and any other with the same process, verb and object.
func (s *Step) Selector() Selector {
	selector := Selector{Process: s.Process, Verb: s.Verb, Object: Normalize(s.Object), Reply: s.isReply()}
	// A volume id may contain characters that have a meaning in a selector, so those become the wildcard "?".
	selector.Object.Name = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '/' || r == '*' || r == '[' || r == '\\' {
			return '?'
		}
		return r
	}, selector.Object.Name)
	if selector.Object.Name == "" {
		selector.Object.Namespace = ""
	}
	return selector
}

func (s *Step) isReply() bool { return s.Kind == APIReply || s.Kind == CSIReply }

// ParseRef reads KIND, KIND/NAME or KIND/NAMESPACE/NAME.
func ParseRef(text string) (Ref, error) {
	parts := strings.Split(text, "/")
	for _, part := range parts {
		if part == "" || len(parts) > 3 || strings.ContainsFunc(part, unicode.IsSpace) {
			return Ref{}, fmt.Errorf("%q is not an object: want KIND, KIND/NAME or KIND/NAMESPACE/NAME", text)
		}
	}
	ref := Ref{Kind: parts[0]}
	switch len(parts) {
	case 2:
		ref.Name = parts[1]
	case 3:
		ref.Namespace, ref.Name = parts[1], parts[2]
	}
	return ref, nil
}

// Matches reports whether the selector matches the step. No selector matches a note or the passing of time.
func (s Selector) Matches(step *Step) bool {
	if step.Kind == Note || step.Kind == Time || s.Reply != step.isReply() {
		return false
	}
	return glob(s.Verb, step.Verb) && glob(s.Process, step.Process) && s.Object.Matches(step.Object)
}

// Matches treats r as a pattern and reports whether it matches other.
func (r Ref) Matches(other Ref) bool {
	if r.Namespace == "" && r.Name != "" && other.Namespace != "" && other.Namespace != "default" {
		return false
	}
	return glob(r.Kind, other.Kind) && glob(r.Namespace, other.Namespace) &&
		(glob(r.Name, other.Name) || strings.HasPrefix(other.Name, r.Name) && abbreviatedName.MatchString(r.Name))
}

// abbreviatedName matches a generated name as the story shortens it, so that users can paste such a name.
var abbreviatedName = regexp.MustCompile(`^(pvc|csi)-[0-9a-f]{8}[0-9a-f-]*$`)

// String returns the text that ParseSelector reads.
func (s Selector) String() string {
	text := s.Process + " " + s.Verb
	if s.Object.Kind != "" {
		text += " " + s.Object.String()
	}
	if s.Reply {
		text += " --reply"
	}
	return text
}

// glob is path.Match, except that * also matches the slashes that process names and volume ids can contain.
func glob(pattern, text string) bool {
	if pattern == "" || pattern == "*" || pattern == text {
		return true
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return false
	}
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(text, "/", "\x00"))
	return matched
}

package trace

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"unicode"
)

// Selector picks steps by process, verb and object, never by index. Its text is
//
//	PROCESS VERB [OBJECT] [--reply]
//
// as in "provisioner create pv" or "attacher watch pv/pvc-*". Every word may hold the
// wildcards * and ?. It picks requests, and with --reply their replies.
type Selector struct {
	Process string
	Verb    string
	// Object's empty parts match anything, but a name without a namespace means the default one.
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
		return Selector{}, fmt.Errorf("%q is not a step: want PROCESS VERB [OBJECT] [--reply], as in \"provisioner create pv\"", text)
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

// Selector names the step, and the others of its process, verb and object.
func (s *Step) Selector() Selector {
	selector := Selector{Process: s.Process, Verb: s.Verb, Object: s.Object.short(), Reply: s.Kind == APIReply || s.Kind == CSIReply}
	// A volume's id can hold anything, and a selector's text cannot.
	selector.Object.Name = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune(`/*[\`, r) {
			return '?'
		}
		return r
	}, selector.Object.Name)
	if selector.Object.Name == "" {
		selector.Object.Namespace = ""
	}
	return selector
}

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

// Matches reports whether the selector picks the step.
func (s Selector) Matches(step *Step) bool {
	if step.Kind == Note || step.Kind == Time || s.Reply != (step.Kind == APIReply || step.Kind == CSIReply) {
		return false
	}
	return glob(s.Verb, step.Verb) && glob(s.Process, step.Process) && s.Object.Matches(step.Object)
}

// Matches reports whether r, read as a pattern, covers other.
func (r Ref) Matches(other Ref) bool {
	if r.Namespace == "" && r.Name != "" && other.Namespace != "" && other.Namespace != "default" {
		return false
	}
	return glob(r.Kind, other.Kind) && glob(r.Namespace, other.Namespace) &&
		(glob(r.Name, other.Name) || strings.HasPrefix(other.Name, r.Name) && shortened.MatchString(r.Name))
}

// shortened is a generated name as the story prints it.
var shortened = regexp.MustCompile(`^(pvc|csi)-[0-9a-f]{8}[0-9a-f-]*$`)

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

// glob lets * cross the slashes that process names and volume ids can hold.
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

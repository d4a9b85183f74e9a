package kubelets

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// firstDifferences compares a recording with the model's play of it. It stops at the first step that differs, because
// the two kubelets may be in different states from there on. The place holds the actions up to that step.
func firstDifferences(real, simulated sequence) (place string, differences []compare.Difference) {
	for i, step := range real.Steps {
		if differences = real.differences(step.observation, simulated.Steps[i].observation); len(differences) > 0 {
			return fmt.Sprintf("%s (%s), after %s", real.name(), real.setting(), strings.Join(real.actions()[:i+1], ", ")), differences
		}
	}
	return real.name(), nil
}

// setting sums up what most often bears on a difference.
func (s sequence) setting() string {
	var words []string
	if !s.Driver.Attaches {
		words = append(words, "no attach")
	}
	if !s.Driver.Stages {
		words = append(words, "no stage")
	}
	if s.Driver.Republishes {
		words = append(words, "republish")
	}
	for _, v := range s.Volumes {
		word := v.Name + " " + string(v.Access)
		if v.Block {
			word += " block"
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

// differences compares two observations. It compares the fields of a volume's calls only if the calls are the same.
func (s sequence) differences(real, simulated observation) []compare.Difference {
	theirs, ours := s.stateFacts(real), s.stateFacts(simulated)
	for _, v := range append([]volume{{Name: noVolume}}, s.Volumes...) {
		path, realCalls, simulatedCalls := "calls for "+v.Name, s.ordered(real, v.Name), s.ordered(simulated, v.Name)
		theirs[path], ours[path] = summary(realCalls), summary(simulatedCalls)
		if theirs[path] != ours[path] {
			continue
		}
		for i, c := range realCalls {
			path := fmt.Sprintf("call %d for %s, %s: ", i+1, v.Name, c.Call)
			addFields(theirs, path, c)
			addFields(ours, path, simulatedCalls[i])
		}
	}
	return compare.Differences(theirs, ours)
}

func summary(calls []call) string {
	var words []string
	for _, c := range calls {
		words = append(words, c.Call)
	}
	return strings.Join(words, ", ")
}

func addFields(facts compare.Facts, path string, c call) {
	for field := range strings.FieldsSeq(c.Fields) {
		name, value, _ := strings.Cut(field, "=")
		facts[path+name] = value
	}
}

var (
	podUID            = regexp.MustCompile(`<uid-\w>`)
	podWithTwoVolumes = regexp.MustCompile(`^pod \w (v1\S* v2|v2\S* v1)`)
	tokenNumber       = regexp.MustCompile(`number=\d+,`)
)

// ordered gives a volume's calls without what a real kubelet leaves to the order of a map: which of the volume's pods
// it publishes or unpublishes for first, and through which of them it expands the volume.
func (s sequence) ordered(seen observation, volume string) []call {
	calls := slices.Clone(seen.Calls[volume])
	method := func(c call) string { return strings.Fields(c.Call)[0] }
	for start, end := 0, 0; start < len(calls); start = end {
		for end < len(calls) && method(calls[end]) == method(calls[start]) {
			end++
		}
		if name := method(calls[start]); name == publish || name == unpublish {
			slices.SortStableFunc(calls[start:end], func(a, b call) int {
				return cmp.Compare(strings.Fields(a.Call)[1], strings.Fields(b.Call)[1])
			})
		}
	}
	for i, c := range calls {
		if method(c) == expand && len(s.users(volume)) > 1 {
			calls[i].Fields = podUID.ReplaceAllString(c.Fields, "<uid>")
		}
		// Two mounts that start together each fetch a token, unless one of them is first by chance.
		if slices.ContainsFunc(s.actions(), podWithTwoVolumes.MatchString) {
			calls[i].Fields = tokenNumber.ReplaceAllString(calls[i].Fields, "")
		}
	}
	if s.Driver.Republishes {
		return oneRepublish(calls)
	}
	return calls
}

// oneRepublish keeps two of several equal publishes in a row. The start of a pod's sandbox and that of its container make
// a real kubelet sync the pod once or twice, and each sync publishes again.
func oneRepublish(calls []call) (kept []call) {
	for i, c := range calls {
		succeeded := strings.HasPrefix(c.Call, publish) && strings.HasSuffix(c.Call, " OK")
		if !succeeded || i < 2 || c != calls[i-1] || c != calls[i-2] {
			kept = append(kept, c)
		}
	}
	return kept
}

// stateFacts pools the Events of pods that share a volume, because an Event about the volume goes to whichever of them
// the kubelet met first.
func (s sequence) stateFacts(seen observation) compare.Facts {
	facts := compare.Facts{}
	maps.Copy(facts, seen.State)
	for object, events := range seen.Events {
		shares := func(v volume) bool { return len(s.users(v.Name)) > 1 && slices.Contains(s.users(v.Name), object) }
		for _, event := range events {
			if slices.ContainsFunc(s.Volumes, shares) {
				facts["event of a pod that shares a volume: "+podUID.ReplaceAllString(event, "<uid>")] = "recorded"
			} else {
				facts["event of "+object+": "+event] = "recorded"
			}
		}
	}
	return facts
}

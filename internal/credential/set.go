// Package credential knows what a credential is, and keeps credentials out of what csisim writes.
//
// A credential is a value of a Secret, the value of a container's env variable, or a password-like entry of
// mount options, parameters or volume attributes. In objects and CSI messages it is found by its place, and a
// numbered placeholder replaces it, so that equal values stay equal and the checks judge as they would with
// the values. In free text, such as a driver's error, it is found by its value.
package credential

import (
	"strconv"
	"strings"
	"sync"

	"github.com/csisim/csisim/sim/trace"
)

// Stripped is the placeholder of a credential. A second value of the same key is Stripped + "2", and so on.
const Stripped = "***stripped***"

// The places of credentials, besides a Secret, whose place is its reference.
const (
	inEnv          = "env"
	inArguments    = "args"
	inMountOptions = "mountOptions"
	inParameters   = "parameters"
	inAttributes   = "volumeAttributes"
	inAttachment   = "attachmentMetadata"
	inOtherFields  = "other fields"
)

// slot is a key in a kind of place, such as "password" in mount options.
type slot struct{ place, key string }

func (at slot) reachesDriver() bool {
	return at.place != inEnv && at.place != inArguments && at.place != inOtherFields
}

// numbering holds the values that a slot has had.
type numbering struct {
	numbers map[string]int
	values  map[int]string
	// highest counts placeholders too, so that no new value gets the number of one.
	highest int
	latest  string
}

// Set is the credentials that one run has met. Its zero value is ready, and it is safe for concurrent use.
type Set struct {
	mutex sync.Mutex
	slots map[slot]*numbering
	// spellings holds the ways in which a text may show a credential, by their first byte.
	spellings map[byte][]*spelling
	spelled   map[string]*spelling
	// names are those of objects and processes, which every story shows.
	names  []string
	isName map[string]bool
	// given is the Set of an earlier run, from which Restore takes values.
	given *Set

	// latest holds each object of the trace as it was last written, which the next change has as its Before.
	latest    map[trace.Ref]strippedObject
	templates map[string][]byte
	// firstInformed is the number of the first step that was stripped of all spellings, and spellingsThen counts those.
	firstInformed, spellingsThen int
}

func placeholder(number int) string {
	if number == 1 {
		return Stripped
	}
	return Stripped + strconv.Itoa(number)
}

func parsePlaceholder(value string) (number int, ok bool) {
	digits, ok := strings.CutPrefix(value, Stripped)
	if !ok || digits == "" {
		return 1, ok
	}
	number, err := strconv.Atoi(digits)
	return number, err == nil
}

// hide notes a credential, and gives its placeholder.
func (s *Set) hide(at slot, value string) string {
	if _, isPlaceholder := parsePlaceholder(value); !isPlaceholder && s.slots[at].numberOf(value) == 0 {
		s.learnSpellings(at, value)
	}
	return s.number(at, value)
}

// hideCopy gives a placeholder for a value that is no credential by its place, if it contains one.
func (s *Set) hideCopy(at slot, value string) string {
	if s.slots[at].numberOf(value) == 0 && s.withoutKnown(value, byKubernetes) == value {
		return value
	}
	return s.number(at, value)
}

func (s *Set) number(at slot, value string) string {
	if value == "" {
		return ""
	}
	if s.slots == nil {
		s.slots = map[slot]*numbering{}
	}
	n := s.slots[at]
	if n == nil {
		n = &numbering{numbers: map[string]int{}, values: map[int]string{}}
		s.slots[at] = n
	}
	if number, ok := parsePlaceholder(value); ok {
		// Where a driver needs the value, the one that is given is to get this very number.
		if !at.reachesDriver() {
			n.highest = max(n.highest, number)
		}
		return value
	}
	if n.numbers[value] == 0 {
		n.highest++
		n.numbers[value], n.values[n.highest], n.latest = n.highest, value, value
	}
	return placeholder(n.numbers[value])
}

func (n *numbering) numberOf(value string) int {
	if n == nil {
		return 0
	}
	return n.numbers[value]
}

// noteNames says that some words are names. A credential that happens to be a name, or part of one, stays in
// free text: the name is shown anyway, and cutting it out would only tell that it is the credential.
func (s *Set) noteNames(names ...string) {
	if s.isName == nil {
		s.isName = map[string]bool{}
	}
	for _, name := range names {
		if !s.isName[name] {
			s.isName[name], s.names = true, append(s.names, name)
		}
	}
}

// Package credential keeps credentials out of what csisim writes.
//
// A credential is a value of a Secret, the value of a container's env variable, or a password-like entry of mount
// options, parameters or volume attributes. In objects and CSI messages it is found by the field that holds it. A
// numbered placeholder replaces it, so that equal values stay equal and the checks reach the same verdict as with the
// real values. In free text, such as a driver's error, it is found by its value.
package credential

import (
	"strconv"
	"strings"
	"sync"

	"github.com/csisim/csisim/sim/trace"
)

// Stripped is the placeholder of a credential. A second value of the same key is Stripped + "2", and so on.
const Stripped = "***stripped***"

// These are the kinds of place that hold credentials. For a Secret, the place is the Secret's reference.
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
	// highest is the highest number in use. It counts placeholders that came as input too, so that no new value gets
	// the number of one.
	highest int
	latest  string
}

// Set holds the credentials that one run has seen. Its zero value is ready to use, and it is safe for concurrent use.
type Set struct {
	mutex sync.Mutex
	slots map[slot]*numbering
	// The patterns are the forms in which a text may show a credential. They are indexed by their first byte and by
	// their text.
	patternsByFirstByte map[byte][]*pattern
	patterns            map[string]*pattern
	// names are those of objects and processes, which all output shows anyway.
	names  []string
	isName map[string]bool
	// earlierRun is the Set from which Restore takes values.
	earlierRun *Set

	// latest holds each object of the trace as it was last written, which the next change has as its Before.
	latest    map[trace.Ref]strippedObject
	templates map[string][]byte
	// lastGrowthStep is the number of the latest step at which the set of patterns had grown, and patternsAtLastGrowth
	// is its size then. The steps before that one were stripped with fewer patterns.
	lastGrowthStep, patternsAtLastGrowth int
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

// hide remembers a credential, and gives its placeholder.
func (s *Set) hide(at slot, value string) string {
	if _, isPlaceholder := parsePlaceholder(value); !isPlaceholder && s.slots[at].numberOf(value) == 0 {
		s.learnPatterns(at, value)
	}
	return s.number(at, value)
}

// hideCopy is for a field that is not a credential by itself. It gives a placeholder if the value contains a known
// credential, and otherwise the value.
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
		// If a driver needs the value, the user has to supply it, and it must then get this same number. So the number
		// is not reserved.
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

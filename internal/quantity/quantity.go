// Package quantity keeps from apimachinery such quantities as 1e999999999, which it takes minutes to round or compare.
package quantity

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
)

// ErrLimit names the limit.
var ErrLimit = errors.New("a quantity may have at most 99 digits in a row, and an exponent of at most 999")

var beyond = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}|\d{100}`)

// Parse is resource.ParseQuantity, within the limit.
func Parse(text string) (resource.Quantity, error) {
	if beyond.MatchString(text) {
		return resource.Quantity{}, ErrLimit
	}
	return resource.ParseQuantity(text)
}

// Suspect reports whether some part of data would be beyond the limit, were it a quantity.
func Suspect(data []byte) bool { return beyond.Match(data) }

// Check refuses an object, in JSON or protobuf, that has a quantity beyond the limit. A UID or a commit can
// look like one, and only the decoder knows which strings are quantities. So it is given a copy in which
// each suspect is misspelt. Its other complaints are left for the real decoding to make.
func Check(data []byte, decode func([]byte) error) error {
	suspects := beyond.FindAllIndex(data, -1)
	if suspects == nil {
		return nil
	}
	misspelt := slices.Clone(data)
	for _, suspect := range suspects {
		// This keeps the length, which protobuf needs, and leaves base64 valid.
		misspelt[suspect[1]-1] = 'x'
	}
	if json.Valid(data) && !json.Valid(misspelt) {
		return ErrLimit // The suspect is a number without quotes.
	}
	if err := decode(misspelt); errors.Is(err, resource.ErrFormatWrong) {
		return fmt.Errorf("%w; %w", ErrLimit, err)
	}
	return nil
}

package compare

import (
	"bytes"
	"encoding/json"
)

// Encode gives a value in the form in which recordings are stored: indented JSON, so that a diff shows the field that
// changed, and without HTML escapes, so that placeholders such as "<now>" can be read.
func Encode[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.Bytes(), err
}

package manifest

import (
	"bytes"
	"errors"

	"github.com/csisim/csisim/internal/text"
)

var newline = []byte("\n")

// readText is text.Read with errors in the form "FILE:LINE: cause".
func readText(data []byte, at Source) ([]byte, error) {
	content, err := text.Read(data)
	if unreadable, ok := errors.AsType[*text.Error](err); ok {
		return nil, at.errorf(unreadable.Line, "%s", unreadable.Cause)
	}
	return content, err
}

// lineAt returns the number of the line that holds a byte offset.
func lineAt(content []byte, offset int) int {
	return 1 + bytes.Count(content[:offset], newline)
}

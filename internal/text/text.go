// Package text turns the bytes of a user's file into UTF-8 text.
package text

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r in UTF-8. Input that starts with a byte-order mark is decoded as that mark says, and
// the mark is dropped; PowerShell's > writes such files, in UTF-16 or UTF-8. All other input passes through unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// MaxSize is the size in bytes of the largest file that Read accepts.
const MaxSize = 32 << 20

// Error says why a file cannot be read as text.
type Error struct {
	// Line counts from 1.
	Line  int
	Cause string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// GzipMagic starts every file that gzip writes.
const GzipMagic = "\x1f\x8b"

const byteOrderMark = "\ufeff"

var newline = []byte("\n")

// Decode is NewReader for a whole file, which may hold bytes that are not text. A carriage return becomes "\n" if the file has
// no other line ends. An error is an *Error.
func Decode(data []byte) ([]byte, error) {
	switch {
	case len(data) > MaxSize:
		return nil, &Error{1, fmt.Sprintf("the file is larger than the limit of %d MiB", MaxSize>>20)}
	case bytes.HasPrefix(data, []byte(GzipMagic)):
		return nil, &Error{1, "the file is compressed; unpack it with gunzip"}
	}
	decoded, err := io.ReadAll(NewReader(bytes.NewReader(data)))
	if err != nil {
		return nil, &Error{1, err.Error()}
	}
	if !bytes.Contains(decoded, newline) {
		decoded = bytes.ReplaceAll(decoded, []byte("\r"), newline)
	}
	return decoded, nil
}

// Read is Decode for a manifest or a script. It also checks that the result is text, and ends its lines with "\n". Every
// line keeps its number.
func Read(data []byte) ([]byte, error) {
	decoded, err := Decode(data)
	if err != nil {
		return nil, err
	}
	// The decoder does not fail on half a character. It puts a replacement character in its place.
	if replacement := []byte(string(utf8.RuneError)); bytes.HasSuffix(decoded, replacement) && !bytes.HasSuffix(data, replacement) {
		line := 1 + bytes.Count(decoded, newline)
		return nil, &Error{line, "the UTF-16 text ends in the middle of a character; save the file as UTF-8"}
	}
	text := make([]byte, 0, len(decoded))
	number := 0
	for line := range bytes.Lines(decoded) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &Error{number, "this is not UTF-8 text, or UTF-16 text with a byte-order mark; save the file as UTF-8"}
		}
		// Files that were joined with cat have a byte-order mark at the start of each part.
		line, ended := bytes.CutSuffix(bytes.TrimLeft(line, byteOrderMark), newline)
		text = append(text, bytes.TrimRight(line, "\r")...)
		if ended {
			text = append(text, '\n')
		}
	}
	return text, nil
}

package manifest

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

var newline = []byte("\n")

// Decode turns a text file, as any editor or shell saves it, into UTF-8 with
// "\n" line ends and no byte-order marks. Lines keep their numbers.
func Decode(data []byte, at Source) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, at.errorf(1, "the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text := []byte(string(utf16.Decode(units)))
		if len(data)%2 != 0 {
			return nil, at.errorf(lineAt(text, len(text)), "the UTF-16 text ends in the middle of a character; save the file as UTF-8")
		}
		data = text
	}
	if !bytes.Contains(data, newline) {
		data = bytes.ReplaceAll(data, []byte("\r"), newline)
	}
	text := make([]byte, 0, len(data))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, at.errorf(number, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
		}
		// Files joined with cat have a mark at the start of each.
		line, ended := bytes.CutSuffix(bytes.TrimLeft(line, byteOrderMark), newline)
		text = append(text, bytes.TrimRight(line, "\r")...)
		if ended {
			text = append(text, '\n')
		}
	}
	return text, nil
}

// utf16Order recognises UTF-16 by its mark or by a first character in ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

// lineAt gives the number of the line that holds a byte offset.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:offset], newline)
}

package podlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine caps a line, and an entry that is joined from several.
const maxLine = 1 << 20

// line is a line of the input, with what its prefixes said once they are off its text.
type line struct {
	number int
	text   string
	// capped marks a line that was longer than maxLine, and unended one without a newline, which may have been cut off.
	capped, unended bool
	// origin is "pod/container" or the like, and stamp is a time in RFC 3339.
	origin, stamp string
	// pipe is a container runtime's stdout or stderr, on which a partial line goes on in the next.
	pipe    string
	partial bool
}

// readLines undoes compression and encoding.
func readLines(in io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		raw := bufio.NewReaderSize(in, 64<<10)
		magic, err := raw.Peek(2)
		if err != nil && !errors.Is(err, io.EOF) {
			yield(line{}, fmt.Errorf("line 1: %w", err))
			return
		}
		in, zipped := io.Reader(raw), string(magic) == "\x1f\x8b"
		if zipped {
			if in, err = gzip.NewReader(raw); err != nil {
				yield(line{}, fmt.Errorf("line 1: the gzip header is damaged: %w", err))
				return
			}
		}
		text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 64<<10)
		var buffer []byte
		for number := 1; ; number++ {
			l := line{number: number}
			buffer, l.capped, err = readLine(text, buffer[:0])
			switch {
			case zipped && errors.Is(err, io.ErrUnexpectedEOF):
				// The archive was cut off, and this line with it.
				return
			case errors.Is(err, io.EOF) || zipped && errors.Is(err, gzip.ErrHeader):
				// The second is padding after the archive.
				l.unended = true
			case err != nil:
				yield(line{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			l.text = string(bytes.TrimRight(buffer, "\r\n"))
			if !yield(l, nil) || l.unended {
				return
			}
		}
	}
}

func readLine(in *bufio.Reader, buffer []byte) (text []byte, capped bool, err error) {
	for {
		piece, err := in.ReadSlice('\n')
		if bytes.IndexByte(piece, 0) >= 0 {
			// A file that was truncated under its writer starts with a run of these.
			piece = bytes.ReplaceAll(piece, []byte{0}, nil)
		}
		room := maxLine - len(buffer)
		capped = capped || len(piece) > room
		buffer = append(buffer, piece[:min(room, len(piece))]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return buffer, capped, err
		}
	}
}

package podlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/csisim/csisim/internal/text"
)

// maxLine caps a line, and an entry that is joined from several.
const maxLine = 1 << 20

// line is a line of the input. As its prefixes are removed from text, what they say goes into the other fields.
type line struct {
	number int
	text   string
	// capped marks a line that was longer than maxLine. unended marks one without a newline, which may have been cut
	// off.
	capped, unended bool
	// origin names the container, as in "pod/container". stamp is a timestamp in RFC 3339.
	origin, stamp string
	// stream is "stdout" or "stderr" if a container runtime wrote the line. A partial line continues in the next line
	// of the same stream.
	stream  string
	partial bool
	// width is the length of the line as it was shown.
	width int
	// collected marks a line from a log collector's record. source and severe are what that record has of klog's header.
	collected, severe bool
	source            string
}

// readLines decompresses and decodes the input, and splits it into lines.
func readLines(in io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		raw := bufio.NewReaderSize(in, 64<<10)
		magic, err := raw.Peek(2)
		if err != nil && !errors.Is(err, io.EOF) {
			yield(line{}, fmt.Errorf("line 1: %w", err))
			return
		}
		in, zipped := io.Reader(raw), string(magic) == text.GzipMagic
		if zipped {
			if in, err = gzip.NewReader(raw); err != nil {
				yield(line{}, fmt.Errorf("line 1: the gzip header is damaged: %w", err))
				return
			}
		}
		decoded := bufio.NewReaderSize(text.NewReader(in), 64<<10)
		var buffer []byte
		for number := 1; ; number++ {
			l := line{number: number}
			buffer, l.capped, err = readLine(decoded, buffer[:0])
			switch {
			case zipped && errors.Is(err, io.ErrUnexpectedEOF):
				// The archive was cut off, and this line with it.
				return
			case errors.Is(err, io.EOF) || zipped && errors.Is(err, gzip.ErrHeader):
				// gzip.ErrHeader here means that there is padding after the archive.
				l.unended = true
			case err != nil:
				yield(line{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			l.text = string(bytes.TrimRight(buffer, "\r\n"))
			// A file with no newline at all may end its lines with a carriage return.
			for number == 1 && l.unended && strings.Contains(l.text, "\r") {
				first := line{number: l.number}
				first.text, l.text, _ = strings.Cut(l.text, "\r")
				l.number++
				if !yield(first, nil) {
					return
				}
			}
			if !yield(l, nil) || l.unended {
				return
			}
		}
	}
}

func readLine(in *bufio.Reader, buffer []byte) (data []byte, capped bool, err error) {
	for {
		piece, err := in.ReadSlice('\n')
		if bytes.IndexByte(piece, 0) >= 0 {
			// A file that was truncated while a process was writing to it starts with a run of NUL bytes.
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

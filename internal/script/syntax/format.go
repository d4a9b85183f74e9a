package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/tools/txtar"

	"github.com/csisim/csisim/internal/manifest"
)

// Format writes a script that Parse reads back with the same words, comments and
// files, or says why there is none. It ignores line numbers. As in any script,
// files become UTF-8 with "\n" after every line, and a comment of several lines
// reads back as one paragraph.
func Format(s *Script) ([]byte, error) {
	archive := &txtar.Archive{Comment: formatLines(s.Lines)}
	if len(s.Lines) > 0 && len(s.Files) > 0 {
		archive.Comment = append(archive.Comment, '\n')
	}
	for _, file := range s.Files {
		data, err := formatFile(file)
		if err != nil {
			return nil, err
		}
		archive.Files = append(archive.Files, txtar.File{Name: file.Name, Data: data})
	}
	text := txtar.Format(archive)
	// Near the start, Parse could take such bytes for a sign of UTF-16.
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("a script can hold only UTF-8 text, without NUL characters")
	}
	if _, err := Parse(s.File, text); err != nil {
		return nil, fmt.Errorf("the script could not be read back: %w", err)
	}
	return text, nil
}

func formatLines(lines []Line) []byte {
	var text []byte
	for _, line := range lines {
		if len(line.Words) > 0 {
			text = append(text, formatCommand(line.Words)+"\n"...)
			continue
		}
		// The empty line keeps two paragraphs apart.
		if len(text) > 0 {
			text = append(text, '\n')
		}
		for comment := range strings.Lines(line.Comment) {
			text = append(text, strings.TrimSpace("# "+comment)+"\n"...)
		}
	}
	return text
}

func formatCommand(words []string) string {
	written := make([]string, len(words))
	for i, word := range words {
		written[i] = Quote(word)
	}
	if startsWithDash(words[0]) {
		written[0] = quoted(words[0])
	}
	return strings.Join(written, " ")
}

func formatFile(file File) ([]byte, error) {
	if file.Name == "" || file.Name != strings.TrimSpace(file.Name) || strings.Contains(file.Name, "\n") {
		return nil, fmt.Errorf("%q cannot be the name of a file in a script", file.Name)
	}
	data, err := manifest.Decode(file.Data, manifest.Source{File: file.Name})
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if isMarker(line) {
			return nil, fmt.Errorf("%s:%d: a file in a script cannot hold the marker line %q", file.Name, number, bytes.TrimSpace(line))
		}
	}
	return data, nil
}

package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/tools/txtar"
)

// Format writes a script so that Parse reads back the same words, comments and files, and returns an error if that
// is impossible. It ignores line numbers. Files are converted to UTF-8 with "\n" line ends, and a comment of
// several lines reads back as one paragraph.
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
	// Parse would reject these too, but with advice about saving a file.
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
	data, err := readText(file.Name, file.Data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if isMarker(line) {
			return nil, fmt.Errorf("%s:%d: a file in a script cannot hold the marker line %q",
				file.Name, number, bytes.TrimSpace(line))
		}
	}
	return data, nil
}

// Package syntax parses and formats scenario scripts, without knowing what their commands mean. A script is a txtar
// archive: it has commands at the top, one on each line, and named files below them.
package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/csisim/csisim/internal/text"
)

const (
	maxLines       = 100_000 // counts commands and paragraphs of comments
	maxFiles       = 100_000
	maxCommandSize = 1 << 20
)

// Script is a parsed script.
type Script struct {
	// File is the script's name in errors.
	File  string
	Lines []Line
	Files []File
	// index maps the name of each file that Parse read to its position in Files.
	index map[string]int
}

// Lookup finds a file by name. It knows only the files that Parse read, and not those added since.
func (s *Script) Lookup(name string) (File, bool) {
	if at, found := s.index[name]; found {
		return s.Files[at], true
	}
	return File{}, false
}

// Line is a command, or a block of consecutive comment lines.
type Line struct {
	// Number counts from 1. For a block of comments it is the number of the first line.
	Number int
	// Words has the command and its arguments, without their quotes.
	Words []string
	// Comment has the block of comments as one paragraph. It is set only if Words is empty.
	Comment string
}

// File is a file below the commands.
type File struct {
	Name string
	Data []byte
	// Line is the number of the script's lines that precede Data.
	Line int
}

// Parse reads a script. Its errors have the form "FILE:LINE: cause".
func Parse(file string, data []byte) (*Script, error) {
	text, err := readText(file, data)
	if err != nil {
		return nil, err
	}
	s := &Script{File: file}
	if err := s.countFiles(text); err != nil {
		return nil, err
	}
	archive := txtar.Parse(trimMarkers(text))
	if err := s.readCommands(string(archive.Comment)); err != nil {
		return nil, err
	}
	if err := s.readFiles(archive.Files, bytes.Count(archive.Comment, []byte("\n"))); err != nil {
		return nil, err
	}
	return s, nil
}

// readText is text.Read with errors in the form "FILE:LINE: cause".
func readText(file string, data []byte) ([]byte, error) {
	content, err := text.Read(data)
	if unreadable, ok := errors.AsType[*text.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", file, unreadable.Line, unreadable.Cause)
	}
	return content, err
}

func (s *Script) errorAt(number int, cause error) error {
	return fmt.Errorf("%s:%d: %w", s.File, number, cause)
}

func (s *Script) countFiles(text []byte) error {
	number, files := 0, 0
	for line := range bytes.Lines(text) {
		number++
		if isMarker(line) {
			files++
		}
		if files > maxFiles {
			return s.errorAt(number, fmt.Errorf("more files than the limit of %d", maxFiles))
		}
	}
	return nil
}

func (s *Script) readCommands(text string) error {
	var paragraph []string
	start := 0
	endParagraph := func() {
		if len(paragraph) > 0 {
			s.Lines = append(s.Lines, Line{Number: start, Comment: strings.Join(paragraph, " ")})
		}
		paragraph, start = nil, 0
	}
	number := 0
	for line := range strings.SplitSeq(text, "\n") {
		number++
		line = strings.Trim(line, blanks)
		if len(s.Lines) >= maxLines && line != "" {
			return s.errorAt(number, fmt.Errorf("more commands than the limit of %d", maxLines))
		}
		if strings.HasPrefix(line, "#") {
			if start == 0 {
				start = number
			}
			if comment := strings.TrimSpace(strings.TrimLeft(line, "#")); comment != "" {
				paragraph = append(paragraph, comment)
			}
			continue
		}
		endParagraph()
		if line == "" {
			continue
		}
		if len(line) > maxCommandSize {
			return s.errorAt(number, fmt.Errorf("the command is longer than the limit of %d MiB", maxCommandSize>>20))
		}
		if err := checkCommandStart(line); err != nil {
			return s.errorAt(number, err)
		}
		words, err := split(line)
		if err != nil {
			return s.errorAt(number, err)
		}
		s.Lines = append(s.Lines, Line{Number: number, Words: words})
	}
	endParagraph()
	return nil
}

// readFiles adds the files. number is the count of lines before the first file marker.
func (s *Script) readFiles(files []txtar.File, number int) error {
	s.index = map[string]int{}
	for _, file := range files {
		number++
		if first, seen := s.Lookup(file.Name); seen {
			return s.errorAt(number, fmt.Errorf("duplicate file %q, first on line %d", file.Name, first.Line))
		}
		s.index[file.Name] = len(s.Files)
		s.Files = append(s.Files, File{Name: file.Name, Data: file.Data, Line: number})
		for line := range bytes.Lines(file.Data) {
			number++
			if err := checkFileLine(line); err != nil {
				return s.errorAt(number, err)
			}
		}
	}
	return nil
}

// Package syntax reads and writes the syntax of scenario scripts, and knows
// nothing of what they mean. A script is a txtar archive: commands on top, one
// a line, and named files below.
package syntax

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/tools/txtar"

	"github.com/csisim/csisim/internal/manifest"
)

const (
	maxLines       = 100_000 // of commands and paragraphs
	maxFiles       = 100_000
	maxCommandSize = 1 << 20
)

// Script is a parsed script.
type Script struct {
	// File is the script's name in errors.
	File  string
	Lines []Line
	Files []File
	// index has the place in Files of each file that Parse read.
	index map[string]int
}

// Held finds a file of a script that was parsed.
func (s *Script) Held(name string) (File, bool) {
	if at, held := s.index[name]; held {
		return s.Files[at], true
	}
	return File{}, false
}

// Line is a command, or a run of whole-line comments.
type Line struct {
	// Number counts from 1. For a run of comments it is that of the first.
	Number int
	// Words has the command and its arguments, without their quotes.
	Words []string
	// Comment has the run of comments as one paragraph, when there are no Words.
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
	text, err := manifest.Decode(data, manifest.Source{File: file})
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

// readFiles takes the files that follow the given number of lines.
func (s *Script) readFiles(files []txtar.File, number int) error {
	s.index = map[string]int{}
	for _, file := range files {
		number++
		if first, seen := s.Held(file.Name); seen {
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

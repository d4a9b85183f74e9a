package script

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/script/syntax"
	"github.com/csisim/csisim/internal/suggest"
)

// placedError already names the file and line at fault, which are not the command's.
type placedError struct{ error }

// Manifests reads a file that a command names, once.
func (s *Script) Manifests(name string) (objects []manifest.Object, err error) {
	if s.used[name] != nil {
		return s.used[name], nil
	}
	if file, held := s.Source.Lookup(name); held {
		objects, err = s.readHeld(file)
	} else {
		objects, err = s.readBeside(name)
	}
	s.used[name], s.Named = objects, append(s.Named, objects...)
	return objects, err
}

func (s *Script) readHeld(file syntax.File) ([]manifest.Object, error) {
	if objects := s.parsed[string(file.Data)]; objects != nil {
		return objects, nil
	}
	objects, err := manifest.Parse(file.Data, manifest.Source{File: s.Source.File, Line: file.Line})
	if err != nil {
		return nil, placedError{err}
	}
	s.parsed[string(file.Data)] = objects
	return objects, nil
}

func (s *Script) readBeside(name string) (objects []manifest.Object, err error) {
	beside := name
	if !filepath.IsAbs(name) {
		beside = filepath.Join(s.Folder, name)
	}
	if _, err := os.Stat(beside); errors.Is(err, fs.ErrNotExist) {
		var held []string
		for _, file := range s.Source.Files {
			held = append(held, file.Name)
		}
		return nil, fmt.Errorf("no file %q in the script or next to it%s", name, suggest.DidYouMean(name, held))
	}
	if objects, err = manifest.Load(beside); err != nil {
		return nil, placedError{err}
	}
	files, err := manifest.Files(beside)
	s.beside, s.inputs = append(s.beside, objects...), append(s.inputs, files...)
	return objects, err
}

// SplitFiles takes the files out of a command.
func SplitFiles(words []string) (rest, files []string) {
	command, _ := commandNamed(words[0])
	if command.files == noFiles {
		return words, nil
	}
	flags := command.flags()
	if flags.Parse(words[1:]) != nil {
		return words, nil
	}
	files, _ = flags.GetStringArray("filename") // Every command with files has it.
	if command.files == filesInFlagAndArguments {
		rest, files = words[:1:1], append(files, flags.Args()...)
	} else if len(files) == 0 {
		return words, nil
	} else {
		rest = append(words[:1:1], flags.Args()...)
	}
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for _, value := range values {
			if flag.Name != "filename" {
				rest = append(rest, "--"+flag.Name+"="+value)
			}
		}
	})
	return rest, files
}

// WithFiles is the inverse of SplitFiles.
func WithFiles(words, files []string) []string {
	words = slices.Clone(words)
	for _, file := range files {
		if command, _ := commandNamed(words[0]); command.files != filesInFlagAndArguments || strings.HasPrefix(file, "-") {
			words = append(words, "-f")
		}
		words = append(words, file)
	}
	return words
}

// Package output writes the files that a user asks for, and keeps them from replacing anything of value.
//
// Each file ends with a checksum of itself. That is how a later run knows its own, unedited output, which
// it may replace. Any other file needs --force, and an input of the same command is never replaced.
package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/csisim/csisim/internal/atomicfile"
)

// Guard holds what decides whether one command may replace a file.
type Guard struct {
	Force bool
	// NoForceFlag is set where the user has no way to set Force, as in a Go test.
	NoForceFlag bool
	// Inputs are the files that the command reads.
	Inputs []string
}

// Check reports why a flag's file could not be written. It is for before the work, which may take an hour.
// An empty path stands for a flag that was not given.
func (g Guard) Check(flag, path string, format Format) error {
	if path == "" {
		return nil
	}
	err := g.mayReplace(path, format)
	if err == nil {
		err = probe(path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// Write writes a file whole or not at all. It looks at the old file again, which may have changed since Check.
func (g Guard) Write(path string, format Format, fill func(io.Writer) error) error {
	if err := g.mayReplace(path, format); err != nil {
		return err
	}
	return atomicfile.Write(path, format.mode, func(w io.Writer) error {
		var content bytes.Buffer
		if err := fill(&content); err != nil {
			return err
		}
		_, err := w.Write(format.withChecksum(content.Bytes()))
		return err
	})
}

func (g Guard) mayReplace(path string, format Format) error {
	old, err := os.Stat(path)
	switch {
	case err != nil:
		return nil // There is nothing to lose, and writing will say what is wrong with the path.
	case old.IsDir():
		return fmt.Errorf("cannot write %s: it is a directory", path)
	case old.Mode().Type() == fs.ModeDevice:
		return fmt.Errorf("cannot write %s: it is a block device", path)
	case !old.Mode().IsRegular():
		return nil // A pipe or a terminal holds nothing.
	}
	for _, input := range g.Inputs {
		if SameFile(input, path) {
			return fmt.Errorf("%s is an input of this command, and is never replaced", path)
		}
	}
	// An empty file, as mktemp makes, has nothing to lose.
	if g.Force || old.Size() == 0 || isStream(path) || format.Unedited(path) {
		return nil
	}
	remedy := "replace it with --force"
	if g.NoForceFlag {
		remedy = "remove it"
	}
	return fmt.Errorf("%s exists, and is not an unedited output of csisim; name another file, or %s", path, remedy)
}

// isStream reports whether a path names a descriptor that the shell has opened for this command.
func isStream(path string) bool {
	return path == "/dev/stdout" || path == "/dev/stderr" || strings.HasPrefix(path, "/dev/fd/")
}

func probe(path string) error {
	old, err := os.Stat(path)
	switch {
	case err == nil && (!old.Mode().IsRegular() || isStream(path)):
		return nil
	case err == nil && old.Mode().Perm()&0o222 == 0:
		return fmt.Errorf("cannot write %s: it is read-only", path)
	}
	return atomicfile.Probe(path)
}

// CheckFolder reports why files could not be made in a folder, which need not exist yet.
func CheckFolder(flag, folder string) error {
	if folder == "" {
		return nil
	}
	for existing := filepath.Clean(folder); ; existing = filepath.Dir(existing) {
		info, err := os.Stat(existing)
		switch {
		case errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing):
			continue
		case errors.Is(err, syscall.ENOTDIR), err == nil && !info.IsDir():
			return fmt.Errorf("%s %s: it is not a directory", flag, folder)
		case err == nil:
			err = errors.Unwrap(atomicfile.Probe(filepath.Join(existing, "probe")))
		}
		if err != nil {
			return fmt.Errorf("%s %s: cannot write there: %w", flag, folder, err)
		}
		return nil
	}
}

// SameFile reports whether two paths lead to one file, or would once it is made.
func SameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, other := os.Stat(b)
	if err == nil && other == nil {
		return os.SameFile(first, second)
	}
	return err != nil && other != nil && filepath.Base(a) == filepath.Base(b) && a != filepath.Dir(a) && SameFile(filepath.Dir(a), filepath.Dir(b))
}

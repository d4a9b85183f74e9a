// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const othersAccess fs.FileMode = 0o077

// Write fills a temporary file next to path, and then renames it. A link is followed.
//
// A new file gets mode, less the umask. A replaced file keeps its own mode, unless mode is private to
// the owner: then the file holds credentials, and others lose their access.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	target := path
	// What /dev/stdout leads to is held open by the shell, which would not see a new file.
	if resolved, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/proc/") {
		target = resolved
	}
	replaced, err := os.Lstat(target)
	if err != nil {
		return explain(path, stage(target, mode, fill, os.Rename))
	}
	if !replaced.Mode().IsRegular() {
		return explain(path, writeInPlace(target, mode, fill))
	}
	kept := replaced.Mode().Perm()
	if mode&othersAccess == 0 {
		kept &^= othersAccess
	}
	return explain(path, stage(target, kept, fill, func(temporary, path string) error {
		// The umask applied to the temporary file, and must not to the one that it replaces.
		if err := os.Chmod(temporary, kept); err != nil {
			return err
		}
		return os.Rename(temporary, path)
	}))
}

// Create is Write for a name that must be free, and otherwise gives fs.ErrExist. It follows no link.
func Create(path string, mode fs.FileMode, data []byte) error {
	fill := func(w io.Writer) error { _, err := w.Write(data); return err }
	return explain(path, stage(path, mode, fill, func(temporary, path string) error {
		if err := os.Link(temporary, path); err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		// Some file systems have no hard links. There the name is empty for a moment.
		claim, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		return errors.Join(claim.Close(), os.Rename(temporary, path))
	}))
}

// Probe reports why Write could not make a file at path. It leaves nothing behind.
func Probe(path string) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return explain(path, stage(path, 0o600, func(io.Writer) error { return nil }, func(_, _ string) error { return nil }))
}

func stage(path string, mode fs.FileMode, fill func(io.Writer) error, place func(temporary, path string) error) error {
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".csisim-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	buffered := bufio.NewWriter(file)
	if err := errors.Join(fill(buffered), buffered.Flush(), file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}

// writeInPlace is for a device or a pipe, which a rename would replace. It gets nothing unless fill succeeds.
func writeInPlace(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	var whole bytes.Buffer
	if err := fill(&whole); err != nil {
		return err
	}
	return os.WriteFile(path, whole.Bytes(), mode)
}

func explain(path string, err error) error {
	// The temporary file's name would only confuse.
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Package wholefile writes a file whole or not at all.
package wholefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write fills a temporary file next to path, and then renames it.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	if err := write(path, mode, fill); err != nil {
		// The temporary file's name would only confuse.
		if inner, ok := errors.AsType[*fs.PathError](err); ok {
			err = inner.Err
		}
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	// A rename would replace a device, a pipe or a link, such as /dev/stdout.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return err
		}
		return errors.Join(fill(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".csisim-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	buffered := bufio.NewWriter(file)
	if err := errors.Join(fill(buffered), buffered.Flush(), file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

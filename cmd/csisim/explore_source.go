package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/script"
)

const generated = "generated"

// source is what a subject is made from. A lone file is read once and sent to each worker, because
// a pipe can be read only once, and a file can be edited during a campaign.
type source struct {
	Name string
	More []string
	Read bool
	Data []byte

	NoFaults, StaleLists bool
	Strict, Verbose      bool
	Themes               []string
	UntilLog             string
	Release              release.Release
	Fit                  script.FitFlags

	// Suite makes the script the setup of the suite. Digest is that script's, as the command read it.
	Suite  bool
	Skip   []string
	Digest string

	// parsed is shared by the copies of a source. It is nil in a worker.
	parsed *parsed
}

// parsed holds a source's script, once that has been read.
type parsed struct{ script *script.Script }

func readSource(stdin io.Reader, names []string) (source, error) {
	name := names[0]
	from, in := source{Name: name, More: names[1:], parsed: new(parsed)}, stdin
	if len(names) > 1 {
		return from, refuseStdinAmong(names)
	}
	if name == "-" {
		from.Name = "stdin"
	} else {
		if info, err := os.Stat(name); err != nil || info.IsDir() || manifest.IsKustomization(name) || name == generated || slices.Contains(script.Bundled(), name) {
			return from, nil // script.Load knows what to say or do.
		}
		file, err := os.Open(name)
		if err != nil {
			return from, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxStdin))
	if len(data) == maxStdin {
		return from, fmt.Errorf("%s: it is larger than %d MiB", from.Name, maxStdin>>20)
	}
	from.Read, from.Data = true, data
	return from, err
}

// script is nil for generated workloads.
func (s source) script() (loaded *script.Script, err error) {
	switch {
	case s.parsed != nil && s.parsed.script != nil:
		return s.parsed.script, nil
	case s.Read:
		loaded, err = script.Parse(s.Name, s.Data)
	case s.Name != generated || len(s.More) > 0 || s.Suite:
		loaded, err = script.Load(s.Name, s.More...)
	default:
		err = s.Fit.Refuse()
	}
	if loaded != nil {
		err = loaded.Override(s.Fit)
	}
	if s.parsed != nil {
		s.parsed.script = loaded
	}
	return loaded, err
}

// pipe names a file that a worker would have to read again and cannot, if there is one. The script must have been read.
func (s source) pipe() string {
	names := append([]string{s.Name}, s.More...)
	if s.parsed != nil && s.parsed.script != nil {
		names = append(names, s.parsed.script.Inputs()...)
	}
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil || s.Read && name == s.Name {
			continue
		}
		// These names mean another file in each process, even if the shell has opened a regular one.
		path := filepath.Clean(name)
		descriptor := path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
		if descriptor || !info.IsDir() && !info.Mode().IsRegular() {
			return name
		}
	}
	return ""
}

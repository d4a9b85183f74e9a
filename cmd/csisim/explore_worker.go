package main

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/onecore"
	"github.com/csisim/csisim/internal/script"
)

const (
	generated  = "generated"
	workerName = "explore-worker"
)

// source is what a subject is made from. A lone file is read once and sent to each worker, because
// a pipe can be read only once, and a file can be edited during a campaign.
type source struct {
	Name     string
	More     []string
	Read     bool
	Data     []byte
	NoFaults bool
	Themes   []string
	UntilLog string
}

func readSource(stdin io.Reader, names []string, noFaults bool) (source, error) {
	name := names[0]
	from, in := source{Name: name, More: names[1:], NoFaults: noFaults}, stdin
	if len(names) > 1 {
		return from, refuseStdinAmong(names)
	}
	if name == "-" {
		from.Name = "stdin"
	} else {
		if info, err := os.Stat(name); err != nil || info.IsDir() || name == generated || slices.Contains(script.Bundled(), name) {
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
func (s source) script() (*script.Script, error) {
	switch {
	case s.Read:
		return script.Parse(s.Name, s.Data)
	case s.Name == generated && len(s.More) == 0:
		return nil, nil
	}
	return script.Load(s.Name, s.More...)
}

// pipe names a file that a worker would have to read again and cannot, if there is one.
func (s source) pipe() string {
	for _, name := range append([]string{s.Name}, s.More...) {
		if info, err := os.Stat(name); !s.Read && err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return name
		}
	}
	return ""
}

// workerProcess is the near end of a worker.
type workerProcess struct {
	io.Reader
	io.WriteCloser
	process *exec.Cmd
}

// spawner starts workers from this program's file, for as long as no new build has replaced it.
func (s source) spawner() (func() (io.ReadWriteCloser, error), error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	first, err := os.Stat(self)
	return func() (io.ReadWriteCloser, error) {
		if now, err := os.Stat(self); err != nil || !now.ModTime().Equal(first.ModTime()) {
			return nil, fmt.Errorf("%s has changed since the search began", self)
		}
		return s.spawn(self)
	}, err
}

func (s source) spawn(program string) (_ io.ReadWriteCloser, err error) {
	w := &workerProcess{process: exec.Command(program, workerName)}
	w.process.Stderr = os.Stderr
	if w.WriteCloser, err = w.process.StdinPipe(); err != nil {
		return nil, err
	}
	if w.Reader, err = w.process.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := w.process.Start(); err != nil {
		return nil, err
	}
	if err := gob.NewEncoder(w).Encode(s); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *workerProcess) Close() error {
	_ = w.process.Process.Kill() // It may be dead already, and then Wait says how.
	return w.process.Wait()
}

// workerCommand ends when its standard input does, which is at the latest when its parent dies.
func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use: workerName, Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// Ctrl-C reaches the whole process group, and what it means is for the parent to say.
			signal.Ignore(os.Interrupt)
			defer onecore.Tune()()
			// A stray print must not land among the results.
			in, out := bufio.NewReader(polledStdin()), os.Stdout
			os.Stdout = os.Stderr
			var from source
			if err := gob.NewDecoder(in).Decode(&from); err != nil {
				return fmt.Errorf("%s is for \"csisim explore --jobs\" to start: %w", workerName, err)
			}
			subject, err := subjectOf(from, cluster.Config{})
			if err != nil {
				return err
			}
			return campaign.Serve(subject, in, out)
		},
	}
}

// Package worker starts this program again as a worker process, and connects the two.
//
// They talk over two pipes of their own, so a worker may print what it likes. A worker ends when the program that
// started it closes the connection or dies.
package worker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	// Most catches a slip of the finger before it fills the machine with processes.
	Most = 1024
	// pipesVariable marks a process as a worker, and names its pipes.
	pipesVariable = "CSISIM_WORKER_PIPES"
	// cleanUpTime is how long a worker may live on after its connection has ended.
	cleanUpTime = 5 * time.Second
	// A worker writes ready before its conversation, and finished after one that went well.
	ready, finished = "ready\n", "finished\n"
)

// A worker begins as this program began. A test that has since changed its folder or environment does so again in the worker.
var (
	startFolder, _   = os.Getwd() // Without it, a worker inherits the current folder.
	startEnvironment = os.Environ()
)

// Program starts workers from this program's file, for as long as no new build has replaced it.
type Program struct {
	// Output gets what the workers print. If it is nil, the end of that goes into the error of a worker that fails.
	Output *os.File

	path      string
	built     time.Time
	arguments []string
	job       []byte
}

// New prepares workers that get the arguments on their command line, and the job from [Job].
func New[J any](arguments []string, job J) (*Program, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(job); err != nil {
		return nil, err
	}
	return &Program{path: path, built: info.ModTime(), arguments: arguments, job: encoded.Bytes()}, nil
}

// Start starts a worker, and waits until it calls [Serve] or ctx ends. Closing the connection ends the worker, and
// gives an error unless its Serve went well.
func (p *Program) Start(ctx context.Context) (io.ReadWriteCloser, error) {
	if now, err := os.Stat(p.path); err != nil || !now.ModTime().Equal(p.built) {
		return nil, fmt.Errorf("%s has changed since the search began", p.path)
	}
	w, err := p.launch()
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, w.kill)
	err = gob.NewEncoder(w).Encode(p.job)
	if err == nil {
		_, err = io.ReadFull(w, make([]byte, len(ready)))
	}
	if alive := keep(); !alive {
		return nil, fmt.Errorf("%w: %w", context.Cause(ctx), cmp.Or(w.Close(), ctx.Err()))
	}
	if err != nil {
		return nil, fmt.Errorf("it ended before it was ready: %w", cmp.Or(w.Close(), err))
	}
	return w, nil
}

// process is the near end of a worker.
type process struct {
	command *exec.Cmd
	in, out *os.File
	printed tail
}

func (p *Program) launch() (*process, error) {
	w := &process{command: exec.Command(p.path, p.arguments...)}
	w.command.Stdout, w.command.Stderr = &w.printed, &w.printed
	if p.Output != nil {
		w.command.Stdout, w.command.Stderr = p.Output, p.Output
	}
	// A process that the worker has started may hold its output open.
	w.command.WaitDelay = time.Second
	w.command.Dir = startFolder

	farIn, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = farIn.Close() }()
	in, farOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	defer func() { _ = farOut.Close() }()
	w.in, w.out = in, out

	pipes, err := handOver(w.command, farIn, farOut)
	if err == nil {
		w.command.Env = append(slices.Clone(startEnvironment), pipesVariable+"="+pipes)
		err = w.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, in.Close(), out.Close())
	}
	return w, nil
}

func (w *process) Read(data []byte) (int, error)  { return w.in.Read(data) }
func (w *process) Write(data []byte) (int, error) { return w.out.Write(data) }

func (w *process) kill() { _ = w.command.Process.Kill() } // It may be dead already, and then Wait says how.

// Close lets the worker end by itself, so that a test removes its files and stops its servers.
func (w *process) Close() error {
	_ = w.out.Close() // The worker may be dead already.
	defer time.AfterFunc(cleanUpTime, w.kill).Stop()
	rest, _ := io.ReadAll(w.in) // After an error, the last word is missing.
	_ = w.in.Close()
	err := w.command.Wait()
	if bytes.HasSuffix(rest, []byte(finished)) {
		return nil
	}
	if err == nil {
		err = errors.New("exit status 0")
	}
	if printed := strings.TrimSpace(string(w.printed)); printed != "" {
		return fmt.Errorf("%w, after it printed:\n%s", err, printed)
	}
	return err
}

// tail keeps the end of what is written to it.
type tail []byte

const tailSize = 16 << 10

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-tailSize):]
	return len(data), nil
}

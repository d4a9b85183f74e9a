package plane

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// Group is a set of programs that stop together, such as all that one scenario needs besides the API server.
type Group struct {
	plane   *Plane
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// starting holds the checks that Ready waits for, and mutex guards it.
	starting []func() error
	mutex    sync.Mutex
}

// Group returns an empty group. Stop it before the plane.
func (p *Plane) Group() *Group {
	g := &Group{plane: p}
	g.ctx, g.cancel = context.WithCancel(p.ctx)
	return g
}

// Ready waits until every program in the group has started its work.
func (g *Group) Ready() error {
	g.mutex.Lock()
	checks := g.starting
	g.mutex.Unlock()
	for _, check := range checks {
		if err := g.plane.await("the cluster to start", check); err != nil {
			return err
		}
	}
	return nil
}

// Stop kills the group's programs and waits for them.
func (g *Group) Stop() {
	g.cancel()
	g.running.Wait()
}

// launch starts a program. If it exits by itself, the plane ends, with that as the cause.
func (g *Group) launch(log, program string, arguments ...string) error {
	_, err := g.spawn(log, nil, program, arguments...)
	return err
}

type process struct {
	*os.Process
	// mayExit is set if the process is expected to exit, so that its exit does not stop the plane.
	mayExit atomic.Bool
	exited  chan struct{}
}

func (g *Group) spawn(log string, environment []string, program string, arguments ...string) (*process, error) {
	log = filepath.Join(g.plane.logs, log+".log")
	if err := os.MkdirAll(filepath.Dir(log), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // The child has its own descriptor.

	command := commandContext(g.ctx, program, arguments...)
	command.Stdout, command.Stderr, command.Env = file, file, append(os.Environ(), environment...)
	if err := command.Start(); err != nil {
		return nil, err
	}
	started := &process{Process: command.Process, exited: make(chan struct{})}
	g.plane.processes.Store(started.Pid, nil)
	g.running.Go(func() {
		defer close(started.exited)
		defer g.plane.processes.Delete(started.Pid)
		_ = command.Wait() // Whatever the status, an exit is an error unless the group has stopped.
		if !started.mayExit.Load() {
			g.fail(fmt.Errorf("%s ended early (%s); see %s", filepath.Base(program), command.ProcessState, log))
		}
	})
	return started, nil
}

// fail ends the plane, unless there is no error or the group was stopping anyway.
func (g *Group) fail(err error) {
	if err != nil && g.ctx.Err() == nil {
		g.plane.cancel(err)
	}
}

// expectLog makes Ready wait for a line in a log. These programs have no health endpoint to ask.
func (g *Group) expectLog(log, text string) {
	g.expect(g.logged(log, text))
}

// expect makes Ready wait until a check passes.
func (g *Group) expect(check func() error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.starting = append(g.starting, check)
}

// background does work until the group stops, or until the returned function is called, which waits for it.
func (g *Group) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(g.ctx)
	done := make(chan struct{})
	g.running.Go(func() {
		defer close(done)
		g.fail(work(ctx))
	})
	return func() {
		cancel()
		<-done
	}
}

func (g *Group) logged(log, text string) func() error {
	return func() error {
		written, err := os.ReadFile(filepath.Join(g.plane.logs, log+".log"))
		if err == nil && !bytes.Contains(written, []byte(text)) {
			return fmt.Errorf("%s has not logged %q", log, text)
		}
		return err
	}
}

package findings

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/fidelity/plane"
)

const (
	// retry is the binder's resync and the sidecars' longest back-off. A quiet spell is several of them.
	retry = time.Second
	quiet = 6 * retry
	// patience bounds the wait for what should come at once.
	patience = time.Minute
)

// stage is one cluster. After its first error it does nothing more, so a play need not check.
type stage struct {
	*plane.Plane
	ctx      context.Context
	sidecars plane.Sidecars
	logs     string
	mock     *driver.Mock
	gate     *gate
	groups   []*plane.Group
	err      error
	// attacherReplicas is for a play to set before it starts the driver.
	attacherReplicas int
	attachers        []*plane.Replica
}

func newStage(real *plane.Plane, sidecars plane.Sidecars, name string) *stage {
	s := &stage{Plane: real, ctx: real.Context(), sidecars: sidecars, logs: filepath.Join("findings", name)}
	s.mock, s.gate = driver.NewMock(driver.MockConfig{}), newGate()
	s.start(func(g *plane.Group, _ string) error {
		return g.StartNodes([]string{"node-1", "node-2"}, s.mock.Driver())
	})
	s.addClass()
	return s
}

func (s *stage) do(action func() error) {
	if s.err == nil {
		s.err = action()
	}
}

// start gives a group that can be stopped by itself. A program that starts twice keeps both logs.
func (s *stage) start(launch func(g *plane.Group, logs string) error) *plane.Group {
	g := s.Group()
	s.do(func() error { return launch(g, filepath.Join(s.logs, fmt.Sprint(len(s.groups)))) })
	s.groups = append(s.groups, g)
	return g
}

func (s *stage) startControllers() *plane.Group {
	return s.start(func(g *plane.Group, logs string) error {
		return g.StartControllers(plane.Controllers{Logs: logs, Resync: retry})
	})
}

func (s *stage) startDriver(timeout time.Duration) *plane.Group {
	flags := []string{fmt.Sprint("--timeout=", timeout), fmt.Sprint("--retry-interval-max=", retry), "--kube-api-qps=500", "--kube-api-burst=500"}
	return s.start(func(g *plane.Group, logs string) error {
		socket, err := g.Serve(s.gate.before(s.mock.Driver()))
		if err != nil {
			return err
		}
		if _, err := g.Deploy(s.sidecars, plane.Deployment{Name: "provisioner", Socket: socket, Logs: logs, Flags: flags}); err != nil {
			return err
		}
		s.attachers, err = g.Deploy(s.sidecars, plane.Deployment{Name: "attacher", Socket: socket, Logs: logs, Flags: flags, Replicas: s.attacherReplicas})
		return err
	})
}

// startAll starts the controllers and a driver whose sidecars have the given timeout, and gives the driver's group.
func (s *stage) startAll(timeout time.Duration) *plane.Group {
	s.startControllers()
	g := s.startDriver(timeout)
	s.ready()
	return g
}

func (s *stage) ready() {
	for _, g := range s.groups {
		s.do(g.Ready)
	}
}

func (s *stage) stop() {
	for _, g := range s.groups {
		g.Stop()
	}
}

// within reports whether something comes true in time.
func (s *stage) within(limit time.Duration, holds func() bool) bool {
	for start := time.Now(); s.err == nil && time.Since(start) < limit; time.Sleep(20 * time.Millisecond) {
		if s.do(func() error { return context.Cause(s.ctx) }); holds() {
			return true
		}
	}
	return false
}

// await waits for a step on the way to a finding.
func (s *stage) await(what string, holds func() bool) {
	if !s.within(patience, holds) {
		s.do(func() error { return errors.New("waited in vain until " + what) })
	}
}

// expect is the finding itself.
func (s *stage) expect(what string, holds bool) {
	if !holds {
		s.do(func() error { return fmt.Errorf("%w that %s", errAbsent, what) })
	}
}

// lasts is a finding that must outlast the retries.
func (s *stage) lasts(what string, holds func() bool) {
	s.expect(what, s.within(patience, holds) && !s.within(quiet, func() bool { return !holds() }))
}

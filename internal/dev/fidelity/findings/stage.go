package findings

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

const (
	// retry is the binder's resync and the sidecars' longest back-off. A quiet spell is several of them.
	retry = time.Second
	quiet = 6 * retry
	// resync is that of the resizer and the snapshot programs, so that what lasts has outlasted one.
	resync = 2 * retry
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

	snapshotClient *snapshotclient.SnapshotV1Client
	// control tells a play to leave out the one thing that does the harm.
	control bool
	// links and replicas are for a play to set, by a sidecar's name, before it starts the driver.
	links    map[string]*plane.Link
	replicas map[string]int
	deployed map[string][]*plane.Replica
}

func newStage(real *plane.Plane, sidecars plane.Sidecars, logs string) *stage {
	s := &stage{Plane: real, ctx: real.Context(), sidecars: sidecars, logs: logs}
	s.mock, s.gate = driver.NewMock(driver.MockConfig{}), newGate()
	s.links, s.replicas, s.deployed = map[string]*plane.Link{}, map[string]int{}, map[string][]*plane.Replica{}
	s.snapshotClient, s.err = snapshotclient.NewForConfig(real.Config)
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

// link gives a sidecar that has not started yet a way to the API server that can be slow.
func (s *stage) link(sidecar string) *plane.Link {
	s.links[sidecar] = &plane.Link{}
	return s.links[sidecar]
}

// startDriver starts the provisioner, the attacher and any others.
func (s *stage) startDriver(timeout time.Duration, others ...string) *plane.Group {
	return s.start(func(g *plane.Group, logs string) error {
		socket, err := g.Serve(s.gate.before(s.mock.Driver()))
		if err != nil {
			return err
		}
		for _, name := range append([]string{"provisioner", "attacher"}, others...) {
			flags := []string{fmt.Sprint("--retry-interval-max=", retry), "--kube-api-qps=500", "--kube-api-burst=500"}
			if name != plane.SnapshotController {
				flags = append(flags, fmt.Sprint("--timeout=", timeout))
			}
			if slices.Contains(others, name) {
				flags = append(flags, fmt.Sprint("--resync-period=", resync))
			}
			if s.deployed[name], err = g.Deploy(s.sidecars, plane.Deployment{
				Name: name, Socket: socket, Logs: logs, Flags: flags, Replicas: s.replicas[name], Link: s.links[name],
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

// startAll starts the controllers and a driver whose sidecars have the given timeout, and gives the driver's group.
func (s *stage) startAll(timeout time.Duration, others ...string) *plane.Group {
	s.startControllers()
	g := s.startDriver(timeout, others...)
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
		s.do(func() error { return context.Cause(s.ctx) })
		if holds() {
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

// ends is the harm that must last, or in a control the good outcome that must come in its place.
func (s *stage) ends(harm string, harmed, well func() bool) {
	if s.control {
		s.await("all is well", func() bool { return well() && !harmed() })
	} else {
		s.lasts(harm, harmed)
	}
}

// awaitCaches gives the watches that are not held time to bring the news.
func (s *stage) awaitCaches() { s.within(retry, func() bool { return false }) }

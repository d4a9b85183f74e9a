package findings

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"time"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
)

const (
	// retryInterval is the binder's resync period and the sidecars' longest backoff. quietPeriod spans several of them.
	retryInterval = time.Second
	quietPeriod   = 6 * retryInterval
	// resync is the resync period of the resizer and the snapshot programs. It is shorter than quietPeriod, so a state
	// that lasts has survived a resync.
	resync = 2 * retryInterval
	// stuckPeriod is many times as long as a kubelet needs to start or end a pod, even on a busy machine.
	stuckPeriod = 30 * time.Second
	// longTimeout bounds the wait for something that should happen at once. As a sidecar's --timeout, it means that no
	// call times out.
	longTimeout = time.Minute
)

// testCluster is the real cluster for one finding. After its first error its methods do nothing, so a finding need not
// check each step.
type testCluster struct {
	*plane.Plane
	ctx      context.Context
	sidecars plane.Sidecars
	kubelet  plane.Kubelet
	logs     string
	mock     *driver.Mock
	faults   *faultInjector
	groups   []*plane.Group
	err      error
	// node is node-1, once startAll has started it.
	node *plane.Node

	snapshotClient *snapshotclient.SnapshotV1Client
	// control tells a finding to leave out its trigger.
	control bool
	// A finding sets flags, links and replicas before it starts the driver.
	flags    map[names.Role][]string
	links    map[names.Role]*plane.Link
	replicas map[names.Role]int
	deployed map[names.Role][]*plane.Replica
}

func newTestCluster(real *plane.Plane, config Config, logs string) *testCluster {
	tc := &testCluster{Plane: real, ctx: real.Context(), sidecars: config.Sidecars, kubelet: config.Kubelet, logs: logs}
	tc.mock, tc.faults = driver.NewMock(driver.MockConfig{}), newFaultInjector()
	tc.links, tc.replicas, tc.deployed = map[names.Role]*plane.Link{}, map[names.Role]int{}, map[names.Role][]*plane.Replica{}
	tc.snapshotClient, tc.err = snapshotclient.NewForConfig(real.Config)
	tc.flags = map[names.Role][]string{}
	tc.addClass()
	return tc
}

// addNode starts a node with a real kubelet, whose calls go through the fault injector. It does not wait for the node.
func (tc *testCluster) addNode(name string) (node *plane.Node) {
	plugin := tc.mock.Driver()
	plugin.Interceptors = append(plugin.Interceptors,
		func(ctx context.Context, request any, info *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (any, error) {
			return intercept(ctx, tc.faults, path.Base(info.FullMethod), request, serve)
		})
	tc.start(func(g *plane.Group, logs string) (err error) {
		node, err = g.AddNode(tc.kubelet, plane.NodeConfig{
			Name: name, Logs: logs, Drivers: []driver.Driver{plugin}, Flags: plane.ShortPeriods(),
		})
		return err
	})
	return node
}

func (tc *testCluster) do(action func() error) {
	if tc.err == nil {
		tc.err = action()
	}
}

// start launches programs in a group that can be stopped by itself. A program that starts twice keeps both logs.
func (tc *testCluster) start(launch func(g *plane.Group, logs string) error) *plane.Group {
	g := tc.Group()
	tc.do(func() error { return launch(g, filepath.Join(tc.logs, fmt.Sprint(len(tc.groups)))) })
	tc.groups = append(tc.groups, g)
	return g
}

func (tc *testCluster) startControllers() *plane.Group {
	return tc.start(func(g *plane.Group, logs string) error {
		return g.StartControllers(plane.Controllers{Logs: logs, Resync: retryInterval})
	})
}

// startManager starts kube-controller-manager behind a link. There is no scheduler, so each pod must name its node.
func (tc *testCluster) startManager(link *plane.Link) *plane.Group {
	return tc.start(func(g *plane.Group, logs string) error { return g.StartLinkedManager(logs, retryInterval, link) })
}

// startAllWithManager is startAll with startManager in place of startControllers. It gives the manager's link and group.
func (tc *testCluster) startAllWithManager() (*plane.Link, *plane.Group) {
	tc.node = tc.addNode("node-1")
	link := &plane.Link{}
	manager := tc.startManager(link)
	tc.startDriver(longTimeout)
	tc.ready()
	return link, manager
}

// link routes a sidecar's API requests through a link that can delay them. The sidecar must not have started yet.
func (tc *testCluster) link(sidecar names.Role) *plane.Link {
	tc.links[sidecar] = &plane.Link{}
	return tc.links[sidecar]
}

// startDriver starts the provisioner, the attacher and any others.
func (tc *testCluster) startDriver(timeout time.Duration, others ...names.Role) *plane.Group {
	return tc.start(func(g *plane.Group, logs string) error {
		socket, err := g.Serve(tc.faults.wrap(tc.mock.Driver()))
		if err != nil {
			return err
		}
		for _, role := range append([]names.Role{names.Provisioner, names.Attacher}, others...) {
			flags := []string{fmt.Sprint("--retry-interval-max=", retryInterval), "--kube-api-qps=500", "--kube-api-burst=500"}
			flags = append(flags, tc.flags[role]...)
			if role != names.SnapshotController {
				flags = append(flags, fmt.Sprint("--timeout=", timeout))
			}
			if slices.Contains(others, role) {
				flags = append(flags, fmt.Sprint("--resync-period=", resync))
			}
			if tc.deployed[role], err = g.Deploy(tc.sidecars, plane.Deployment{
				Role: role, Socket: socket, Logs: logs, Flags: flags, Replicas: tc.replicas[role], Link: tc.links[role],
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

// startAll starts node-1, the controllers and a driver whose sidecars have the given timeout. It gives the driver's group.
func (tc *testCluster) startAll(timeout time.Duration, others ...names.Role) *plane.Group {
	tc.node = tc.addNode("node-1")
	tc.startControllers()
	g := tc.startDriver(timeout, others...)
	tc.ready()
	return g
}

func (tc *testCluster) ready() {
	for _, g := range tc.groups {
		tc.do(g.Ready)
	}
}

func (tc *testCluster) stop() {
	for _, g := range tc.groups {
		g.Stop()
	}
}

// within reports whether something comes true in time.
func (tc *testCluster) within(limit time.Duration, holds func() bool) bool {
	for start := time.Now(); tc.err == nil && time.Since(start) < limit; time.Sleep(20 * time.Millisecond) {
		tc.do(func() error { return context.Cause(tc.ctx) })
		if holds() {
			return true
		}
	}
	return false
}

// await waits for a precondition of the finding. If it never holds, the run is an error and says nothing about the
// finding.
func (tc *testCluster) await(what string, holds func() bool) {
	if !tc.within(longTimeout, holds) {
		tc.do(func() error { return errors.New("timed out waiting until " + what) })
	}
}

// expect checks the finding itself. If it does not hold, the finding is absent.
func (tc *testCluster) expect(what string, holds bool) {
	if !holds {
		tc.do(func() error { return fmt.Errorf("%w that %s", errAbsent, what) })
	}
}

// expectLasting checks that a state is reached, and still holds after several retries.
func (tc *testCluster) expectLasting(what string, holds func() bool) {
	tc.expect(what, tc.within(longTimeout, holds) && !tc.within(quietPeriod, func() bool { return !holds() }))
}

// expectOutcome checks that the harm lasts. In a control, it waits for the good outcome instead.
func (tc *testCluster) expectOutcome(harm string, harmed, well func() bool) {
	if tc.control {
		tc.await("all is well", func() bool { return well() && !harmed() })
	} else {
		tc.expectLasting(harm, harmed)
	}
}

// expectStuck checks that a kubelet does not get something done. In a control, it waits until it is done.
func (tc *testCluster) expectStuck(harm string, done func() bool) {
	if tc.control {
		tc.await("all is well", done)
	} else {
		tc.expect(harm, !tc.within(stuckPeriod, done))
	}
}

// expectEvent checks that something harmful happens, however briefly. In a control, it must not happen.
func (tc *testCluster) expectEvent(harm string, happened func() bool) {
	if !tc.control {
		tc.expect(harm, tc.within(longTimeout, happened))
	} else if tc.within(quietPeriod, happened) {
		tc.do(func() error { return errors.New("even without the trigger, " + harm) })
	}
}

// awaitCaches gives the informers whose watches are not held time to catch up.
func (tc *testCluster) awaitCaches() { tc.within(retryInterval, func() bool { return false }) }

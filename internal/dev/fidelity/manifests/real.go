package manifests

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

const (
	// resync is the binder's period and the sidecars' longest backoff. It decides when a cluster settles, but not in
	// what state.
	resync = 3 * time.Second
	// quietPeriod is how long a cluster must stay unchanged if it agrees with the simulator and all in it is ready.
	quietPeriod = resync + time.Second
	// longQuietPeriod is for any other cluster, which may only be slow.
	longQuietPeriod = 30 * time.Second
)

// workloadControllers are those that manifests need besides the usual ones.
var workloadControllers = []string{"job", "cronjob", "daemonset", "replicationcontroller", "resourcequota"}

// realCluster is the real side of one comparison.
type realCluster struct {
	*plane.Plane
	group  *plane.Group
	config Config
	logs   string
	run    *simulatedRun
}

// betweenStages lets the pods of one stage start, and its Jobs finish.
const betweenStages = 25 * time.Second

// playOnReal builds the cluster that the simulator had, applies the input, and waits for the outcome.
func playOnReal(real *plane.Plane, config Config, logs string, run *simulatedRun) (facts compare.Facts, err error) {
	if err := real.Wipe(); err != nil {
		return nil, err
	}
	c := &realCluster{Plane: real, group: real.Group(), config: config, logs: logs, run: run}
	user, err := newUser(real, config.Out)
	if err != nil {
		return nil, err
	}
	defer func() {
		c.group.Stop()
		err = errors.Join(err, user.removeUnwiped(), context.Cause(real.Context()))
	}()
	if err := errors.Join(user.register(run.drivers, run.plan), c.start()); err != nil {
		return nil, err
	}
	if err := errors.Join(user.createNamespaces(run.plan), user.apply(run.plan.Setup)); err != nil {
		return nil, err
	}
	// The controllers make each namespace's ServiceAccount, count the quotas and mark the PVs Available.
	time.Sleep(resync)
	for i, stage := range run.plan.Stages {
		if i > 0 {
			time.Sleep(betweenStages)
		}
		if err := user.apply(stage); err != nil {
			return nil, err
		}
	}
	return c.settle(user.refusals)
}

func (c *realCluster) start() error {
	mocks := c.run.plan.Mocks
	if len(mocks) == 0 {
		mocks = []fit.Mock{{}}
	}
	var drivers []driver.Driver
	for _, settings := range mocks {
		mock := driver.NewMock(settings.Config)
		for _, volume := range c.run.staticVolumes[mock.Name()] {
			if err := mock.AddVolume(volume); err != nil {
				return err
			}
		}
		for _, snapshot := range c.run.staticSnapshots[mock.Name()] {
			if err := mock.AddSnapshot(snapshot); err != nil {
				return err
			}
		}
		if err := c.deploySidecars(mock, settings.TracksCapacity); err != nil {
			return err
		}
		drivers = append(drivers, mock.Driver())
	}
	if len(c.run.snapshots) > 0 {
		if err := c.deploy(plane.Deployment{Role: names.SnapshotController, Logs: c.logs}); err != nil {
			return err
		}
	}
	if err := c.addNodes(drivers); err != nil {
		return err
	}
	if err := c.group.StartControllers(plane.Controllers{
		Logs: c.logs, Resync: resync, Prefer: newPreference(c.run.pods).nodeFor, More: workloadControllers,
	}); err != nil {
		return err
	}
	return c.group.Ready()
}

func (c *realCluster) deploySidecars(mock *driver.Mock, tracksCapacity bool) error {
	socket, err := c.group.Serve(mock.Driver())
	if err != nil {
		return err
	}
	flags := map[names.Role][]string{names.Provisioner: {fmt.Sprint("--enable-capacity=", tracksCapacity)}, names.Attacher: nil}
	if len(c.run.snapshots) > 0 && mock.TakesSnapshots() {
		flags[names.Snapshotter] = nil
	}
	for role := range flags {
		err = errors.Join(err, c.deploy(plane.Deployment{
			Role: role, Socket: socket, Logs: filepath.Join(c.logs, mock.Name()), Flags: flags[role],
		}))
	}
	return err
}

func (c *realCluster) deploy(sidecar plane.Deployment) error {
	sidecar.Flags = append(sidecar.Flags, fmt.Sprint("--retry-interval-max=", resync))
	_, err := c.group.Deploy(c.config.Sidecars, sidecar)
	return err
}

// addNodes waits for the kubelets, because a node controller that has seen a node before it was ready may taint it
// seconds later.
func (c *realCluster) addNodes(drivers []driver.Driver) error {
	var added []*plane.Node
	for _, planned := range c.run.plan.Nodes {
		node, err := c.group.AddNode(c.config.Kubelet, plane.NodeConfig{
			Name: planned.Name, Labels: planned.Labels, Logs: c.logs, Drivers: drivers,
			Flags: append(plane.ShortPeriods(), plane.EmptyVolumes),
		})
		if err != nil {
			return err
		}
		added = append(added, node)
	}
	for _, node := range added {
		if err := node.AwaitKubelet(); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until the facts stop changing.
func (c *realCluster) settle(refusals map[trace.Ref]string) (compare.Facts, error) {
	const limit = 10 * time.Minute
	var last compare.Facts
	for start, changed := time.Now(), time.Now(); time.Since(start) < limit; time.Sleep(time.Second) {
		current, err := c.read()
		if err != nil {
			return nil, err
		}
		current.refusals = refusals
		if facts := current.facts(); !maps.Equal(facts, last) {
			last, changed = facts, time.Now()
		}
		still := time.Since(changed)
		if still >= longQuietPeriod || still >= quietPeriod && allReady(last) && maps.Equal(last, c.run.facts) {
			return last, nil
		}
	}
	return nil, fmt.Errorf("the real cluster was still changing after %v", limit)
}

func (c *realCluster) read() (state, error) {
	snapshotClient, err := snapshotclient.NewForConfig(c.Config)
	if err != nil {
		return state{}, err
	}
	ctx, core, all := c.Context(), c.Client.CoreV1(), metav1.ListOptions{}
	pods, podErr := core.Pods("").List(ctx, all)
	claims, claimErr := core.PersistentVolumeClaims("").List(ctx, all)
	volumes, volumeErr := core.PersistentVolumes().List(ctx, all)
	events, eventErr := core.Events("").List(ctx, all)
	snapshots, snapshotErr := snapshotClient.SnapshotV1().VolumeSnapshots("").List(ctx, all)
	if err := errors.Join(podErr, claimErr, volumeErr, eventErr, snapshotErr); err != nil {
		return state{}, err
	}
	s := state{pods: pods.Items, claims: claims.Items, volumes: volumes.Items, snapshots: snapshots.Items}
	for _, event := range events.Items {
		about := event.InvolvedObject
		s.events = append(s.events, trace.Event{
			Object: refOf(traceName(about.Kind), about.Namespace, about.Name), Reason: event.Reason, Message: event.Message,
		})
	}
	return s, nil
}

// traceName is a kind's name in the simulator's trace.
func traceName(kind string) string {
	if at := slices.IndexFunc(names.Kinds, func(k names.Kind) bool { return k.Kind == kind && k.TraceName != "" }); at >= 0 {
		return names.Kinds[at].TraceName
	}
	return strings.ToLower(kind)
}

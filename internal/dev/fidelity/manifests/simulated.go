package manifests

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/sim/trace"
)

// simulatedRun is how an input ended in the simulator, and what a real cluster needs to repeat it.
type simulatedRun struct {
	plan fit.Plan
	state
	facts compare.Facts
	// drivers are the CSIDrivers, of which csisim makes those that the input lacks.
	drivers []storagev1.CSIDriver
	// staticVolumes and staticSnapshots are what each mock held without having been asked to create it.
	staticVolumes   map[string][]driver.Volume
	staticSnapshots map[string][]driver.Snapshot
}

// simulate does what csisim run does.
func simulate(input string) (*simulatedRun, error) {
	objects, err := manifest.Load(input)
	if err != nil {
		return nil, err
	}
	loaded, err := script.Load(input)
	if err != nil {
		return nil, err
	}
	run := &simulatedRun{
		plan:          fit.For(objects, fit.Options{}),
		staticVolumes: map[string][]driver.Volume{}, staticSnapshots: map[string][]driver.Snapshot{},
	}
	var installed []*cluster.Driver
	result := cluster.Play(cluster.Config{Quiet: true}, func(c *cluster.Cluster) {
		defer func() { installed = c.Drivers() }()
		loaded.Scenario(c)
	})
	for _, d := range installed {
		run.staticVolumes[d.Name] = slices.DeleteFunc(d.Mock.Volumes(), func(v driver.Volume) bool { return v.Name != "" })
		run.staticSnapshots[d.Name] = slices.DeleteFunc(d.Mock.Snapshots(), func(s driver.Snapshot) bool { return s.Name != "" })
	}
	run.read(result.Trace)
	if result.BadInput != nil && !run.abandoned() {
		return nil, fmt.Errorf("%s does not run in the simulator: %w", input, result.BadInput)
	}
	run.facts = run.state.facts()
	return run, nil
}

// read collects the Events, the refusals and the final objects.
func (r *simulatedRun) read(steps trace.Trace) {
	r.refusals = map[trace.Ref]string{}
	objects := map[trace.Ref]runtime.Object{}
	for _, step := range steps {
		r.events = append(r.events, step.Events...)
		for _, change := range step.Changes {
			// The real cluster is not given the time for ttlSecondsAfterFinished to remove a pod.
			if pod, ok := change.Before.(*corev1.Pod); !ok || pod.Status.Phase != corev1.PodSucceeded {
				objects[change.Object] = change.After
			}
		}
		if names.RoleOf(step.Process) == names.User && !step.Setup && step.Kind == trace.APIRequest && step.Failure != nil {
			r.refusals[step.Object] = step.Failure.Code
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(objects), func(a, b trace.Ref) int { return strings.Compare(a.String(), b.String()) }) {
		switch object := objects[ref].(type) {
		case *corev1.Pod:
			r.pods = append(r.pods, *object)
		case *corev1.PersistentVolumeClaim:
			r.claims = append(r.claims, *object)
		case *corev1.PersistentVolume:
			r.volumes = append(r.volumes, *object)
		case *snapshotv1.VolumeSnapshot:
			r.snapshots = append(r.snapshots, *object)
		case *storagev1.CSIDriver:
			r.drivers = append(r.drivers, *object)
		}
	}
}
